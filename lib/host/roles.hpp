// Which ports are no part of the fabric, though sysfs shows them like any other:
//   ignored    IGNORE_PORTS names it.
//   nvlink     It manages the NVSwitches of a GPU board, on a subnet inside the host.
//   switchdev  It stands for a virtual function on the adapter's own Ethernet switch.
//   smi        It sends the management packets of a multi-plane adapter's port.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::host {

// Only root can recognise an NVLink bridge, so it leaves what it has found here for the others.
inline constexpr const char* bridges_file = "/run/rdmactl/nvlink.json";

void assign_roles(const Root& root, std::vector<Device>& devices, const Strings& ignored);

}  // namespace rdmactl::host
