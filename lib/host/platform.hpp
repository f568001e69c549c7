// What kind of machine this is, and what it runs.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

struct Platform {
    std::string host;
    std::string product;  // as the firmware names the machine
    std::string architecture;
    bool virtualized = false;
    std::string distribution;
    std::string kernel;
    std::string rdmactl;                                 // its version
    std::map<std::string, std::string> driver_versions;  // a driver of the kernel's own has none
    RDMACTL_FIELDS(Platform, host, product, architecture, virtualized, distribution, kernel,
                   rdmactl, driver_versions)
};

Platform read_platform(const Root& root, const Strings& drivers);

}  // namespace rdmactl::host
