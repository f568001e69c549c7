// Reads the state that plans are made from.
#pragma once

#include "host/systemd.hpp"
#include "stack/state.hpp"

namespace rdmactl::stack {

// Whether udev has handled every event so far.
inline bool is_udev_idle(const Root& root) {
    return !root.exists("/run/udev/queue");
}

// Modules, devices and files. `also` are modules wanted beyond what rdma.conf says or is saved.
HostState observe(const Root& root, const config::Config& config, const Strings& also = {});
// Reads the file of each unknown module that uses the stack, to find the adapters' drivers.
void observe_drivers(HostState& state, const Root& root);
Result<> observe_units(HostState& state, host::Systemd& systemd);
Result<> observe_users(HostState& state, const Call& call);
// What stopping the stack now would lose, with all IPoIB interfaces, set up or not.
Result<Saved> observe_settings(const HostState& state, const Root& root,
                               host::CmDirectories directories);

}  // namespace rdmactl::stack
