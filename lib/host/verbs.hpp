// Real verbs calls. The program rdmactl-verbs makes them, so that no caller loads libibverbs.
#pragma once

#include "base/account.hpp"
#include "base/deadline.hpp"
#include "base/text.hpp"

namespace rdmactl::host {

// What rdmactl-verbs answers.
struct VerbsReply {
    Strings devices;          // all that libibverbs offers
    std::string failed_call;  // empty on success
    int error_number = 0;
    std::string library;  // the path of the libibverbs that was loaded
    RDMACTL_FIELDS(VerbsReply, devices, failed_call, error_number, library)
};

// What decides, within an environment, which libibverbs a program gets.
inline constexpr const char* loader_variables[] = {"LD_LIBRARY_PATH", "LD_PRELOAD"};

struct VerbsTrial {
    std::string device;  // it must be in sysfs, or libibverbs would load ib_core
    RunAs run_as;
};

Result<VerbsReply> list_verbs_devices(Deadline deadline);
// These fail with the code of the cause where it is clear, and with the errno in Error::number.
Result<> try_device(const VerbsTrial& trial, Deadline deadline);
Result<> try_registration(const VerbsTrial& trial, uint64_t bytes, Deadline deadline);
// `type` is "raw" or "ud".
Result<> try_queue_pair(const VerbsTrial& trial, const std::string& type, Deadline deadline);

// The user as which a caller's trial must run, if not as the caller.
Result<std::optional<Account>> trial_user(const Account& user, uid_t caller);

}  // namespace rdmactl::host
