// From a port's counters to what `top` shows of it. What cannot be known is absent.
#pragma once

#include "host/counters.hpp"

namespace rdmactl::usage {

struct PortRates {
    std::string device;
    int port = 0;
    host::PortState state = host::PortState::unknown;
    std::optional<double> line_gbps;
    std::optional<double> tx_packets_per_second;
    std::optional<double> rx_packets_per_second;
    std::optional<double> tx_bytes_per_second;
    std::optional<double> rx_bytes_per_second;
    std::optional<double> line_share;  // of the busier direction, from 0 to 1
    // Of a software device's interface, which carries other traffic too.
    std::optional<double> netdev_tx_bytes_per_second;
    std::optional<double> netdev_rx_bytes_per_second;
    // Since the first reading.
    std::optional<uint64_t> errors;
    std::optional<uint64_t> retransmissions;
    std::optional<uint64_t> pauses;
    std::optional<uint64_t> congestion_marks;
    host::Counters rising;  // the counters behind those four, by their rise in this interval
    RDMACTL_FIELDS(PortRates, device, port, state, line_gbps, tx_packets_per_second,
                   rx_packets_per_second, tx_bytes_per_second, rx_bytes_per_second, line_share,
                   netdev_tx_bytes_per_second, netdev_rx_bytes_per_second, errors, retransmissions,
                   pauses, congestion_marks, rising)
};

using Total = std::optional<uint64_t> PortRates::*;
// The one that a counter is added to, or null.
Total total_for(std::string_view counter);

// Each read of a counter may go to the firmware, so only these are read.
bool is_shown(std::string_view counter);

// Sets the rates, and adds to the totals.
void advance(PortRates& rates, const host::Counters& before, const host::Counters& after,
             double seconds);

}  // namespace rdmactl::usage
