#include "mad/link.hpp"

#include <bit>

#include "mad/fields.hpp"

namespace rdmactl::mad {
namespace {

struct SpeedInfo {
    std::string_view name;
    double lane_gbps;
};

constexpr SpeedInfo speed_table[] = {{"SDR", 2.5},  {"DDR", 5},   {"QDR", 10},
                                     {"FDR10", 10}, {"FDR", 14},  {"EDR", 25},
                                     {"HDR", 50},   {"NDR", 100}, {"XDR", 200}};

uint32_t from_speed(Speed first, uint32_t bits) {
    return bits << static_cast<unsigned>(first);
}

// Bit N stands for Speed N. PortInfo has them in three fields. Only the newest libibmad knows the
// third, LinkSpeedExt2, so that one is given by its lowest bit in byte 56.
uint32_t speed_bits(const LinkEnd& end, MAD_FIELDS basic, MAD_FIELDS extended, unsigned xdr_bit) {
    constexpr uint32_t has_extended_speeds = 1U << 14;
    constexpr uint32_t has_extended_speeds_2 = 1U << 11;
    constexpr uint32_t none_enabled = 30;
    auto bits = field(end.port_info, basic) & 0x7U;
    if ((field(end.management_port, IB_PORT_CAPMASK_F) & has_extended_speeds) == 0) return bits;
    if (const auto more = field(end.port_info, extended); more != none_enabled)
        bits |= from_speed(Speed::fdr, more & 0xfU);
    if ((second_capabilities(end.management_port) & has_extended_speeds_2) != 0)
        bits |= from_speed(Speed::xdr, end.port_info[56] >> xdr_bit & 1U);
    return bits;
}

}  // namespace

LinkMode LinkModes::best() const {
    constexpr int lanes_by_bit[] = {1, 4, 8, 12, 2};
    LinkMode best{.speed = static_cast<Speed>(std::bit_width(speeds | 1U) - 1)};
    for (size_t bit = 0; bit < std::size(lanes_by_bit); ++bit)
        if ((widths >> bit & 1U) != 0) best.lanes = std::max(best.lanes, lanes_by_bit[bit]);
    return best;
}

double LinkMode::gbps() const {
    return lanes * row_of(speed_table, speed).lane_gbps;
}

std::string LinkMode::text() const {
    return strf("{}X {}", lanes, row_of(speed_table, speed).name);
}

// Half of the lanes may be by design, as with an HDR100 adapter or cable, so that only warns.
std::optional<SlowLink> judge_rate(const Link& link, const std::optional<LikeLinks>& like) {
    const auto& [active, possible] = link;
    if (!like) {
        if (!link.is_slow()) return std::nullopt;
        // The whole site may have slower cables. But SDR is what a failing link falls back to.
        const bool is_faulty = 2 * active.lanes < possible.lanes ||
                               (active.speed == Speed::sdr && possible.speed > Speed::ddr);
        return SlowLink{.severity = is_faulty ? Severity::error : Severity::warning};
    }
    const auto usual = like->usual;
    const bool is_normal_here = active == usual && active.lanes > 1;
    const bool is_split = active.lanes == 2 && possible.lanes == 2 && active.speed >= usual.speed;
    const bool is_below_usual = active.gbps() < usual.gbps() && !is_split;
    if (is_normal_here || (!link.is_slow() && !is_below_usual)) return std::nullopt;
    const bool is_faulty = 2 * active.gbps() < (is_below_usual ? usual : possible).gbps() ||
                           (is_below_usual && like->between_switches);
    return SlowLink{is_faulty ? Severity::error : Severity::warning, is_below_usual};
}

LinkMode LinkEnd::active() const {
    return LinkModes{
        field(port_info, IB_PORT_LINK_WIDTH_ACTIVE_F),
        speed_bits(*this, IB_PORT_LINK_SPEED_ACTIVE_F, IB_PORT_LINK_SPEED_EXT_ACTIVE_F, 5)}
        .best();
}

LinkModes LinkEnd::enabled() const {
    return {field(port_info, IB_PORT_LINK_WIDTH_ENABLED_F),
            speed_bits(*this, IB_PORT_LINK_SPEED_ENABLED_F, IB_PORT_LINK_SPEED_EXT_ENABLED_F, 0)};
}

LinkModes LinkEnd::supported() const {
    return {
        field(port_info, IB_PORT_LINK_WIDTH_SUPPORTED_F),
        speed_bits(*this, IB_PORT_LINK_SPEED_SUPPORTED_F, IB_PORT_LINK_SPEED_EXT_SUPPORTED_F, 3)};
}

std::optional<Smp> fdr10_query(uint32_t device_id, const Route& route, int port) {
    constexpr uint32_t switches[] = {0xc738, 0xc739, 0xc73a, 0xc73b,
                                     0xc839, 0xcb20, 0xcf08, 0xd2f0};
    const bool is_adapter = device_id >= 0x1003 && device_id <= 0x101b;  // ConnectX-3 to 6
    if (!is_adapter && !contains(switches, device_id)) return std::nullopt;
    return Smp{IB_ATTR_MLNX_EXT_PORT_INFO, route, static_cast<uint32_t>(port)};
}

void apply_fdr10(const Payload& answer, LinkMode& active, LinkModes& enabled) {
    if ((field(answer, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F) & 1U) != 0)
        active.speed = Speed::fdr10;
    enabled.speeds |=
        from_speed(Speed::fdr10, field(answer, IB_MLNX_EXT_PORT_LINK_SPEED_ENABLED_F) & 1U);
}

Link link_between(const LinkEnd& local, const LinkEnd& remote) {
    return {local.active(), (local.enabled() & remote.enabled()).best()};
}

}  // namespace rdmactl::mad
