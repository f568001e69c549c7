// This host's health in the Prometheus text format.
#pragma once

#include "api/memlock.hpp"
#include "api/status.hpp"
#include "health/history.hpp"
#include "varlink/call.hpp"

namespace rdmactl::metrics {
using namespace monitor;

struct Readings {
    int64_t unix_s = 0;
    api::StatusReply stack;
    std::vector<PortSample> ports;
    std::optional<api::MemlockReply> memlock;
    std::optional<double> expected_gbps;
    std::optional<History> history;
};

// Never probes: the results of probes are the monitor's latest.
Result<Readings> take_readings(const Call& call);

std::string metrics_text(const Readings& readings);

// Replaces the file in one step, so that a collector never sees a part of it.
Result<> publish(const Root& root, const std::string& path, std::string_view text);

}  // namespace rdmactl::metrics
