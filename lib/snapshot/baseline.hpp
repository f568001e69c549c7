// Keeps a host's lasting facts as the expected ones. lib/health judges the host by them.
#pragma once

#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::snapshot {

// What `status` reads.
health::Facts observe_with_login(const Call& call);
// All that a profile is made of. It opens no device and sends no traffic.
health::Facts observe_setup(const Call& call);
// Without them, every adapter would look lost.
Result<> require_devices(const health::Facts& facts);

Result<api::BaselineReply> get_baseline(const Empty& request, const Call& call);
Result<api::BaselineReply> save_baseline(const api::ChangeRequest& request, const Call& call);
Result<api::BaselineReply> forget_baseline(const api::ChangeRequest& request, const Call& call);

}  // namespace rdmactl::snapshot
