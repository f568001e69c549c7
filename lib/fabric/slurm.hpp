// Slurm's topology.conf, from the links of a fabric.
#pragma once

#include "api/fabric.hpp"

namespace rdmactl::fabric {

struct SlurmTopology {
    std::string text;
    Findings findings;
    RDMACTL_FIELDS(SlurmTopology, text, findings)
};

// The leaves, each host under one of them, and one switch above them all, as Slurm's guide advises.
// It fails if the scan may have missed a switch, since Slurm could not place that switch's hosts.
Result<SlurmTopology> slurm_topology(const api::FabricReply& scan);

}  // namespace rdmactl::fabric
