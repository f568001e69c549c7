// One turn of the monitor. It runs in a worker, and keeps all that it knows in a file.
#pragma once

#include "monitor/updates.hpp"
#include "varlink/call.hpp"

namespace rdmactl::monitor {

inline constexpr Duration tick_limit = 150s;

// Returns how long to wait for the next turn, or nothing while no key asks for one. Each change
// is announced after it has been saved, so never twice.
Result<std::optional<Duration>> tick(const Call& call,
                                     const std::function<void(const Change&)>& announce);

// Removes the history and METRICS_FILE: figures that nobody keeps fresh would pass for the truth.
Result<> forget(const Root& root);

// The time between turns: the interval, or the largest even part of it that is at most a minute,
// so that ports and METRICS_FILE stay fresh however rarely the peers are probed.
double tick_seconds(double interval_s);

// One list can serve a whole cluster, because each host leaves itself out.
Strings other_hosts(Strings hosts, std::string_view own_name);

}  // namespace rdmactl::monitor
