// A mesh test from start to end, on real hosts.
#pragma once

#include "cluster/mesh/agent_pool.hpp"

namespace rdmactl::mesh {

// Hosts that do not start or that fall silent are among the results. It is an error when the
// launcher itself fails, when no host starts, or when a signal asks us to end.
// With a log it is a burn-in, which a signal only cuts short.
Result<Results> run_mesh(const Targets& targets, const MeshOptions& options, RailLog* log,
                         const cluster::Progress& progress);

}  // namespace rdmactl::mesh
