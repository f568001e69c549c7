// From the results of all pairs to the hosts, ports and pairs that are at fault.
#pragma once

#include "mesh/results.hpp"

namespace rdmactl::mesh {

// The smallest set of suspects that explains the results.
api::MeshReply blame(const Results& results);

// The host of a confirmed failure whose finding needs no other pair, such as "it has no device".
std::optional<HostId> host_at_fault(const Results& results, HostPair pair);

}  // namespace rdmactl::mesh
