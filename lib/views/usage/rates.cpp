#include "views/usage/rates.hpp"

#include <algorithm>

namespace rdmactl::usage {
namespace {

struct Rate {
    std::optional<double> PortRates::* member;
    std::string_view counters;  // they are added up
    int unit = 1;
};

// For each rate, the first row whose counters the port has.
constexpr Rate known_rates[] = {
    {&PortRates::tx_bytes_per_second, "port_xmit_data", 4},
    {&PortRates::rx_bytes_per_second, "port_rcv_data", 4},
    {&PortRates::tx_packets_per_second, "port_xmit_packets"},
    {&PortRates::rx_packets_per_second, "port_rcv_packets"},
    // bnxt_re and efa
    {&PortRates::tx_bytes_per_second, "tx_bytes"},
    {&PortRates::rx_bytes_per_second, "rx_bytes"},
    {&PortRates::tx_packets_per_second, "tx_pkts"},
    {&PortRates::rx_packets_per_second, "rx_pkts"},
    // irdma
    {&PortRates::tx_bytes_per_second, "ip4OutOctets ip6OutOctets"},
    {&PortRates::rx_bytes_per_second, "ip4InOctets ip6InOctets"},
    {&PortRates::tx_packets_per_second, "ip4OutPkts ip6OutPkts"},
    {&PortRates::rx_packets_per_second, "ip4InPkts ip6InPkts"},
    // Soft-RoCE, which counts bytes only in recent kernels
    {&PortRates::tx_bytes_per_second, "sent_bytes"},
    {&PortRates::rx_bytes_per_second, "rcvd_bytes"},
    {&PortRates::tx_packets_per_second, "sent_pkts"},
    {&PortRates::rx_packets_per_second, "rcvd_pkts"},
    {&PortRates::netdev_tx_bytes_per_second, "netdev_tx_bytes"},
    {&PortRates::netdev_rx_bytes_per_second, "netdev_rx_bytes"},
};

// The counters that `top` adds up, besides those that host/counters.cpp knows.
constexpr std::pair<Total, std::string_view> known_totals[] = {
    {&PortRates::errors,
     "send_err retry_exceeded_err netdev_rx_discards_phy netdev_rx_crc_errors "
     "netdev_rx_crc_errors_phy "
     "netdev_rx_fcs_err_frames netdev_fec_uncorrectable_blocks netdev_rx_pci_signal_integrity "
     "netdev_tx_pci_signal_integrity"},
    {&PortRates::retransmissions,
     "local_ack_timeout_err roce_adp_retrans to_retransmits tcpRetransSegs completer_retry_err "
     "retrans_pkts"},
    {&PortRates::pauses,
     "port_xmit_wait netdev_rx_pause_ctrl_phy netdev_tx_pause_ctrl_phy netdev_rx_pause_frames "
     "netdev_tx_pause_frames netdev_rx_pfc_frames netdev_tx_pfc_frames "
     "netdev_tx_pause_storm_warning_events netdev_tx_pause_storm_error_events"},
    {&PortRates::congestion_marks,
     "np_ecn_marked_roce_packets rp_cnp_handled rx_ecn_marked_pkts rx_cnp_pkts RxECNMrkd "
     "cnpHandled"},
};

// `names` is separated by spaces. The search comes first because it is far cheaper than splitting.
bool is_listed(std::string_view counter, std::string_view names) {
    return mentions(names, counter) && contains(split(names), counter);
}

}  // namespace

Total total_for(std::string_view counter) {
    for (const auto& [total, names] : known_totals)
        if (is_listed(counter, names)) return total;
    const auto kind = host::kind_of(counter);
    // A gap that this port saw is the sender's retransmission, and is shown there.
    if (!kind || kind == host::CounterKind::gap_seen) return nullptr;
    return kind == host::CounterKind::gap_reported ? &PortRates::retransmissions
                                                   : &PortRates::errors;
}

bool is_shown(std::string_view counter) {
    return total_for(counter) != nullptr ||
           std::ranges::any_of(known_rates, [counter](const Rate& rate) {
               return is_listed(counter, rate.counters);
           });
}

void advance(PortRates& rates, const host::Counters& before, const host::Counters& after,
             double seconds) {
    auto rises = host::counter_rises(before, after);
    for (const auto& rate : known_rates) rates.*rate.member = std::nullopt;
    for (const auto& [member, counters, unit] : known_rates) {
        if (rates.*member) continue;
        for (const auto& name : split(counters)) {
            const auto now = after.find(name);
            // Without extended counters, InfiniBand's have 32 bits and stay at the top.
            if (now == after.end() || !before.contains(name) || now->second == UINT32_MAX) continue;
            rates.*member =
                (rates.*member).value_or(0) + static_cast<double>(rises[name]) * unit / seconds;
        }
    }
    const auto busier = std::max(rates.tx_bytes_per_second, rates.rx_bytes_per_second);
    rates.line_share = std::nullopt;
    if (busier && rates.line_gbps > 0) rates.line_share = *busier * 8 / 1e9 / *rates.line_gbps;

    rates.rising.clear();
    for (const auto& [name, value] : after) {
        const auto total = total_for(name);
        if (total == nullptr) continue;
        rates.*total = (rates.*total).value_or(0) + rises[name];
        if (rises[name] > 0) rates.rising[name] = rises[name];
    }
}

}  // namespace rdmactl::usage
