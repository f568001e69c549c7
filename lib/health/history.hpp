// What the monitor remembers. lib/monitor writes it, and the rules read it.
#pragma once

#include "api/fabric.hpp"
#include "api/monitor.hpp"
#include "health/moment.hpp"

namespace rdmactl::health {

inline constexpr const char* monitor_directory = "/run/rdmactl/monitor";
inline constexpr const char* history_file = "/run/rdmactl/monitor/health.json";

// The buckets of the round-trip histogram, from an adapter's 2 µs to a lossy path's timeouts.
inline constexpr double rtt_bounds_s[] = {2e-6, 3e-6, 5e-6, 1e-5, 2e-5, 5e-5, 1e-4,
                                          3e-4, 1e-3, 3e-3, 1e-2, 1e-1, 1};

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
    std::vector<uint32_t> failing_flows;     // some of their labels, to try again
    RDMACTL_FIELDS(PeerHistory, latest, tried_s, probes, failures, paths, failing_s,
                   reached_others_s, failing_flows)

    // On one rail and one flow at least.
    bool was_reached() const {
        return latest.ok || has_code(latest.findings, Code::flows_failing) ||
               std::ranges::any_of(paths, &PathHistory::ok);
    }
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
    std::map<std::string, PeerHistory> peers;
    std::map<std::string, RttHistogram> round_trips;  // by DEVICE/N
    std::optional<Finding> trouble;                   // with the monitor itself
    Findings announced;                               // the findings that the journal knows of
    std::optional<api::FabricReply> fabric;           // the last scan, without its links
    RDMACTL_FIELDS(History, fabric, checked, interval_s, started, metrics_file, peers, round_trips,
                   trouble, announced)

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
