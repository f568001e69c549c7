// This host's health in the Prometheus text format.
#pragma once

#include "health/gather.hpp"

namespace rdmactl::metrics {

// A series that would show a value of rdma.conf is left out, unless `visible` has that value too.
std::string metrics_text(const health::Facts& facts, const config::Config& visible);

enum class Readers { caller, anyone };
// Never probes: the results of probes are the monitor's latest.
std::string take(const Call& call, Readers readers);

// Replaces the file in one step, so that a collector never sees a part of it. Neither
// this nor withdraw() touches a file that holds anything but our metrics.
Result<> publish(const Root& root, const std::string& path, std::string_view text);
void withdraw(const Root& root, const std::string& path);

}  // namespace rdmactl::metrics
