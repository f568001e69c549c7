// What the kernel cannot tell us of the stack: whether it is started, enabled and answering.
#pragma once

#include "base/deadline.hpp"
#include "host/cm_defaults.hpp"
#include "host/ipoib.hpp"

namespace rdmactl::host {

inline constexpr const char* stack_unit = "rdmactl.service";
inline constexpr const char* port_drop_in =
    "/run/systemd/system/rdmactl-responder.socket.d/port.conf";

// An adapter's driver that the catalogue does not list, so that nothing else would load it again.
struct UnlistedDriver {
    std::string name;
    Strings parameters;  // NAME=VALUE
    RDMACTL_FIELDS(UnlistedDriver, name, parameters)
};

// What the kernel forgets when `stop` unloads the stack, and `start` puts back.
struct Saved {
    std::vector<UnlistedDriver> drivers;
    IpoibInterfaces ipoib;
    std::vector<CmDefaults> cm_defaults;
    RDMACTL_FIELDS(Saved, drivers, ipoib, cm_defaults)
};

// It lives under /run, so a reboot clears it.
struct Marker {
    bool started = false;
    Strings paused;  // units that `stop` stopped and `start` must resume
    Saved saved;
    std::optional<std::string> refused_stop;  // why the stop that systemd asked for did not happen
    RDMACTL_FIELDS(Marker, started, paused, saved, refused_stop)
};

// A damaged one is rebuilt from the kernel.
Marker read_marker(const Root& root);
Result<> write_marker(const Root& root, const Marker& marker);

bool is_enabled(const Root& root, std::string_view unit = stack_unit);
// Through systemd on this host, and by making or removing its link in an image.
Result<> set_enabled(const Root& root, bool enabled, Deadline deadline);
// The port that the responder's socket unit is set to.
int responder_port(const Root& root);

}  // namespace rdmactl::host
