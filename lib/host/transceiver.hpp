// What the module at the end of a cable says of itself. It lays its memory out by SFF-8472 (SFP),
// SFF-8636 (QSFP) or CMIS (QSFP-DD, OSFP and QSFP112).
#pragma once

#include "base/text.hpp"

namespace rdmactl::host {

// The module's own, in the unit of the reading.
struct ModuleLimits {
    double low_alarm = 0;
    double low_warning = 0;
    double high_warning = 0;
    double high_alarm = 0;
    RDMACTL_FIELDS(ModuleLimits, low_alarm, low_warning, high_warning, high_alarm)
};

// Weaker light than this is none: the lane is not in use, or its far end is off.
inline constexpr double dark_dbm = -30;

struct Lane {
    std::optional<double> rx_dbm;
    std::optional<double> tx_dbm;
    RDMACTL_FIELDS(Lane, rx_dbm, tx_dbm)
};

// What the module does not measure is absent, and passive copper measures nothing.
struct Cable {
    std::string netdev;
    std::string vendor;
    std::string part;
    std::string serial;
    std::optional<double> temperature_c;
    std::vector<Lane> lanes;
    std::optional<ModuleLimits> temperature_limits;
    std::optional<ModuleLimits> rx_limits;
    std::optional<ModuleLimits> tx_limits;
    RDMACTL_FIELDS(Cable, netdev, vendor, part, serial, temperature_c, lanes, temperature_limits,
                   rx_limits, tx_limits)

    std::string title() const { return strf("{} {}, serial number {}", vendor, part, serial); }
};

// Offsets from 128 are in the page. No range crosses that offset.
struct ModuleRange {
    uint8_t i2c_address = 0x50;
    uint8_t page = 0;
    uint32_t offset = 0;
    uint32_t size = 0;
};
using ModuleMemory = std::function<Result<std::vector<uint8_t>>(const ModuleRange&)>;

// It reads no latched flag, because that would clear it for the firmware.
Result<Cable> read_transceiver(const ModuleMemory& memory);

}  // namespace rdmactl::host
