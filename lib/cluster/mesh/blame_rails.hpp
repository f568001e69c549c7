// The verdict of a burn-in. blame.hpp names what is still wrong at the end, and this adds what went
// wrong on the way.
#pragma once

#include "cluster/mesh/rail_log.hpp"
#include "cluster/mesh/rounds.hpp"

namespace rdmactl::mesh {

// Also gives the reply its acceptance record, but for the times.
void blame_rails(api::MeshReply& reply, const Results& results, RailLog log,
                 const RoundOptions& options);

}  // namespace rdmactl::mesh
