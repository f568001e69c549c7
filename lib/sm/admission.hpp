// Whether opensm may start on a port. `sm start` asks, and so does the unit, which also starts at
// boot and after a crash.
#pragma once

#include "mad/fabric.hpp"

namespace rdmactl::sm {

// How long a walk of the fabric may take.
inline constexpr Duration discovery_limit = 30s;

// Fails with Code::port_down.
Result<> check_link(const mad::LocalPort& local, const host::Port& port);

// Fails with Code::sm_conflict if a subnet manager runs on the port. Ours must not be running.
Result<> check_port_free(mad::Fabric& fabric, const host::Port& port, Deadline deadline);

// Fails with Code::sm_conflict if `ours` would become a second master, or unless `force` is set
// would unseat one by the tie-break alone.
Result<> check_election(mad::Fabric& fabric, const mad::Manager& ours, bool force);

// The same for a new SM_Key, which even the standbys must have.
Result<> check_new_key(mad::Fabric& fabric, const mad::Manager& ours);

}  // namespace rdmactl::sm
