// Reads the state that plans are made from.
#pragma once

#include "host/systemd.hpp"
#include "stack/state.hpp"

namespace rdmactl::stack {

inline constexpr const char* port_drop_in =
    "/run/systemd/system/rdmactl-responder.socket.d/port.conf";

// Modules, devices and files. `also` are modules wanted beyond what rdma.conf says.
HostState observe(const Root& root, const config::Config& config, const Strings& also = {});
Result<> observe_units(HostState& state, host::Systemd& systemd);
Result<> observe_users(HostState& state, const Call& call);

// The port that the responder's socket unit is set to.
int responder_port(const Root& root);

}  // namespace rdmactl::stack
