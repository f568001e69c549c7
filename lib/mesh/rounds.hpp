// The course of a mesh test: the scheduled rounds, then retests of whatever looks wrong.
#pragma once

#include <functional>

#include "mesh/results.hpp"

namespace rdmactl::mesh {

// For each stage that follows the schedule.
inline constexpr int max_extra_rounds = 256;

struct SurveyOptions {
    std::optional<int> sample;
    double slow_factor = 4;
};

// Disjoint pairs, which are probed at the same time.
struct Round {
    Pairings pairs;
    // Set when the pairs are this round of the schedule, less the hosts that have left it.
    std::optional<int> scheduled;
    // The next round may begin while the slowest few probes of this one still run.
    bool may_overlap = false;
    std::string progress;
};

// Runs a round and records its outcomes. It may add to the absent hosts instead.
using RunRound = std::function<Result<>(const Round&)>;

// The hosts that are present, in random order: neighbours in a nodeset tend to share a switch.
Schedule seat(const Results& results, uint64_t seed);

Result<> survey(Results& results, const Schedule& schedule, const SurveyOptions& options,
                const RunRound& run);

// The smallest set of hosts, ports and pairs that explains the results.
api::MeshReply blame(const Results& results);

// The host that a failure's finding convicts by itself, as "this host has no device" does.
std::optional<HostId> evident_culprit(const Results& results, Pairing pair);

}  // namespace rdmactl::mesh
