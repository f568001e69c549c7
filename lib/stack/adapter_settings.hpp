// What an adapter's device loses when its driver is unloaded.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::stack {

// The kernel gives each device the lowest number that is free, so any gap closes at a reload.
using DeviceNames = std::map<std::string, std::string>;  // by PCI address

struct ForcedClass {
    std::string device;
    int port = 0;
    int value = 0;
    RDMACTL_FIELDS(ForcedClass, device, port, value)
};

struct SmiDevice {
    std::string name;
    std::string parent;
    RDMACTL_FIELDS(SmiDevice, name, parent)
};

struct AdapterSettings {
    DeviceNames names;
    std::vector<SmiDevice> smi_devices;
    std::vector<ForcedClass> forced_classes;
    RDMACTL_FIELDS(AdapterSettings, names, smi_devices, forced_classes)
};

AdapterSettings read_adapter_settings(const Root& root, const std::vector<host::Device>& devices);

// Each as the old name and the new, in an order in which no new name is still in use. It leaves out
// a name that another adapter has taken for good.
std::vector<std::pair<std::string, std::string>> plan_renames(const std::vector<host::Device>& now,
                                                              const DeviceNames& wanted);

}  // namespace rdmactl::stack
