// Reads the state that plans are made from.
#pragma once

#include "host/systemd.hpp"
#include "stack/state.hpp"

namespace rdmactl::stack {

// Modules, devices and files. `also` are modules wanted beyond what rdma.conf says.
HostState observe(const Root& root, const config::Config& config, const Strings& also = {});
Result<> observe_units(HostState& state, host::Systemd& systemd);
Result<> observe_users(HostState& state, const Call& call);

}  // namespace rdmactl::stack
