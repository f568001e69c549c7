// PCI functions that should have an RDMA device, and have none.
#pragma once

#include "host/catalogue.hpp"
#include "host/devices.hpp"

namespace rdmactl::host {

RDMACTL_ENUM(DriverState,
             unknown,       // it is bound, and has made nothing of the function
             unbound,       // it has not taken the function, or has let go of it
             rdma_unbound,  // it drives the function, but its RDMA module does not
             given_up,      // after a fatal error of the firmware, as devlink says
             busy)          // it does not answer devlink, as while it probes or resets

struct DevicelessFunction {
    std::string address;
    std::string driver;
    DriverState state = DriverState::unknown;
    std::string auxiliary_device;  // that the RDMA module should have taken
    RDMACTL_FIELDS(DevicelessFunction, address, driver, state, auxiliary_device)
};

// Only among the adapters whose RDMA module is loaded. It leaves out those that have no device by
// design, such as the second port of a bond, and those whose device is in another namespace.
std::vector<DevicelessFunction> find_deviceless(const Root& root,
                                                const std::vector<Adapter>& adapters);

// Whether the function has no device here because it serves somebody else: a virtual machine,
// another network namespace, or a bond whose device is on its sibling.
bool is_lent(const Root& root, const std::string& address);

// Whether the device may be taken away in the normal course of things: a virtual function, also as
// a virtual machine sees it, or a subfunction.
bool is_borrowed(const Root& root, const Device& device);

}  // namespace rdmactl::host
