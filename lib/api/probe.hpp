// Probing other hosts with real RDMA traffic.
#pragma once

#include "api/flows.hpp"
#include "api/method.hpp"
#include "host/counters.hpp"

namespace rdmactl::api {

// The options that `probe` shares with `pingpong`. What is absent is chosen to suit the ports.
struct Tuning {
    std::string device;
    std::optional<int> ib_port;
    std::optional<int> gid_index;
    std::optional<uint32_t> size;  // bytes in a timed message
    std::optional<int> mtu;
    std::optional<int> rx_depth;
    std::optional<uint32_t> iterations;
    std::optional<int> service_level;
    bool events = false;  // sleep until a completion instead of polling
    bool odp = false;
    bool implicit_odp = false;
    bool prefetch = false;
    bool timestamps = false;
    bool device_memory = false;
    bool new_send = false;
    bool cc_unprotected = false;
    RDMACTL_FIELDS(Tuning, device, ib_port, gid_index, size, mtu, rx_depth, iterations,
                   service_level, events, odp, implicit_odp, prefetch, timestamps, device_memory,
                   new_send, cc_unprotected)
};

struct ProbeRequest {
    Strings hosts;
    // Instead of `hosts`: probe this host's ports against themselves, with no responder.
    bool loopback = false;
    std::optional<int> port;  // the responder's; RESPONDER_PORT when absent
    Tuning tuning;
    double timeout = 10;  // seconds, for all hosts together
    std::optional<double> max_rtt_us;
    std::optional<int> pkey;
    std::optional<int> tclass;  // ROCE_TCLASS when absent
    bool all_pairs = false;
    bool bandwidth = false;
    bool histogram = false;
    bool fallback = true;    // to a stock ibv_rc_pingpong server, when the responder's port refuses
    bool check_host = true;  // also fail for this host's own errors, as `status` gives them
    bool rdma_cm = false;    // also try each interface through the RDMA connection manager
    bool load = false;       // with `bandwidth`: in both directions at once, with verified payloads
    bool side_by_side = false;  // try a host's rails at once, which makes their figures less exact
    std::optional<uint32_t> flows;  // on each RoCE v2 rail; default_flows when absent
    std::optional<std::vector<uint32_t>> flow_labels;  // these very flows instead
    bool trace_flows = false;  // even if none fails, and list all their hops
    RDMACTL_FIELDS(ProbeRequest, hosts, loopback, port, tuning, timeout, max_rtt_us, pkey, tclass,
                   all_pairs, bandwidth, histogram, fallback, check_host, rdma_cm, load,
                   side_by_side, flows, flow_labels, trace_flows)
};

struct PathEnd {
    std::string device;  // empty for a stock server, which does not tell
    int port = 0;
    std::string gid;
    std::string address;  // the GID as an IP address
    int lid = 0;
    host::Counters counters;  // those that changed during the probe, and by how much
    RDMACTL_FIELDS(PathEnd, device, port, gid, address, lid, counters)
};

struct RoundTrips {
    double min = 0;
    double p50 = 0;
    double p99 = 0;
    double max = 0;
    double mean = 0;
    RDMACTL_FIELDS(RoundTrips, min, p50, p99, max, mean)
};

// The round trips that took at least `from_us` and less than `to_us`.
struct Bucket {
    double from_us = 0;
    double to_us = 0;
    uint64_t count = 0;
    RDMACTL_FIELDS(Bucket, from_us, to_us, count)
};

// The device's clock between one receive completion and the next.
struct Cycles {
    uint64_t min = 0;
    uint64_t max = 0;
    double mean = 0;
    RDMACTL_FIELDS(Cycles, min, max, mean)
};

// What a program that uses rdma_cm needs, in order.
RDMACTL_ENUM(InterfaceStep, link, address, route, neighbour, resolve, connect, send, proved)

// An IP interface of a path's local port, and its counterpart at the peer. Either may be absent.
struct InterfacePath {
    std::string netdev;
    std::string peer_netdev;
    std::string peer_address;
    InterfaceStep step = InterfaceStep::link;  // the first that did not pass
    bool needs_source = false;  // the routes take this interface only for its own source address
    bool lacks_ping = false;    // it is IPoIB, and the probe's user may not ping
    std::string untried;        // why not, where that is nobody's fault
    Findings findings;          // they are among the path's too
    RDMACTL_FIELDS(InterfacePath, netdev, peer_netdev, peer_address, step, needs_source, lacks_ping,
                   untried, findings)
};

// One local port and one port of the peer.
struct Path {
    std::string host;
    bool ok = false;
    PathEnd local;
    PathEnd peer;
    host::Transport transport = host::Transport::roce;
    int mtu = 0;
    int sl = 0;
    int tclass = 0;
    uint32_t size = 0;
    uint64_t iterations = 0;  // timed round trips that completed
    RoundTrips rtt_us;
    std::optional<double> bandwidth_gbps;
    std::optional<Cycles> completion_cycles;  // with `timestamps`
    std::vector<Bucket> histogram;  // on request: the buckets that are not empty, under 1% wide
    Findings findings;
    std::optional<std::string> rdma_cm_address;  // at which rdma_cm has reached the peer
    std::vector<InterfacePath> interfaces;       // with `rdma_cm`
    bool are_apart = false;      // the two Ethernet ports have no subnet in common, and no route
    std::optional<Flows> flows;  // on RoCE v2, between two hosts
    std::optional<int> connections;  // over which the bandwidth was measured
    RDMACTL_FIELDS(Path, host, ok, local, peer, transport, mtu, sl, tclass, size, iterations,
                   rtt_us, bandwidth_gbps, completion_cycles, histogram, findings, rdma_cm_address,
                   interfaces, are_apart, flows, connections)
};

// A host that could not be reached has no paths, but always one of these.
struct HostVerdict {
    std::string host;
    bool ok = false;
    Findings findings;                           // its paths' too
    std::optional<double> reached_others_s_ago;  // when a probe by its own monitor last passed
    RDMACTL_FIELDS(HostVerdict, host, ok, findings, reached_others_s_ago)
};

struct ProbeReply {
    bool ok = false;
    Findings findings;  // of all hosts, the most fundamental cause first
    std::vector<Path> paths;
    std::vector<HostVerdict> hosts;  // in the order of the request
    RDMACTL_FIELDS(ProbeReply, ok, findings, paths, hosts)
};

RDMACTL_ENUM(KnockOutcome, untried, listens, refused, unreachable)

// A try at the rdma_cm listener of a storage server. It ends before any request is sent.
struct Knock {
    std::string host;
    int port = 0;
    KnockOutcome outcome = KnockOutcome::untried;
    std::string reason;  // for any outcome but `listens`
    RDMACTL_FIELDS(Knock, host, port, outcome, reason)
};

// What `doctor` hands to rdmactl-probe, and gets back with the outcomes.
struct Knocks {
    std::vector<Knock> knocks;
    double timeout = 6;
    RDMACTL_FIELDS(Knocks, knocks, timeout)
};

// What `rdmactl pingpong` hands to rdmactl-probe. It is no method: it always runs as the caller.
struct PingpongRequest {
    std::optional<std::string> host;  // absent for the server
    std::optional<int> port;
    Tuning tuning;
    bool check = false;
    bool json = false;
    RDMACTL_FIELDS(PingpongRequest, host, port, tuning, check, json)
};

inline constexpr Method<ProbeRequest, ProbeReply> probe{
    "Probe", Access::root, 5s,
    "Sends RDMA traffic to each host's responder, and names the cause of any failure."};

}  // namespace rdmactl::api
