// What is wrong with a subnet. Pure functions of its topology.
#pragma once

#include "fabric/links.hpp"

namespace rdmactl::fabric {

// `saved` is the expected cabling, or empty. Errors come first.
api::FabricFindings evaluate(const Topology& topology, const api::Links& saved = {});

// The part of evaluate() that needs only the walk: duplicate GUIDs, silent nodes and changed
// cables.
api::FabricFindings find_gaps(const Topology& topology, const api::Links& saved = {});

// cabling.cpp: missing, moved, slowed and new cables. It names the silent ports that it can
// explain.
api::FabricFindings compare_cabling(const Topology& topology, const api::Links& saved);

}  // namespace rdmactl::fabric
