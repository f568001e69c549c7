// Slurm's topology.conf, from the links of a fabric.
#pragma once

#include <set>

#include "api/fabric.hpp"

namespace rdmactl::fabric {

struct SlurmTopology {
    std::string text;
    Findings findings;
    RDMACTL_FIELDS(SlurmTopology, text, findings)
};

struct Leaf {
    std::string name;
    std::set<std::string> hosts;
};
using Leaves = std::map<std::string, Leaf>;  // by an id that no two have, such as the GUID

// The leaves, each host under one of them, and one switch above them all, as Slurm's guide advises.
std::string topology_conf(Leaves by_id);

// It fails if the scan may have missed a switch, since Slurm could not place that switch's hosts.
Result<SlurmTopology> slurm_topology(const api::FabricReply& scan);

}  // namespace rdmactl::fabric
