// Follows a RoCE flow through the routers, as traceroute does. Its datagrams have the flow's own
// addresses and ports, so they take its way. It needs no privilege.
#pragma once

#include "probe/local/side.hpp"

namespace rdmactl::probe {

inline constexpr uint32_t max_routers = 10;
inline constexpr uint32_t max_trace_size = 4096 + 64;
inline constexpr uint32_t max_trace_probes = 200;
// Linux sends at most a thousand ICMP errors a second, and switches fewer.
inline constexpr auto between_datagrams = 1100us;

struct TraceRequest {
    std::vector<uint32_t> labels;
    uint32_t size = 0;  // of each datagram's payload
    // For each hop of each flow. With 0 it is until the hop has answered, and a few at most.
    uint32_t probes = 0;
    uint32_t routers = 0;  // on the way, if that is known
    int64_t wait_ms = 0;   // for each answer
    int64_t limit_ms = 0;  // for all
    RDMACTL_FIELDS(TraceRequest, labels, size, probes, routers, wait_ms, limit_ms)
};

struct TracedHop {
    std::string address;  // empty if it never answered
    uint32_t rtt_us = 0;  // the shortest
    uint32_t sent = 0;
    uint32_t missed = 0;
    RDMACTL_FIELDS(TracedHop, address, rtt_us, sent, missed)
};
using Trace = std::vector<TracedHop>;

// One for each label, or none if there is no router on the way. No datagram to RoCE's port reaches
// `to` itself, whose adapter would count it as damaged.
std::vector<Trace> trace_flows(const Side& from, const host::Ip& to, int tclass,
                               const TraceRequest& request);

}  // namespace rdmactl::probe
