// The links and switches that the paths of bad pairs share.
#pragma once

#include "cluster/mesh/blame.hpp"

namespace rdmactl::mesh {

struct FabricSuspect {
    api::Suspect suspect;
    HostPairs explains;
};

std::vector<FabricSuspect> blame_fabric(const Results& results, const fabric::Routes& routes);

}  // namespace rdmactl::mesh
