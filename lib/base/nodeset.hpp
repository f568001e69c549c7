// Sets of hosts, written as both ClusterShell and Slurm read them. Expanding one is their job.
#pragma once

#include "base/text.hpp"

namespace rdmactl {

// "gpu[01-03,07],login1".
std::string fold_nodeset(const Strings& hosts);

// Whether the name is safe to hand to an engine, and to a probe.
bool is_host_name(std::string_view name);

}  // namespace rdmactl
