#include "host/counters.hpp"

#include <algorithm>

#include "host/network.hpp"

namespace rdmactl::host {
namespace {

constexpr const char* lost_carriers = "carrier_down_count";
constexpr const char* lost_members = "link_failure_count";

// Timeouts and duplicates are left out: a busy host causes those, and so does each probe of a dead
// peer.
constexpr KnownCounter known_counters[] = {
    {"symbol_error", CounterKind::link_error, 10, 65535},
    {"port_rcv_errors", CounterKind::link_error, 10, 65535},
    {"link_error_recovery", CounterKind::link_error, 2, 255},
    {"local_link_integrity_errors", CounterKind::link_error, 1, 15},
    // Healthy ConnectX-7 hosts have this at its maximum of 15 on every port, so only a rise counts.
    {"excessive_buffer_overrun_errors", CounterKind::link_error, 1},
    {"link_downed", CounterKind::link_drop, 0, 255},
    {lost_carriers, CounterKind::link_drop},
    {lost_members, CounterKind::member_drop, 3},
    {"port_xmit_discards", CounterKind::discard, 0, 65535},
    // mlx5, and bnxt_re since 2025
    {"rx_icrc_encapsulated", CounterKind::link_error, 10},
    {"out_of_sequence", CounterKind::gap_seen, 100},
    {"packet_seq_err", CounterKind::gap_reported, 100},
    // bnxt_re
    {"oos_drop_count", CounterKind::gap_seen, 100},
    {"res_oos_drop_count", CounterKind::gap_seen, 100},
    {"seq_err_naks_rcvd", CounterKind::gap_reported, 100},
    {"rx_roce_errors", CounterKind::transport_error, 10},
    {"tx_roce_errors", CounterKind::transport_error, 10},
    // mlx4
    {"rq_num_oos", CounterKind::gap_seen, 100},
    {"sq_num_oos", CounterKind::gap_reported, 100},
    // irdma, which counts no RoCE sequence errors
    {"ip4InDiscards", CounterKind::transport_error, 100},
    {"ip6InDiscards", CounterKind::transport_error, 100},
    {"tcpRetransSegs", CounterKind::transport_error, 100},
    {"tcpInProtoErrors", CounterKind::transport_error, 10},
    // Soft-RoCE
    {"out_of_seq_request", CounterKind::gap_seen, 10},
    {"rcvd_seq_err", CounterKind::gap_reported, 10},
};

template <class Filter>
Counters read_some_counters(const Root& root, const Port& port, Filter is_wanted) {
    Counters counters;
    for (const auto& directory : {port.sysfs() + "/counters", port.sysfs() + "/hw_counters"})
        for (const auto& name : root.list(directory))
            if (is_wanted(name))
                if (const auto value = parse_int<uint64_t>(root.attribute(directory + "/" + name)))
                    // A driver may have a name in both directories, and count in only one.
                    counters[name] = std::max(counters[name], *value);
    return counters;
}

}  // namespace

const KnownCounter* find_counter(std::string_view name) {
    const auto* const found = std::ranges::find(known_counters, name, &KnownCounter::name);
    return found == std::end(known_counters) ? nullptr : found;
}

uint64_t total_of(const Counters& counters, CounterKind kind) {
    uint64_t total = 0;
    for (const auto& [name, value] : counters)
        if (const auto* known = find_counter(name); known != nullptr && known->kind == kind)
            total += value;
    return total;
}

Counters read_counters(const Root& root, const Port& port) {
    // "lifespan" is a setting, not a count.
    return read_some_counters(root, port, [](std::string_view name) { return name != "lifespan"; });
}

Counters read_health_counters(const Root& root, const Port& port) {
    auto counters = read_some_counters(root, port, find_counter);
    // RoCE adapters leave link_downed at zero. An IPoIB interface has a carrier of its own.
    if (port.link_layer != LinkLayer::ethernet) return counters;
    const auto add = [&](const char* name, const std::string& directory) {
        const auto path = strf("/sys/class/net/{}/{}", directory, name);
        if (const auto count = parse_int<uint64_t>(root.attribute(path))) counters[name] += *count;
    };
    add(lost_carriers, port.netdev);
    for (const auto& member : bond_members(root, port.netdev))
        add(lost_members, member + "/bonding_slave");
    return counters;
}

Counters counter_rises(const Counters& before, const Counters& after) {
    Counters rises;
    for (const auto& [name, now] : after)
        if (const auto then = before.find(name);
            then != before.end() && now != then->second && now != 0)
            rises[name] = now > then->second ? now - then->second : now;
    return rises;
}

}  // namespace rdmactl::host
