// What can be read from the nodes that a walk has found. Nothing here sends a Set.
#pragma once

#include "mad/topology.hpp"

namespace rdmactl::mad {

// Fills in `errors` and `has_counters` of these nodes.
void read_errors(Agent& agent, Topology& topology, const std::vector<int>& nodes);

// Fills in each switch's `forwarding` for these LIDs, or for all if none is given.
void read_forwarding(Agent& agent, Topology& topology, const std::vector<int>& lids = {});

// The P_Keys of each adapter's port that answers.
std::map<PortId, std::vector<uint16_t>> read_pkey_tables(Agent& agent, const Topology& topology);

}  // namespace rdmactl::mad
