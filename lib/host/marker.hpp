// What the kernel cannot tell us of the stack: whether it is started, enabled and answering.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

inline constexpr const char* stack_unit = "rdmactl.service";
inline constexpr const char* port_drop_in =
    "/run/systemd/system/rdmactl-responder.socket.d/port.conf";

// It lives under /run, so a reboot clears it.
struct Marker {
    bool started = false;
    Strings paused;  // units that `stop` stopped and `start` must resume
    RDMACTL_FIELDS(Marker, started, paused)
};

Marker read_marker(const Root& root);
Result<> write_marker(const Root& root, const Marker& marker);

bool is_enabled(const Root& root);
// The port that the responder's socket unit is set to.
int responder_port(const Root& root);

}  // namespace rdmactl::host
