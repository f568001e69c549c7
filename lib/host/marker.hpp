// What the kernel cannot tell us of the stack: whether it is started, enabled and answering.
#pragma once

#include "base/deadline.hpp"
#include "base/files.hpp"

namespace rdmactl::host {

inline constexpr const char* marker_file = "/run/rdmactl/stack.json";
inline constexpr const char* change_lock = "/run/rdmactl/change.lock";
inline constexpr const char* stack_unit = "rdmactl.service";
inline constexpr const char* port_drop_in =
    "/run/systemd/system/rdmactl-responder.socket.d/port.conf";

// Adapters' drivers that `stop` has unloaded and the catalogue does not list, so that nothing else
// would ask for them.
struct StoppedDrivers {
    struct Driver {
        std::string name;
        RDMACTL_FIELDS(Driver, name)
    };
    std::vector<Driver> drivers;
    RDMACTL_FIELDS(StoppedDrivers, drivers)
};

// It lives under /run, so a reboot clears it, and anyone may read it.
struct Marker {
    bool started = false;
    Strings paused;  // units that `stop` stopped and `start` must resume
    StoppedDrivers saved;
    std::optional<std::string> refused_stop;  // why the stop that systemd asked for did not happen
    double stopped_s = 0;                     // the uptime at which the last stop began
    double started_s = 0;                     // and at which the stack came up after that
    double bounce_ends_s = 0;  // until this uptime, a link may be down because we have set it up
    RDMACTL_FIELDS(Marker, started, paused, saved, refused_stop, stopped_s, started_s,
                   bounce_ends_s)
};

// A damaged one is rebuilt from the kernel.
Marker read_marker(const Root& root);
Result<> write_marker(const Root& root, const Marker& marker);
// A change that unloads the stack, or brings it back, has it both started and held down until its
// last step. This is true while one runs, and after one was killed.
bool is_change_unfinished(const Root& root);
// Only while it runs. To a user who may not look at the lock, a killed one counts too.
bool is_change_running(const Root& root);
// `stop` holds the stack down first, and changes the marker only when it has succeeded.
bool is_stack_up(const Root& root);

bool is_enabled(const Root& root, std::string_view unit = stack_unit);
// Through systemd on this host, and by making or removing its link in an image.
Result<> set_enabled(const Root& root, bool enabled, Deadline deadline);
// The port that the responder's socket unit is set to.
int responder_port(const Root& root);

}  // namespace rdmactl::host
