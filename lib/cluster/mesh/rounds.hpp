// The course of a mesh test: the scheduled rounds, then retests of whatever looks wrong.
#pragma once

#include <functional>

#include "base/deadline.hpp"
#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

struct RoundOptions {
    std::optional<int> sample;
    double slow_factor = 4;
    double least_share = least_bandwidth_share;
};

// Disjoint pairs, which are probed at the same time.
struct Round {
    HostPairs pairs;
    // Set when the pairs are this round of the schedule, less the hosts that have left it.
    std::optional<int> scheduled;
    // The next round may begin while the slowest few probes of this one still run.
    bool may_overlap = false;
    std::string progress;
    bool inspect = false;  // each host is its own pair
    bool retests_flows = false;
};

// Runs a round and records the result of each probe, or else its caller as absent.
using RunRound = std::function<Result<>(const Round&)>;

// The hosts that are present, in random order: neighbours in a nodeset tend to share a switch.
Schedule shuffled_schedule(const Results& results, uint64_t seed);

Result<> run_rounds(Results& results, const Schedule& schedule, const RoundOptions& options,
                    const RunRound& run);

// The same, but the scheduled rounds repeat for the duration, and the hosts are inspected before,
// meanwhile and afterwards. With no duration they run once.
Result<> run_burn_in(Results& results, const Schedule& schedule, const RoundOptions& options,
                     Duration duration, const RunRound& run);

Round inspection_round(const Results& results);

}  // namespace rdmactl::mesh
