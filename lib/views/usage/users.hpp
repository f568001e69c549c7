// Who uses each adapter. A process is named only as far as /proc names it to the caller.
#pragma once

#include "base/files.hpp"
#include "host/nldev.hpp"

namespace rdmactl::usage {

// A process, a kernel module, or all the processes that the caller may not see.
struct AdapterUser {
    std::string device;
    std::optional<pid_t> pid;
    std::optional<uid_t> uid;
    std::optional<std::string> user;
    std::optional<std::string> command;  // or the module
    bool kernel = false;
    uint64_t qps = 0;
    uint64_t registered_bytes = 0;  // regions may overlap
    std::optional<std::string> unit;
    std::optional<std::string> job_id;
    std::optional<std::string> container;
    RDMACTL_FIELDS(AdapterUser, device, pid, uid, user, command, kernel, qps, registered_bytes,
                   unit, job_id, container)
};

using UserNames = std::map<uid_t, std::string>;  // a directory service is asked once for each

// Empty if the task has gone, or is hidden.
AdapterUser describe_process(const Root& root, pid_t task, UserNames& names);

// The biggest first.
std::vector<AdapterUser> name_users(const Root& root, const std::vector<host::Holding>& holdings,
                                    UserNames& names);

}  // namespace rdmactl::usage
