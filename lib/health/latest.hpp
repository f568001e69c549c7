// What the monitor last saw, for `status` and `doctor`.
#pragma once

#include "api/monitor.hpp"
#include "base/files.hpp"

namespace rdmactl::monitor {

// Nothing when the monitor is off or the stack is stopped. Reads one file, and never probes.
std::optional<api::Health> latest_health(const Root& root);

// "3 of 4 peers healthy, checked 12 s ago".
std::string health_summary(const api::Health& health);

}  // namespace rdmactl::monitor
