// The latest result for each pair of hosts. A pair that passes takes 16 bytes.
#pragma once

#include <unordered_map>

#include "api/mesh.hpp"
#include "api/probe.hpp"
#include "cluster/mesh/flow_log.hpp"

namespace rdmactl::mesh {

// A pair counts as bad once this many probes in a row have said so.
inline constexpr int probes_to_confirm = 3;

// A failing probe may last until its timeout, so a host that fails this often in a row leaves the
// schedule. Otherwise one blocked host would cost n - 1 timeouts.
inline constexpr int failures_to_set_aside = 8;
// Of the usual bandwidth. A link at half its width or rate must fall below it.
inline constexpr double least_bandwidth_share = 0.6;

struct PortPair {
    std::string from;  // DEVICE/N
    std::string to;
    RDMACTL_FIELDS(PortPair, from, to)
};

// A path that passed.
struct PathResult {
    PortPair ports;
    double rtt_us = 0;
    double gbps = 0;
    RDMACTL_FIELDS(PathResult, ports, rtt_us, gbps)
};

// One probe of one host, reduced to what a mesh needs. The figures are of its worst path.
struct ProbeSummary {
    bool ok = false;
    double rtt_us = 0;
    double gbps = 0;
    // The paths that failed while others passed, or else one that was far slower than the best.
    std::vector<PortPair> weak;
    std::optional<Finding> finding;  // the first error, or else the first warning
    std::optional<PortPair> guids;   // of the worst path's ports, on InfiniBand
    std::vector<PathResult> rails;   // one path for each, if the bandwidth was measured
    FlowReport flows;                // a rail on which only some flows fail counts for nothing else
    RDMACTL_FIELDS(ProbeSummary, ok, rtt_us, gbps, weak, finding, guids, rails, flows)
};

ProbeSummary summarise(Result<api::ProbeReply> reply, const api::ProbeRequest& request = {});

// Nothing if it was not measured, and else rounded: a float's 2.1 would print as 2.09999990463.
std::optional<double> figure(double measured);

enum class PairState : uint8_t { untested, passed, slow, failed };

struct Cell {
    float rtt_us = 0;
    float gbps = 0;
    PairState state = PairState::untested;
    uint8_t probes = 0;
    uint8_t bad_in_a_row = 0;
    bool reversed = false;  // probed from the higher id to the lower
    bool has_failed = false;
    uint8_t weak_from = 0;  // of a pair that passes: 1 + an index into the host's port names
    uint8_t weak_to = 0;
    bool has_failing_flows = false;  // `state` leaves them out, since they say nothing of its hosts

    PairState verdict() const { return has_failing_flows ? PairState::failed : state; }
    bool is_bad() const { return state == PairState::slow || state == PairState::failed; }
    bool is_confirmed() const { return bad_in_a_row >= probes_to_confirm; }
    bool recovered() const { return has_failed && state == PairState::passed; }
};

// What is usual in this cluster. Zero where nothing was measured.
struct Baseline {
    double rtt_us = 0;
    double gbps = 0;
    double slow_factor = 0;
    double least_share = least_bandwidth_share;

    bool has_high_latency(const Cell& cell) const {
        return rtt_us > 0 && cell.rtt_us > slow_factor * rtt_us;
    }
    bool has_low_bandwidth(const Cell& cell) const {
        return cell.gbps > 0 && cell.gbps < least_share * gbps;
    }
};

// A warning of one code, summed over the passing probes that gave it.
struct CommonWarning {
    HostPair first;
    Finding finding;
    uint64_t probes = 0;
    std::map<HostId, uint64_t> by_host;
};

class Results {
  public:
    explicit Results(Strings names);

    int size() const { return static_cast<int>(names_.size()); }
    const std::string& name(HostId host) const { return names_[host]; }
    const Strings& names() const { return names_; }
    Strings names(const std::vector<HostId>& ids) const { return cluster::names_of(names_, ids); }

    void record(HostPair pair, const ProbeSummary& outcome);
    // Takes the baseline from what has been recorded. From now on a pair can count as slow.
    void find_outliers(double slow_factor, double least_share = least_bandwidth_share);
    // Call it before the schedule repeats, or failures with one peer would add up to a streak.
    void forget_streaks();
    const Baseline& baseline() const { return baseline_; }

    const Cell& cell(HostPair pair) const { return cells_[index(pair)]; }
    size_t failed_pairs() const { return failures_.size(); }  // now or earlier
    bool has_left(HostId host) const { return set_aside[host] || absent.contains(host); }
    // Why the pair is bad, or why it once failed.
    Finding finding(HostPair pair) const;
    Finding flows_finding(HostPair pair) const;
    // For a finding of the pair's probe. The reader is on neither host, so its remedy must name
    // one.
    Finding with_host_in_remedy(Finding finding, HostPair pair) const;
    std::vector<PortPair> weak_ports(HostPair pair) const;
    api::MeshPair describe(HostPair pair) const;
    const std::map<Code, CommonWarning>& warnings() const { return warnings_; }

    // The InfiniBand ports of its last probe's worst path. Only a sample of the good pairs has
    // them.
    const PortPair* guids(HostPair pair) const;

    // Calls visit(pair, cell) for each tested pair, in the direction of its last probe.
    template <class Visit>
    void for_each(Visit visit) const {
        const Cell* cell = cells_.data();
        for (HostId low = 0; low < size(); ++low)
            for (HostId high = low + 1; high < size(); ++high, ++cell)
                if (cell->state != PairState::untested)
                    visit(cell->reversed ? HostPair{high, low} : HostPair{low, high}, *cell);
    }

    // Hosts that never started their part, or that stopped answering.
    std::map<HostId, Finding> absent;
    // What each host said of its own ports when it started.
    std::map<HostId, Findings> lost_rails;
    // Hosts that failed so steadily that their remaining pairs were skipped.
    std::vector<bool> set_aside;
    FlowLog flows;
    int rounds = 0;
    int retest_rounds = 0;
    bool interrupted = false;  // so there were no retests

  private:
    size_t index(HostPair pair) const;
    uint8_t port_number(HostId host, const std::string& port);
    void record_flows(HostPair pair, const ProbeSummary& outcome);
    void classify(Cell& cell) const;
    void count_streaks(HostPair pair, bool failed);

    Strings names_;
    std::vector<Cell> cells_;
    std::vector<Strings> ports_;
    std::vector<int> failures_as_caller_;  // in a row
    std::vector<int> failures_as_responder_;
    std::unordered_map<size_t, ProbeSummary> failures_;
    std::unordered_map<size_t, Finding> flow_findings_;  // of the first pairs
    std::unordered_map<size_t, PortPair> guids_;
    std::map<Code, CommonWarning> warnings_;
    Baseline baseline_;
};

// The sets of hosts that passing probes connect, as a union-find structure.
class HostGroups {
  public:
    explicit HostGroups(const Results& results);
    HostId find(HostId host);
    void connect(HostPair pair) { parent_[find(pair.to)] = find(pair.from); }

  private:
    std::vector<HostId> parent_;
};

}  // namespace rdmactl::mesh
