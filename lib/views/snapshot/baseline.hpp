// Keeps a host's lasting facts as the expected ones. lib/health judges the host by them.
#pragma once

#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::snapshot {

Findings unread_warnings(const std::vector<health::Unread>& unread);
Result<api::ProfileReply> describe_profile(const health::Facts& facts);

// It opens no device and sends no traffic.
Result<api::ProfileReply> get_profile(const Empty& request, const Call& call);

Result<api::BaselineReply> get_baseline(const Empty& request, const Call& call);
Result<api::BaselineReply> save_baseline(const api::SaveBaselineRequest& request, const Call& call);
Result<api::BaselineReply> forget_baseline(const api::ChangeRequest& request, const Call& call);

}  // namespace rdmactl::snapshot
