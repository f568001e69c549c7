// Which distribution this is, and where it keeps things.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

struct Distribution {
    Strings ids;       // ID of os-release, then those of ID_LIKE
    int major = 0;     // 0 for a rolling release
    std::string name;  // PRETTY_NAME
};

Distribution read_distribution(const Root& root);

// The directories of shared libraries and their plug-ins.
Strings library_directories(const Root& root);

}  // namespace rdmactl::host
