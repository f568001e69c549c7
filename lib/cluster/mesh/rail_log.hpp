// What a burn-in remembers of each port. Its size does not depend on how long the run lasts.
#pragma once

#include <deque>
#include <set>

#include "base/files.hpp"
#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

// What an agent tells of its own host. With `only_device`, other devices' ports need not work. The
// labels of adapters and cables are slow to read.
Result<api::HostRecord> inspect_host(const Root& root, const std::string& only_device,
                                     bool with_labels = false);
// Only the errors of ports that should work, and are down, gone or slow.
Findings lost_rails(const Root& root);

// A port, or with no name the whole host.
struct HostPort {
    HostId host = 0;
    std::string port;
    auto operator<=>(const HostPort&) const = default;
};

// What makes ports of different hosts comparable: their name, and their adapter's model.
using RailKind = std::pair<std::string, std::string>;

// A probe between two ports that failed, or was too slow.
struct ThresholdMiss {
    HostPort from;
    HostPort to;
    Finding finding;
    bool failed = false;  // and was not only slow
};

struct Measurement {
    HostPort from;
    HostPort to;
    double rtt_us = 0;
    double gbps = 0;

    // `expected` is a clause without its unit, such as "the floor is 180".
    ThresholdMiss low_bandwidth(const std::string& expected) const;
    ThresholdMiss high_latency(const std::string& expected) const;
};

struct RailHistory {
    api::RailRecord record;
    std::optional<host::Counters> counters;  // at the last inspection
    bool has_left = false;                   // an inspection missed it
    double sum_rtt_us = 0;
    double sum_gbps = 0;
    uint64_t below_floor = 0;
    uint64_t miss_count = 0;
    std::map<HostPort, ThresholdMiss> misses;  // by the other end, for the first few
    // One slow probe is chance. These are runs of probes_to_confirm in a row: the last, and those
    // whose best figure was the worst.
    std::deque<Measurement> recent;
    std::deque<Measurement> slowest;
    std::deque<Measurement> narrowest;
};

class RailLog {
  public:
    explicit RailLog(api::Thresholds thresholds) : thresholds(thresholds) {}

    // Absent if the host could not read its counters.
    void add_inspection(HostId host, const std::optional<api::HostRecord>& inspection);
    void add_probe(HostPair pair, const ProbeSummary& outcome);
    void add_miss(const ThresholdMiss& miss);

    api::Thresholds thresholds;
    std::map<HostId, api::HostRecord> hosts;  // without their rails
    std::map<HostPort, RailHistory> rails;
    std::set<HostId> uninspected;      // at the first try or the last
    std::set<HostPort> full_counters;  // they could not rise
    std::set<HostPort> spare_ports;    // without a link, and with no sign of being meant for use
    std::optional<Error> failure;      // of the launcher, which ended the run

  private:
    double line_rate(const HostPort& end);
    std::optional<ThresholdMiss> missed_floor(const Measurement& measured);

    std::set<HostId> missed_at_first_;

    // The highest of each kind: a link that has trained slow must not lower its own floor.
    std::map<RailKind, double> line_rates_;
};

// The best figures of a run.
double best_rtt_us(const std::deque<Measurement>& run);
double best_gbps(const std::deque<Measurement>& run);

}  // namespace rdmactl::mesh
