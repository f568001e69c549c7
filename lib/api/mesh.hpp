// The result of a mesh test.
#pragma once

#include "api/fabric.hpp"
#include "api/snapshot.hpp"
#include "host/transceiver.hpp"
#include "host/vpd.hpp"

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

// How well the flows of the RoCE v2 rails were covered.
struct FlowCounts {
    uint64_t complete = 0;    // probes that tried them all on each rail
    uint64_t incomplete = 0;  // for want of time or memory, or with a peer that is too old
    uint32_t flows = 0;       // on each rail, in a complete one
    bool pinned = true;
    RDMACTL_FIELDS(FlowCounts, complete, incomplete, flows, pinned)

    void add(const FlowCounts& more) {
        *this = {complete + more.complete, incomplete + more.incomplete,
                 std::max(flows, more.flows), pinned && more.pinned};
    }
};

// One port of one host, over a whole burn-in.
struct RailRecord {
    std::string port;  // DEVICE/N
    bool ok = true;
    std::string guid;
    std::string model;
    std::string firmware;
    double line_gbps = 0;
    uint64_t probes = 0;
    std::optional<double> worst_rtt_us;  // of the probes' medians
    std::optional<double> worst_bandwidth_gbps;
    std::optional<double> mean_bandwidth_gbps;
    uint64_t link_drops = 0;
    std::map<std::string, uint64_t> counters;  // how far they rose
    host::Transport transport = host::Transport::roce;
    std::optional<host::AdapterLabel> adapter;  // absent for a software device
    std::vector<host::Cable> cables;            // a bond has several
    host::LldpNeighbours neighbours;
    RDMACTL_FIELDS(RailRecord, port, ok, guid, model, firmware, line_gbps, probes, worst_rtt_us,
                   worst_bandwidth_gbps, mean_bandwidth_gbps, link_drops, counters, transport,
                   adapter, cables, neighbours)
};

struct HostRecord {
    std::string host;
    std::string rdmactl;
    std::string kernel;
    std::string distribution;
    std::vector<RailRecord> rails;
    // Ports that should work and did not, and whatever kept the host from telling.
    Findings findings;
    RDMACTL_FIELDS(HostRecord, host, rdmactl, kernel, distribution, rails, findings)
};

struct Thresholds {
    std::optional<double> min_bandwidth_gbps;
    std::optional<double> min_bandwidth_percent;  // of the line rate
    std::optional<double> max_rtt_us;
    RDMACTL_FIELDS(Thresholds, min_bandwidth_gbps, min_bandwidth_percent, max_rtt_us)

    bool has_bandwidth() const { return min_bandwidth_gbps || min_bandwidth_percent; }
};

// What a burn-in tested, and against what.
struct Acceptance {
    int format = 1;
    bool interrupted = false;
    int64_t started_at = 0;
    int64_t ended_at = 0;
    double duration_s = 0;  // as asked for
    double elapsed_s = 0;
    Thresholds thresholds;
    std::vector<HostRecord> hosts;
    std::string command;
    // After a run with a duration. Each check has its whole reply below, if it gave one.
    std::vector<CheckResult> checks;
    std::optional<HostsDoctorReply> doctor;
    std::optional<CompareReply> compare;
    std::optional<FabricReply> fabric;  // on InfiniBand
    RDMACTL_FIELDS(Acceptance, format, interrupted, started_at, ended_at, duration_s, elapsed_s,
                   thresholds, hosts, command, checks, doctor, compare, fabric)
};

// `mesh --json` adds "pairs", one MeshPair at a time: there can be millions.
struct MeshReply {
    bool ok = false;
    std::string nodeset;
    uint64_t hosts = 0;
    int rounds = 0;
    int retest_rounds = 0;
    PairCounts counts;
    FlowCounts flows;
    std::optional<double> typical_rtt_us;
    std::optional<double> typical_bandwidth_gbps;
    std::vector<Suspect> suspects;
    std::string suspect_nodeset;  // the hosts of the host and port suspects
    std::vector<Group> groups;    // empty unless the fabric is split; the largest first
    Findings findings;
    std::optional<Acceptance> acceptance;
    RDMACTL_FIELDS(MeshReply, ok, nodeset, hosts, rounds, retest_rounds, counts, flows,
                   typical_rtt_us, typical_bandwidth_gbps, suspects, suspect_nodeset, groups,
                   findings, acceptance)
};

}  // namespace rdmactl::api
