// What /proc says about a process's limit.
#pragma once

#include <sys/types.h>

#include "memlock/limit.hpp"

namespace rdmactl::memlock {

struct Process {
    pid_t pid = 0;
    uid_t uid = 0;
    std::string command;
    std::string unit;
    Limit limit;
    Bytes pinned = 0;
    uint64_t open_files = infinite;  // its soft limit
    // The effective ones, and only in the first user namespace: no other counts for a limit.
    uint64_t capabilities = 0;

    bool has(int capability) const { return (capabilities >> capability & 1) != 0; }
};

Result<Process> read_process(const Root& root, pid_t pid);
// Unknown in an image, and where /proc hides it.
Limit pid1_limit(const Root& root);
// The one that listens for logins.
std::optional<Process> find_sshd(const Root& root);
// Root's processes by command name, the oldest of each, leaving out those in containers.
std::map<std::string, pid_t> find_daemons(const Root& root, const Strings& commands);

}  // namespace rdmactl::memlock
