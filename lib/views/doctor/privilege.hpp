// What another process may do. A service chooses the files of its mount namespace and the libraries
// that its environment names, so those must never run with more privilege than the service has.
#pragma once

#include "base/account.hpp"

namespace rdmactl::doctor {

struct Privilege {
    Account account;            // the real ids; it has no name
    uint64_t capabilities = 0;  // the effective set
    // Something holds the process back that no other process can take on: a system call filter, a
    // security module's profile, or a user, PID or IPC namespace.
    bool is_confined = true;

    // True for a service that starts its jobs as other users, as slurmd does.
    bool switches_users() const;
    // Whether the process could itself run a program as that account, free of any confinement.
    bool covers(const Account& other) const;
};

Result<Privilege> read_privilege(const Root& root, pid_t pid);

}  // namespace rdmactl::doctor
