// What rdmactl-probe does with a request.
#pragma once

#include "api/probe.hpp"

namespace rdmactl::probe {

// Probes the hosts side by side, each in a process of its own, and ends by the timeout.
Result<api::ProbeReply> run(const api::ProbeRequest& request);

// Code::usage, for a value that no device could take.
Result<> check_tuning(const api::Tuning& tuning, std::optional<int> port);
Result<> check_request(const api::ProbeRequest& request);

}  // namespace rdmactl::probe
