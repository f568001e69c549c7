// Points in time, and what has happened within a window of it.
#pragma once

#include "base/reflect.hpp"

namespace rdmactl::health {

// Drops and errors count against a port for this long.
inline constexpr int64_t trouble_window_s = 900;
// Long enough for a cable to train, and for a subnet manager to sweep a cluster that boots at once.
inline constexpr double training_s = 180;
// A unit that hangs keeps systemd starting for ever, so a boot counts as over after this.
inline constexpr double longest_boot_s = 1800;

// A point in time. Intervals use `uptime_s`, because the wall clock can be set.
struct Moment {
    int64_t unix_s = 0;
    double uptime_s = 0;
    RDMACTL_FIELDS(Moment, unix_s, uptime_s)

    static Moment now();
};

// Increases within a window of time, by the minute so that their number is bounded.
struct Recent {
    struct Rise {
        double uptime_s = 0;
        uint64_t amount = 0;
        RDMACTL_FIELDS(Rise, uptime_s, amount)
    };
    std::vector<Rise> rises;
    RDMACTL_FIELDS(Recent, rises)

    void add(uint64_t amount, Moment now, int64_t window_s = trouble_window_s);
    uint64_t total() const;
};

}  // namespace rdmactl::health
