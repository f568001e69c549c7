// Why the kernel will not take a module's file, found without loading it.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

// A module_failed error for each of these modules that is sure to be refused.
std::map<std::string, Error> find_refusals(const Root& root, const Strings& modules,
                                           Deadline deadline);

}  // namespace rdmactl::host
