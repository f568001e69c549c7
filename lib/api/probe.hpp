// Probing other hosts with real RDMA traffic.
#pragma once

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
    bool rdma_cm = false;    // also connect through the RDMA connection manager
    bool load = false;       // with `bandwidth`: in both directions at once, with verified payloads
    RDMACTL_FIELDS(ProbeRequest, hosts, loopback, port, tuning, timeout, max_rtt_us, pkey, tclass,
                   all_pairs, bandwidth, histogram, fallback, check_host, rdma_cm, load)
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
    RDMACTL_FIELDS(Path, host, ok, local, peer, transport, mtu, sl, tclass, size, iterations,
                   rtt_us, bandwidth_gbps, completion_cycles, histogram, findings, rdma_cm_address)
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
