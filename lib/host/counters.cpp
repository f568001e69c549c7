#include "host/counters.hpp"

#include <algorithm>
#include <limits>

#include "host/ethtool.hpp"
#include "host/firmware.hpp"
#include "host/network.hpp"

namespace rdmactl::host {
namespace {

constexpr const char* lost_members = "link_failure_count";

constexpr double any_rise = 0;
constexpr double never = std::numeric_limits<double>::infinity();

struct Threshold {
    double warning_from = never;
    double error_from = never;
};

struct Thresholds {
    Threshold per_second;
    Threshold per_quarter_hour;
    Threshold per_hour;
    Threshold per_test;
    Threshold per_hour_between_switches = per_hour;
};

// For errors that only the link itself can cause.
constexpr Thresholds damage(double many, double hourly_warning_from = any_rise) {
    return {.per_second = {.warning_from = any_rise, .error_from = many},
            .per_quarter_hour = {.warning_from = many},
            .per_hour = {.warning_from = hourly_warning_from, .error_from = many},
            .per_test = {.error_from = any_rise}};
}

// For events whose cause may be anywhere on the path, so that they never prove a link faulty.
constexpr Thresholds losses(double many) {
    return {.per_second = {.warning_from = any_rise}, .per_quarter_hour = {.warning_from = many}};
}

// The same, but a burn-in fails on many of them.
constexpr Thresholds transport_errors(double many) {
    auto thresholds = losses(many);
    thresholds.per_test = {.error_from = many};
    return thresholds;
}

// A host that reboots drops its link a few times.
constexpr Thresholds link_drops{.per_hour = {.warning_from = 3, .error_from = 6},
                                .per_hour_between_switches = {.error_from = 2}};
constexpr Thresholds discards{.per_hour = {.warning_from = 100}};

struct KnownCounter {
    std::string_view name;
    CounterKind kind;
    Thresholds thresholds;
    uint64_t full_at = 0;  // where InfiniBand stops counting; 0 if that is no sign of a fault
};

// Timeouts and duplicates are left out: a busy host causes those, and so does each probe of a dead
// peer.
constexpr KnownCounter known_counters[] = {
    // A sound cable has a symbol error now and then.
    {"symbol_error", CounterKind::link_error, damage(10, never), 65535},
    {"port_rcv_errors", CounterKind::link_error, damage(10), 65535},
    {"link_error_recovery", CounterKind::link_error, damage(2), 255},
    {"local_link_integrity_errors", CounterKind::link_error, damage(1), 15},
    // Healthy ConnectX-7 hosts have this at its maximum of 15 on every port, so only a rise counts.
    {"excessive_buffer_overrun_errors", CounterKind::link_error, damage(1)},
    {"link_downed", CounterKind::link_drop, link_drops, 255},
    {lost_carriers, CounterKind::link_drop, link_drops},
    {lost_members, CounterKind::member_drop, losses(3)},
    {"port_xmit_discards", CounterKind::discard, discards},
    {uncorrectable_blocks, CounterKind::link_error, damage(10)},
    {frame_errors, CounterKind::link_error, damage(10)},
    // mlx5, through ethtool
    {"tx_pause_storm_warning_events", CounterKind::pause_storm, losses(1)},
    {"tx_pause_storm_error_events", CounterKind::pause_storm, losses(1)},
    {"rx_pci_signal_integrity", CounterKind::pcie_error, losses(100)},
    {"tx_pci_signal_integrity", CounterKind::pcie_error, losses(100)},
    // mlx5, and bnxt_re since 2025. The ICRC runs from end to end, and the frame's own CRC was
    // right, so a switch or the sender has done the damage.
    {"rx_icrc_encapsulated", CounterKind::transport_error, transport_errors(10)},
    {"out_of_sequence", CounterKind::gap_seen, losses(100)},
    {"packet_seq_err", CounterKind::gap_reported, losses(100)},
    // bnxt_re
    {"oos_drop_count", CounterKind::gap_seen, losses(100)},
    {"res_oos_drop_count", CounterKind::gap_seen, losses(100)},
    {"seq_err_naks_rcvd", CounterKind::gap_reported, losses(100)},
    {"rx_roce_errors", CounterKind::transport_error, transport_errors(10)},
    {"tx_roce_errors", CounterKind::transport_error, transport_errors(10)},
    // mlx4
    {"rq_num_oos", CounterKind::gap_seen, losses(100)},
    {"sq_num_oos", CounterKind::gap_reported, losses(100)},
    // irdma, which counts no RoCE sequence errors
    {"ip4InDiscards", CounterKind::transport_error, transport_errors(100)},
    {"ip6InDiscards", CounterKind::transport_error, transport_errors(100)},
    {"tcpRetransSegs", CounterKind::transport_error, transport_errors(100)},
    {"tcpInProtoErrors", CounterKind::transport_error, transport_errors(10)},
    // Soft-RoCE
    {"out_of_seq_request", CounterKind::gap_seen, losses(10)},
    {"rcvd_seq_err", CounterKind::gap_reported, losses(10)},
};

const KnownCounter* find_counter(std::string_view name) {
    const auto* const found = std::ranges::find(known_counters, name, &KnownCounter::name);
    return found == std::end(known_counters) ? nullptr : found;
}

Threshold threshold_of(std::string_view name, CounterWindow window) {
    const auto* const known = find_counter(name);
    if (known == nullptr) return {};
    const auto& all = known->thresholds;
    if (window.unit == Per::second) return all.per_second;
    if (window.unit == Per::quarter_hour) return all.per_quarter_hour;
    if (window.unit == Per::test) return all.per_test;
    const auto hourly = window.between_switches ? all.per_hour_between_switches : all.per_hour;
    const double hours = std::max(1.0, window.seconds / 3600);
    return {.warning_from = hourly.warning_from * hours, .error_from = hourly.error_from * hours};
}

template <class Filter>
Counters read_some_counters(const Root& root, const Port& port, Filter is_wanted) {
    Counters counters;
    if (port.is_silent()) return counters;
    const PendingRead pending(root, port.device_sysfs());
    for (const auto& directory : {port.sysfs() + "/counters", port.sysfs() + "/hw_counters"})
        for (const auto& name : root.list(directory))
            if (is_wanted(name))
                if (const auto value = parse_int<uint64_t>(root.attribute(directory + "/" + name)))
                    // A driver may have a name in both directories, and count in only one.
                    counters[name] = std::max(counters[name], *value);
    return counters;
}

// A bond has those of its members.
Strings interfaces_to_ask(const Root& root, const Port& port) {
    return root.is_live() && port.link_layer == LinkLayer::ethernet && port.is_active()
               ? physical_interfaces(root, port.netdev)
               : Strings{};
}

enum class Known { too, not_ };

void add_statistics(Counters& counters, const std::string& netdev, Known known,
                    CounterFilter is_wanted) {
    const auto names = read_statistic_names(netdev);
    const auto values = read_statistics(netdev);
    for (size_t i = 0; i < names.size() && names.size() == values.size(); ++i)
        if (const auto kind = known == Known::too ? kind_of(names[i]) : std::nullopt;
            kind == CounterKind::pause_storm || kind == CounterKind::pcie_error)
            counters[names[i]] += values[i];
        else if (const auto name = std::string(netdev_prefix) + names[i];
                 is_wanted != nullptr && is_wanted(name))
            counters[name] += values[i];
}

Counters read_known_counters(const Root& root, const Port& port, CounterFilter also) {
    auto counters = read_some_counters(root, port, [also](std::string_view name) {
        return find_counter(name) != nullptr || (also != nullptr && also(name));
    });
    // RoCE adapters leave link_downed at zero. An IPoIB interface has a carrier of its own.
    if (port.link_layer != LinkLayer::ethernet || port.is_silent()) return counters;
    const auto add = [&](const char* name, const std::string& directory) {
        const auto path = strf("/sys/class/net/{}/{}", directory, name);
        if (const auto count = parse_int<uint64_t>(root.attribute(path))) counters[name] += *count;
    };
    add(lost_carriers, port.netdev);
    add(frame_errors, port.netdev + "/statistics");  // a bond adds up those of its members
    for (const auto& member : bond_members(root, port.netdev))
        add(lost_members, member + "/bonding_slave");
    return counters;
}

}  // namespace

CounterVerdict judge_counters(const Counters& rises, CounterWindow window) {
    CounterVerdict verdict;
    for (const auto& [name, rise] : rises) {
        const auto [warning_from, error_from] = threshold_of(name, window);
        if (rise == 0 || static_cast<double>(rise) < std::min(warning_from, error_from)) continue;
        verdict.excessive[name] = rise;
        if (static_cast<double>(rise) >= error_from) verdict.severity = Severity::error;
    }
    return verdict;
}

bool has_threshold(std::string_view name, Per unit) {
    const auto [warning_from, error_from] = threshold_of(name, {unit});
    return std::min(warning_from, error_from) < never;
}

Counters full_counters(Counters values) {
    std::erase_if(values, [](const auto& counter) {
        const auto* const known = find_counter(counter.first);
        return known == nullptr || known->full_at == 0 || counter.second != known->full_at;
    });
    return values;
}

std::optional<CounterKind> kind_of(std::string_view name) {
    const auto* const known = find_counter(name);
    return known == nullptr ? std::nullopt : std::optional(known->kind);
}

Counters of_kind(Counters counters, CounterKind kind) {
    std::erase_if(counters, [kind](const auto& counter) { return kind_of(counter.first) != kind; });
    return counters;
}

uint64_t total_of(const Counters& counters, CounterKind kind) {
    uint64_t total = 0;
    for (const auto& [name, value] : of_kind(counters, kind)) total += value;
    return total;
}

bool may_be_passed_on(const Counters& rises) {
    const auto frames = rises.find(frame_errors);
    return frames != rises.end() && frames->second > 0 &&
           frames->second == total_of(rises, CounterKind::link_error);
}

uint64_t packets_sent(const Counters& counters) {
    const auto count = [&counters](const char* name) {
        return counters.contains(name) ? counters.at(name) : 0;
    };
    // InfiniBand's own, Soft-RoCE's, bnxt_re's and irdma's. A driver may have two of them.
    return std::max({count("port_xmit_packets"), count("sent_pkts"), count("tx_pkts"),
                     count("ip4OutPkts") + count("ip6OutPkts")});
}

bool counts_sent_packets(std::string_view name) {
    return packets_sent({{std::string(name), 1}}) > 0;
}

std::string describe_rises(const Counters& rises, std::string_view if_none) {
    Strings parts;
    for (const auto& [name, rise] : rises) parts.push_back(strf("{} +{}", name, rise));
    return parts.empty() ? std::string(if_none) : join(parts);
}

Counters read_counters(const Root& root, const Port& port) {
    // "lifespan" is a setting, not a count.
    return read_some_counters(root, port, [](std::string_view name) { return name != "lifespan"; });
}

Counters read_health_counters(const Root& root, const Port& port) {
    return read_known_counters(root, port, nullptr);
}

Counters read_chosen_counters(const Root& root, const Port& port, CounterFilter is_wanted) {
    auto counters = read_some_counters(root, port, is_wanted);
    for (const auto& netdev : interfaces_to_ask(root, port))
        add_statistics(counters, netdev, Known::not_, is_wanted);
    return counters;
}

Counters read_all_health_counters(const Root& root, const Port& port, CounterFilter also) {
    Counters counters;
    bool all_count_fec = true;
    for (const auto& netdev : interfaces_to_ask(root, port)) {
        add_statistics(counters, netdev, Known::too, also);
        if (const auto blocks = read_uncorrectable_blocks(netdev))
            counters[uncorrectable_blocks] += *blocks;
        else
            all_count_fec = false;
    }
    // A sum that lacks a member of the bond would jump when the member returns.
    if (!all_count_fec) counters.erase(uncorrectable_blocks);
    // Last, because mlx5 gives the frame errors that it had when its statistics were last read.
    counters.merge(read_known_counters(root, port, also));
    return counters;
}

Counters counter_rises(const Counters& before, const Counters& after) {
    Counters rises;
    for (const auto& [name, now] : after)
        if (const auto then = before.find(name);
            then != before.end() && now != then->second && now != 0)
            rises[name] = now > then->second ? now - then->second : now;
    if (total_of(rises, CounterKind::link_drop) + total_of(rises, CounterKind::member_drop) > 0)
        rises.erase(uncorrectable_blocks);
    return rises;
}

}  // namespace rdmactl::host
