// Users and groups, from NSS.
#pragma once

#include <sys/types.h>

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
};

// By name, or else by number.
Result<Account> find_account(const std::string& user);
// The number, where the user has no name.
std::string user_name(uid_t uid);
// Takes on the account's identity for good, which also drops every capability.
Result<> become(const Account& account);

}  // namespace rdmactl
