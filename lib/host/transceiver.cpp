#include "host/transceiver.hpp"

#include <cmath>

namespace rdmactl::host {
namespace {

constexpr uint8_t diagnostics_address = 0x51;

double to_celsius(uint16_t raw) {
    return std::round(static_cast<int16_t>(raw) / 2.56) / 100;
}

// From tenths of a microwatt. No light at all counts as the least that can be measured.
double to_dbm(uint16_t raw) {
    return std::round(1000 * std::log10(std::max<uint16_t>(raw, 1) / 1e4)) / 100;
}

// Bytes that were read together, by the offsets that the standard gives them.
class ModuleBytes {
  public:
    static Result<ModuleBytes> read(const ModuleMemory& memory, const ModuleRange& range) {
        auto bytes = TRY(memory(range));
        if (bytes.size() != range.size) return fail(Code::protocol, "the module gave too little");
        return ModuleBytes(range.offset, std::move(bytes));
    }

    uint8_t at(size_t offset) const { return bytes_.at(offset - first_); }
    bool has_bit(size_t offset, size_t bit) const { return (at(offset) >> bit & 1) != 0; }
    uint16_t word(size_t offset) const { return at(offset) << 8 | at(offset + 1); }

    std::string name(size_t offset) const {
        std::string text;
        for (size_t i = offset; i < offset + 16 && at(i) != 0; ++i)
            text += static_cast<char>(at(i));
        return printable(trim(text));
    }

    // Some modules leave them blank.
    std::optional<ModuleLimits> limits(size_t offset, double (*convert)(uint16_t)) const {
        const ModuleLimits found{.low_alarm = convert(word(offset + 2)),
                                 .low_warning = convert(word(offset + 6)),
                                 .high_warning = convert(word(offset + 4)),
                                 .high_alarm = convert(word(offset))};
        const bool is_in_order = found.low_alarm <= found.low_warning &&
                                 found.low_warning < found.high_warning &&
                                 found.high_warning <= found.high_alarm;
        return is_in_order ? std::optional(found) : std::nullopt;
    }

  private:
    ModuleBytes(size_t first, std::vector<uint8_t> bytes)
        : first_(first), bytes_(std::move(bytes)) {}

    size_t first_;
    std::vector<uint8_t> bytes_;
};

Result<Cable> read_sff8472(const ModuleMemory& memory) {
    const auto id = TRY(ModuleBytes::read(memory, {.size = 96}));
    Cable cable{.vendor = id.name(20), .part = id.name(40), .serial = id.name(68)};
    const bool measures = id.has_bit(92, 6);
    const bool is_calibrated = id.has_bit(92, 5);
    if (!measures || !is_calibrated) return cable;
    const auto values = TRY(ModuleBytes::read(memory, {diagnostics_address, 0, 0, 106}));
    cable.temperature_c = to_celsius(values.word(96));
    cable.lanes = {{.rx_dbm = to_dbm(values.word(104)), .tx_dbm = to_dbm(values.word(102))}};
    cable.temperature_limits = values.limits(0, to_celsius);
    cable.tx_limits = values.limits(24, to_dbm);
    cable.rx_limits = values.limits(32, to_dbm);
    return cable;
}

Result<Cable> read_sff8636(const ModuleMemory& memory, bool is_paged) {
    constexpr uint8_t first_copper = 0xa0;
    const auto id = TRY(ModuleBytes::read(memory, {.offset = 147, .size = 74}));
    Cable cable{.vendor = id.name(148), .part = id.name(168), .serial = id.name(196)};
    if (id.at(147) >= first_copper) return cable;
    const auto values = TRY(ModuleBytes::read(memory, {.offset = 22, .size = 36}));
    // No bit says for certain whether it has a thermometer.
    if (values.word(22) != 0 && values.word(22) != UINT16_MAX)
        cable.temperature_c = to_celsius(values.word(22));
    for (size_t lane = 0; lane < 4; ++lane) {
        cable.lanes.push_back({.rx_dbm = to_dbm(values.word(34 + 2 * lane))});
        if (id.has_bit(220, 2)) cable.lanes.back().tx_dbm = to_dbm(values.word(50 + 2 * lane));
    }
    if (!is_paged) return cable;
    const auto limits = TRY(ModuleBytes::read(memory, {.page = 3, .offset = 128, .size = 72}));
    cable.temperature_limits = limits.limits(128, to_celsius);
    cable.rx_limits = limits.limits(176, to_dbm);
    cable.tx_limits = limits.limits(192, to_dbm);
    return cable;
}

Result<Cable> read_cmis(const ModuleMemory& memory, bool is_paged) {
    const auto id = TRY(ModuleBytes::read(memory, {.offset = 129, .size = 82}));
    Cable cable{.vendor = id.name(129), .part = id.name(148), .serial = id.name(166)};
    if (!is_paged) return cable;
    const auto monitors = TRY(ModuleBytes::read(memory, {.page = 1, .offset = 159, .size = 2}));
    const auto limits = TRY(ModuleBytes::read(memory, {.page = 2, .offset = 128, .size = 72}));
    if (monitors.has_bit(159, 0)) {
        cable.temperature_c =
            to_celsius(TRY(ModuleBytes::read(memory, {.offset = 14, .size = 2})).word(14));
        cable.temperature_limits = limits.limits(128, to_celsius);
    }
    const bool measures_tx = monitors.has_bit(160, 1);
    const bool measures_rx = monitors.has_bit(160, 2);
    if (!measures_tx && !measures_rx) return cable;
    cable.tx_limits = limits.limits(176, to_dbm);
    cable.rx_limits = limits.limits(192, to_dbm);
    const auto values = TRY(ModuleBytes::read(memory, {.page = 0x11, .offset = 154, .size = 48}));
    // A bit of byte 210 marks a lane that the module does not have.
    for (size_t lane = 0; lane < 8 && !id.has_bit(210, lane); ++lane) {
        auto& light = cable.lanes.emplace_back();
        if (measures_tx) light.tx_dbm = to_dbm(values.word(154 + 2 * lane));
        if (measures_rx) light.rx_dbm = to_dbm(values.word(186 + 2 * lane));
    }
    return cable;
}

}  // namespace

Result<Cable> read_transceiver(const ModuleMemory& memory) {
    // The identifiers of SFF-8024.
    constexpr uint8_t sfp = 0x03;
    constexpr uint8_t qsfp[] = {0x0c, 0x0d, 0x11};
    constexpr uint8_t cmis[] = {0x18, 0x19, 0x1b, 0x1e, 0x1f, 0x20};
    const auto head = TRY(ModuleBytes::read(memory, {.size = 3}));
    if (head.at(0) == sfp) return read_sff8472(memory);
    if (contains(qsfp, head.at(0))) return read_sff8636(memory, !head.has_bit(2, 2));
    if (contains(cmis, head.at(0))) return read_cmis(memory, !head.has_bit(2, 7));
    return fail(Code::unsupported, strf("its identifier, {:#04x}, is not known", head.at(0)));
}

}  // namespace rdmactl::host
