// Real verbs calls, made by the program rdmactl-verbs.
#pragma once

#include "base/account.hpp"
#include "base/deadline.hpp"
#include "memlock/limit.hpp"

namespace rdmactl::memlock {

struct Trial {
    std::string device;            // it must be in sysfs, or libibverbs would load ib_core
    std::optional<Account> user;   // only root can name one
    std::optional<Bytes> memlock;  // the limit to run under
};

// These fail with the code of the cause where it is clear, and with the errno in Error::number.
Result<> try_device(const Trial& trial, Deadline deadline);
Result<> try_registration(const Trial& trial, Bytes bytes, Deadline deadline);
// `type` is "raw" or "ud".
Result<> try_queue_pair(const Trial& trial, const std::string& type, Deadline deadline);

// The user as which a caller's trial must run, if not as the caller.
Result<std::optional<Account>> trial_user(const Account& user, uid_t caller);

}  // namespace rdmactl::memlock
