// Users and groups, and running as one of them. NSS has no deadline of its own, so a child asks it.
// When it does not answer, /etc/passwd and /etc/group are used instead.
#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include "base/files.hpp"

namespace rdmactl {

// The system user that root's probes run as.
inline constexpr const char* probe_user = "rdmactl";

struct Account {
    std::string name;
    uid_t uid = 0;
    gid_t gid = 0;
    std::vector<gid_t> groups;  // the primary one included
    std::string home;
    RDMACTL_FIELDS(Account, name, uid, gid, groups, home)
};

struct Group {
    std::string name;
    gid_t gid = 0;
    Strings members;  // filled in only from a file
    RDMACTL_FIELDS(Group, name, gid, members)
};

std::vector<Account> local_accounts(const Root& root);  // each in its primary group alone
std::vector<Group> local_groups(const Root& root);

// /etc/passwd and /etc/group, read once. A name comes before a number, as in chown(1).
struct AccountFiles {
    explicit AccountFiles(const Root& root)
        : accounts(local_accounts(root)), groups(local_groups(root)) {}

    // With its supplementary groups.
    std::optional<Account> find_account(const std::string& user) const;
    // Those of the names or numbers that are groups, by what was asked.
    std::map<std::string, Group> find_groups(const Strings& names) const;

    std::vector<Account> accounts;
    std::vector<Group> groups;
};

// By name, or else by number. Code::timeout if only a silent directory service could know.
Result<Account> find_account(const std::string& user);
// From the files alone, for a system user.
Result<Account> find_local_account(const std::string& user);
// From the files, and then from the directory service.
std::map<std::string, Group> find_groups(const Strings& groups);
// The number, where the user has no name.
std::string user_name(uid_t uid);

// Root in a user namespace, as in a rootless container, is an ordinary user of the host.
bool is_host_root();

// Whose identity and limit a process takes on. What is absent stays as it is.
struct RunAs {
    std::optional<Account> account;
    std::optional<rlimit> memlock;
    bool memlock_may_fall_short = false;  // without CAP_SYS_RESOURCE, the hard limit will do
};

// Changes this process for good. Leaving root also drops every capability.
Result<> become(const RunAs& run_as);

}  // namespace rdmactl
