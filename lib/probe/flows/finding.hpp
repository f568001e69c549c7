// What to say of a path whose flows have been tried.
#pragma once

#include "probe/client/diagnosis.hpp"
#include "probe/flows/locate.hpp"

namespace rdmactl::probe {

FlowResult sum_up_flows(const std::vector<TracedFlow>& flows, bool pinned);

// A warning, if so few were tried that the path is not proved.
std::optional<Finding> too_few_flows(const Pairing& pairing, const FlowResult& result);
Finding flows_failing(const Pairing& pairing, const FlowResult& result);

}  // namespace rdmactl::probe
