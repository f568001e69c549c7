// The little that the kernel cannot tell us. It lives under /run, so a reboot clears it.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

struct Marker {
    bool started = false;
    Strings paused;  // units that `stop` stopped and `start` must resume
    RDMACTL_FIELDS(Marker, started, paused)
};

Marker read_marker(const Root& root);
Result<> write_marker(const Root& root, const Marker& marker);

}  // namespace rdmactl::host
