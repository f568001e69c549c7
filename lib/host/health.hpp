// Why RDMA does not work for the calling process. status, start, probe and doctor all ask these
// functions, so they name the same causes. None of them changes anything or loads a module.
#pragma once

#include "host/catalogue.hpp"
#include "host/devices.hpp"

namespace rdmactl::host {

// module_not_loaded, module_blocked, module_missing, no_device, and device_hidden when the
// devices are in another network namespace.
Findings check_stack(const Root& root, const config::Config& config,
                     const std::vector<Device>& devices, const std::vector<WantedModule>& wanted);
Findings check_stack(const Root& root);

// device_node_missing, device_node_denied and device_hidden, by opening each device's node.
Findings check_access(const Root& root);

// For a device that libibverbs does not list although check_access() finds nothing.
Finding provider_missing(const Root& root, const Device& device);

// cgroup_limit, when rdma.max of this cgroup or an ancestor leaves no room for a connection.
// `group` names another cgroup than the caller's.
Findings check_cgroup(const Root& root, std::string group = {});

// port_down, no_subnet_manager or no_address: why this one port is of no use.
std::optional<Finding> check_port(const Root& root, const Port& port);

// The same for the ports that matter, with link_degraded for EXPECT_RATE. A port matters when
// EXPECT_PORTS says so or when none works; a spare one with no cable is no fault.
Findings check_ports(const Root& root, const config::Config& config,
                     const std::vector<Port>& ports);

}  // namespace rdmactl::host
