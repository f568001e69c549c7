// Many hosts: the result of a mesh test, and what the monitor has seen.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(SuspectKind, host, port, pair)

struct Suspect {
    SuspectKind kind = SuspectKind::host;
    std::string host;
    std::optional<std::string> port;  // DEVICE/N
    std::optional<std::string> peer;  // the other end of a pair
    std::string message;
    // Of the pair from → to, so its "local" is `from`. Both are empty when no probe could run.
    Finding finding;
    std::string from;
    std::string to;
    RDMACTL_FIELDS(Suspect, kind, host, port, peer, message, finding, from, to)
};

// Hosts that reach each other, and no host of another group.
struct Group {
    std::string nodeset;
    Strings hosts;
    RDMACTL_FIELDS(Group, nodeset, hosts)
};

struct MeshPair {
    std::string from;
    std::string to;
    bool ok = false;
    bool slow = false;
    int probes = 0;
    std::optional<double> rtt_us;  // the median round trip of the slowest path
    std::optional<double> bandwidth_gbps;
    std::optional<Finding> finding;
    RDMACTL_FIELDS(MeshPair, from, to, ok, slow, probes, rtt_us, bandwidth_gbps, finding)
};

struct PairCounts {
    uint64_t passed = 0;
    uint64_t slow = 0;
    uint64_t failed = 0;
    uint64_t untested = 0;
    uint64_t recovered = 0;  // among those that passed: the ones that had failed at first
    RDMACTL_FIELDS(PairCounts, passed, slow, failed, untested, recovered)
};

// `mesh --json` adds "pairs", one MeshPair at a time: there can be millions.
struct MeshReply {
    bool ok = false;
    std::string nodeset;
    uint64_t hosts = 0;
    int rounds = 0;
    int retest_rounds = 0;
    PairCounts counts;
    std::optional<double> typical_rtt_us;
    std::optional<double> typical_bandwidth_gbps;
    std::vector<Suspect> suspects;
    std::string suspect_nodeset;  // the hosts of the host and port suspects
    std::vector<Group> groups;    // empty unless the fabric is split; the largest first
    Findings findings;
    RDMACTL_FIELDS(MeshReply, ok, nodeset, hosts, rounds, retest_rounds, counts, typical_rtt_us,
                   typical_bandwidth_gbps, suspects, suspect_nodeset, groups, findings)
};

struct PeerHealth {
    std::string host;
    bool ok = false;
    int64_t checked_at = 0;  // seconds since 1970, as is `since`
    int64_t since = 0;       // when `ok` or the cause last changed
    std::optional<double> rtt_us;
    Findings findings;  // the probe's
    RDMACTL_FIELDS(PeerHealth, host, ok, checked_at, since, rtt_us, findings)
};

struct PortHealth {
    std::string device;
    int port = 0;
    uint64_t drops = 0;  // since the monitor first saw the port
    bool flapping = false;
    bool errors_rising = false;
    RDMACTL_FIELDS(PortHealth, device, port, drops, flapping, errors_rising)
};

struct Health {
    int64_t checked_at = 0;
    double interval_s = 0;
    std::vector<PeerHealth> peers;
    std::vector<PortHealth> ports;
    Findings findings;  // only link_flapping is an error: a bad peer does not make this host sick
    RDMACTL_FIELDS(Health, checked_at, interval_s, peers, ports, findings)
};

struct MetricsReply {
    std::string text;
    RDMACTL_FIELDS(MetricsReply, text)
};

inline constexpr Method<Empty, MetricsReply> metrics{
    "Metrics", Access::anyone, 30s, "This host's health in the Prometheus text format."};

}  // namespace rdmactl::api
