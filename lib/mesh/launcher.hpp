// A mesh test from start to end, on real hosts.
#pragma once

#include "mesh/engine.hpp"
#include "mesh/rounds.hpp"

namespace rdmactl::mesh {

struct MeshOptions {
    SurveyOptions survey;
    api::ProbeRequest probe;
    // How long to wait for the next host to start, and for a report beyond the probe's timeout.
    Duration host_timeout = 30s;
};

using OnProgress = std::function<void(const std::string&)>;

// Hosts that do not start or that fall silent are among the results. It is an error when the
// engine itself fails, when no host starts, or when a signal asks us to end.
Result<Results> run_mesh(const Targets& targets, const MeshOptions& options,
                         const OnProgress& progress);

}  // namespace rdmactl::mesh
