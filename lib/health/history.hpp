// What the monitor remembers. lib/monitor writes it, and the rules read it.
#pragma once

#include "api/fabric.hpp"
#include "api/monitor.hpp"
#include "host/counters.hpp"

namespace rdmactl::health {

inline constexpr const char* monitor_directory = "/run/rdmactl/monitor";
inline constexpr const char* history_file = "/run/rdmactl/monitor/health.json";

// Drops and errors count against a port for this long.
inline constexpr int64_t trouble_window_s = 900;
inline constexpr uint64_t drops_that_flap = 3;

// The buckets of the round-trip histogram, from an adapter's 2 µs to a lossy path's timeouts.
inline constexpr double rtt_bounds_s[] = {2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4,
                                          3e-4, 1e-3, 3e-3, 1e-2, 1e-1, 1};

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

struct PortHistory {
    std::string device;
    int port = 0;
    bool active = false;
    bool dropped = false;  // it has been active, and is not now
    double seen_s = 0;
    uint64_t drops = 0;
    Recent recent_drops;
    host::Counters counters;
    std::map<std::string, Recent> recent_errors;
    std::string virtual_function;  // its PCI address, if the device is one
    RDMACTL_FIELDS(PortHistory, device, port, active, dropped, seen_s, drops, recent_drops,
                   counters, recent_errors, virtual_function)

    bool is_flapping() const { return recent_drops.total() >= drops_that_flap; }
    // The counters that have risen within the window, and by how much.
    host::Counters recent_rises() const;
    // Those that have risen too much.
    host::Counters excessive_errors() const;
};

struct PathHistory {
    std::string device;
    int port = 0;
    bool ok = false;
    std::optional<double> rtt_us;
    RDMACTL_FIELDS(PathHistory, device, port, ok, rtt_us)
};

struct PeerHistory {
    api::PeerHealth latest;  // `checked_at` is 0 until the first verdict
    double tried_s = 0;
    uint64_t probes = 0;
    uint64_t failures = 0;
    std::vector<PathHistory> paths;   // one for each local port
    std::optional<double> failing_s;  // a time at which its probes had certainly begun to fail
    std::optional<double> reached_others_s;  // a time at which its own monitor reached some host
    RDMACTL_FIELDS(PeerHistory, latest, tried_s, probes, failures, paths, failing_s,
                   reached_others_s)
};

struct RttHistogram {
    std::string device;
    int port = 0;
    std::vector<uint64_t> counts;  // for each of rtt_bounds_s, then for the rest
    double sum_s = 0;
    RDMACTL_FIELDS(RttHistogram, device, port, counts, sum_s)
};

struct History {
    Moment checked;
    double interval_s = 0;
    bool started = false;
    std::string metrics_file;  // the last one written, to remove when the setting changes
    std::map<std::string, PortHistory> ports;  // by DEVICE/N
    std::map<std::string, PeerHistory> peers;
    std::map<std::string, RttHistogram> round_trips;  // by DEVICE/N
    std::optional<Finding> trouble;                   // with the monitor itself
    Findings announced;                               // the findings that the journal knows of
    std::optional<api::FabricReply> fabric;           // the last scan, without its links
    RDMACTL_FIELDS(History, fabric, checked, interval_s, started, metrics_file, ports, peers,
                   round_trips, trouble, announced)

    std::vector<api::PeerHealth> checked_peers() const;
};

// Why its last probe failed.
Finding cause_of(const api::PeerHealth& peer);

// Nothing when the file is absent or damaged: the monitor then starts afresh.
std::optional<History> load_history(const Root& root);
Result<> save_history(const Root& root, const History& history);

// Seconds since a probe by the monitor last passed. The responder tells each caller, so this is
// kept apart from the history, which may be large.
std::optional<double> since_last_success(const Root& root);
Result<> save_last_success(const Root& root, Moment when);

}  // namespace rdmactl::health
