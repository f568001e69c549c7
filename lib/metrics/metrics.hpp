// This host's health in the Prometheus text format.
#pragma once

#include "health/collect.hpp"

namespace rdmactl::metrics {

std::string metrics_text(const health::Facts& facts);
// Never probes: the results of probes are the monitor's latest.
std::string take(const Call& call);

// Replaces the file in one step, so that a collector never sees a part of it. Neither
// this nor withdraw() touches a file that holds anything but our metrics.
Result<> publish(const Root& root, const std::string& path, std::string_view text);
void withdraw(const Root& root, const std::string& path);

}  // namespace rdmactl::metrics
