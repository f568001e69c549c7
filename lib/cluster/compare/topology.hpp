// Slurm's topology.conf for an Ethernet fabric, from the hosts' LLDP neighbours.
#pragma once

#include "cluster/compare/compare.hpp"
#include "fabric/slurm.hpp"

namespace rdmactl::cluster {

// A host that gave no answer, or has heard no switch, is left out with a warning.
Result<fabric::SlurmTopology> lldp_topology(const Strings& names,
                                            const std::map<HostId, api::Profile>& profiles,
                                            const HostFailures& failures);

}  // namespace rdmactl::cluster
