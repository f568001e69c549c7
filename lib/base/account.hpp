// Users and groups, from NSS, and running as one of them.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <optional>
#include <string>
#include <vector>

#include "base/error.hpp"

namespace rdmactl {

// The system user that root's probes run as.
inline constexpr const char* probe_user = "rdmactl";

struct Account {
    std::string name;
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;  // the primary one included
    RDMACTL_FIELDS(Account, name, uid, gid, groups)
};

// By name, or else by number.
Result<Account> find_account(const std::string& user);
// The number, where the user has no name.
std::string user_name(uid_t uid);
// Whose identity, limit and surroundings a process takes on. What is absent stays as it is.
struct RunAs {
    std::optional<Account> account;
    std::optional<rlimit> memlock;
    bool memlock_may_fall_short = false;  // without CAP_SYS_RESOURCE, the hard limit will do
    std::optional<pid_t> beside;          // a process whose cgroup and namespaces are joined
};

// Changes this process for good. Leaving root also drops every capability.
Result<> become(const RunAs& run_as);

}  // namespace rdmactl
