// From the traces of failing and passing flows to the link that is at fault. It is a pure function.
#pragma once

#include <array>

#include "probe/protocol/trace.hpp"

namespace rdmactl::probe {

struct TracedFlow {
    uint32_t label = 0;
    std::optional<api::FlowFault> fault;
    bool has_passed = false;  // with no fault either, there was no time for it
    uint32_t messages = 1;    // and how many of them were late, which counts for a lossy link
    uint32_t late = 0;
    double lag_us = 0;
    // To the peer, and back. After a second pass, `sent` and `missed` are those of that pass.
    std::array<Trace, 2> ways;
    bool has_second_pass = false;
};

// Where a fault begins on one way.
struct Located {
    size_t way = 0;
    size_t index = 0;  // of the router that the hops lead to
    std::vector<api::FlowHop> hops;
    bool is_exact = true;  // or else it is somewhere from there on

    bool operator==(const Located&) const = default;
};

std::vector<api::BadPart> locate_faults(const std::vector<TracedFlow>& flows);

// Each hop that any of them takes, once.
std::vector<api::FlowHop> hops_of(const std::vector<TracedFlow>& flows);

}  // namespace rdmactl::probe
