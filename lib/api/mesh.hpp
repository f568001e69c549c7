// The result of a mesh test.
#pragma once

#include "api/fabric.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(SuspectKind, host, port, pair, link, switch_)

struct Suspect {
    SuspectKind kind = SuspectKind::host;
    std::string host;                 // empty for a link or a switch
    std::optional<std::string> port;  // DEVICE/N
    std::optional<std::string> peer;  // the other end of a pair
    std::string message;
    // Of the pair from → to, so its "local" is `from`. Both are empty when no probe could run.
    Finding finding;
    std::string from;
    std::string to;
    std::vector<LinkEnd> ends;  // of a link, or the switch
    RDMACTL_FIELDS(Suspect, kind, host, port, peer, message, finding, from, to, ends)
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

}  // namespace rdmactl::api
