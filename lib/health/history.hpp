// The monitor's memory. Each update is a pure function of the last state and one observation.
#pragma once

#include "api/monitor.hpp"
#include "api/probe.hpp"

namespace rdmactl::monitor {

inline constexpr const char* monitor_directory = "/run/rdmactl/monitor";
inline constexpr const char* history_file = "/run/rdmactl/monitor/health.json";

// Drops and errors count against a port for this long.
inline constexpr int64_t trouble_window_s = 900;
inline constexpr uint64_t drops_that_flap = 3;

// From an adapter's 2 µs to the retransmission timeouts of a lossy path.
inline constexpr double rtt_bounds_s[] = {2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4,
                                          3e-4, 1e-3, 3e-3, 1e-2, 1e-1, 1};

// Intervals are measured by `uptime`, which nobody can set.
struct Moment {
    int64_t unix_s = 0;
    double uptime_s = 0;
    RDMACTL_FIELDS(Moment, unix_s, uptime_s)

    static Moment now();
};

// Increases within the last trouble_window_s, by the minute so that their number is bounded.
struct Recent {
    struct Rise {
        double uptime_s = 0;
        uint64_t amount = 0;
        RDMACTL_FIELDS(Rise, uptime_s, amount)
    };
    std::vector<Rise> rises;
    RDMACTL_FIELDS(Recent, rises)

    void add(uint64_t amount, Moment now);
    uint64_t total() const;
};

struct PortSample {
    std::string device;
    int port = 0;
    bool active = false;
    host::Counters counters;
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
    RDMACTL_FIELDS(PortHistory, device, port, active, dropped, seen_s, drops, recent_drops,
                   counters, recent_errors)

    api::PortHealth health() const;
    Findings findings() const;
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
    std::vector<PathHistory> paths;  // one for each local port
    RDMACTL_FIELDS(PeerHistory, latest, tried_s, probes, failures, paths)
};

struct RttHistogram {
    std::string device;
    int port = 0;
    std::vector<uint64_t> counts;  // for each of rtt_bounds_s, then for the rest
    double sum_s = 0;
    RDMACTL_FIELDS(RttHistogram, device, port, counts, sum_s)
};

// One entry for the journal.
struct Change {
    std::string peer;  // neither is set for news of the monitor itself
    std::string port;
    std::string message;
    std::optional<Finding> cause;  // absent when all is well again
    RDMACTL_FIELDS(Change, peer, port, message, cause)
};
using Changes = std::vector<Change>;

struct History {
    Moment checked;
    double interval_s = 0;
    bool started = false;
    std::string metrics_file;  // the last one written, to remove when the setting changes
    std::map<std::string, PortHistory> ports;  // by DEVICE/N
    std::map<std::string, PeerHistory> peers;
    std::map<std::string, RttHistogram> round_trips;  // by DEVICE/N
    std::optional<Finding> trouble;                   // with the monitor itself
    RDMACTL_FIELDS(History, checked, interval_s, started, metrics_file, ports, peers, round_trips,
                   trouble)

    Changes observe_ports(const std::vector<PortSample>& samples, Moment now);
    Changes observe_probe(const api::ProbeReply& reply, Moment now);
    // Forgets every peer but these. Returns those not tried since `before_s`, the oldest first.
    Strings due_peers(const Strings& hosts, double before_s);
    api::Health health(Moment now) const;
};

// Why its last probe failed.
Finding cause_of(const api::PeerHealth& peer);

// The error counters that count against a port, as the kernel names them.
bool is_error_counter(std::string_view name);

std::vector<PortSample> sample_ports(const Root& root);

// Nothing when the file is absent or damaged: the monitor then starts afresh.
std::optional<History> load_history(const Root& root);
Result<> save_history(const Root& root, const History& history);

}  // namespace rdmactl::monitor
