// `status` and `wait`, as views of the facts. Nothing here loads a module or opens a device.
#pragma once

#include "api/status.hpp"
#include "health/gather.hpp"

namespace rdmactl::status {

api::StatusReply describe(const health::Facts& facts);
// It needs health::setup_sources() for all but the MTU.
void add_details(api::StatusReply& reply, const health::Facts& facts);
health::Source login_limit_source();
// What `status` reads, for a view that may not be running in the system's daemon.
health::Sources sources();

// The methods of api/status.hpp.
Result<api::StatusReply> status(const api::StatusRequest& request, const Call& call);
Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call);
Result<api::FactsReply> get_facts(const api::FactsRequest& request, const Call& call);

}  // namespace rdmactl::status
