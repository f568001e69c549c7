// RLIMIT_MEMLOCK: what each way of starting a process gets, and edits that take effect.
#pragma once

#include "api/memlock.hpp"
#include "health/gather.hpp"

namespace rdmactl::memlock {

// What a new login of `caller` gets. For root it is an ordinary user's instead, because root's
// CAP_IPC_LOCK makes its own limit prove nothing. This only reads files and NSS.
Result<api::LoginLimit> login_limit(const Root& root, uid_t caller);

// Whether the service's jobs get their limits from PAM, and not from its own process.
bool sets_limits_by_pam(const Root& root, const std::string& unit);

// Findings come errors first. The process is that of call.scope.pid.
Result<api::MemlockReply> check(const api::CheckMemlockRequest& request, const Call& call);

// The same limits, as a source of facts.
health::Source health_source(const api::CheckMemlockRequest& request, std::optional<int> pid = {});

Result<api::EditMemlockReply> set(const api::SetMemlockRequest& request, const Call& call);
Result<api::EditMemlockReply> reset(const api::ResetMemlockRequest& request, const Call& call);

// "unlimited", "8 MiB", or "unknown".
std::string format_limit(std::optional<int64_t> bytes);

}  // namespace rdmactl::memlock
