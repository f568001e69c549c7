// `status` and `wait`, as views of the facts. Nothing here loads a module or opens a device.
#pragma once

#include "api/status.hpp"
#include "health/collect.hpp"

namespace rdmactl::status {

api::StatusReply describe(const health::Facts& facts, const Root& root = {});

// The methods of api/status.hpp.
Result<api::StatusReply> status(const Empty& request, const Call& call);
Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call);
Result<api::FactsReply> get_facts(const api::FactsRequest& request, const Call& call);

}  // namespace rdmactl::status
