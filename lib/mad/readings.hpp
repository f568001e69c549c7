// What can be read from the nodes that a walk has found. Nothing here sends a Set.
#pragma once

#include "mad/topology.hpp"

namespace rdmactl::mad {

// Fills in `errors` and `has_counters` of these nodes.
void read_errors(Agent& agent, Topology& topology, const std::vector<int>& nodes);

// Fills in each switch's `forwarding` for these LIDs, or for all if none is given.
void read_forwarding(Agent& agent, Topology& topology, const std::vector<int>& lids = {});

// The P_Keys of each of these ports that is an adapter's, and answers.
std::map<PortId, std::vector<uint16_t>> read_pkey_tables(Agent& agent, const Topology& topology,
                                                         const std::vector<PortId>& ids);

// The P_Keys of the adapter's port at a LID, or of the local one for 0. Nothing if it does not
// answer, or if its table is full and so may lack some.
std::optional<std::vector<uint16_t>> read_pkeys_at(Agent& agent, int lid);

}  // namespace rdmactl::mad
