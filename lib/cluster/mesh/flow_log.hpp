// What the probes of a mesh test have said of failing flows. One bad link spoils a good part of all
// pairs, so this counts by what they suspect, and its size does not depend on their number.
#pragma once

#include <set>

#include "api/flows.hpp"
#include "api/mesh.hpp"
#include "cluster/mesh/schedule.hpp"

namespace rdmactl::mesh {

// Of one probe, over all its rails.
struct FlowReport {
    std::optional<Finding> finding;  // the gravest
    std::vector<api::BadPart> suspects;
    std::vector<api::FlowHop> hops;
    bool is_retest = false;  // every flow was traced, and the fabric had no load of ours
    api::FlowCounts counts;
    RDMACTL_FIELDS(FlowReport, finding, suspects, hops, is_retest, counts)
};

struct FlowEvidence {
    HostPair example;
    uint64_t probes = 0;
    std::optional<Severity> in_a_retest;  // the gravest that any has found

    void add(const FlowEvidence& more);
};

struct FlowLog {
    void add(HostPair pair, const FlowReport& report);

    api::FlowCounts counts;
    FlowEvidence all;
    uint64_t errors = 0;  // among those probes
    FlowEvidence unlocated;
    std::optional<Finding> unlocated_finding;  // of its example
    std::map<api::BadPart, FlowEvidence> parts;
    std::set<api::FlowHop> hops;
};

}  // namespace rdmactl::mesh
