// Processes, as /proc shows them. `pid` is a number or "self".
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

// The daemon's sandbox has its own /proc and /sys, which are read-only and lack what the host
// mounts there later: the NFS server's files, and configfs.
inline Root as_init_sees(const Root& root) {
    return root.is_live() ? Root("/proc/1/root") : root;
}

Strings list_processes(const Root& root);

// One process for each distinct namespace of a kind, such as "mnt" or "net"; PID 1 comes first.
Strings one_per_namespace(const Root& root, std::string_view kind);

// The path in the unified hierarchy, or in the legacy one of the given controller.
std::string read_cgroup(const Root& root, std::string_view pid, std::string_view controller = {});

// The innermost service or scope, or empty.
std::string unit_of(const Root& root, std::string_view pid);

// The system service that the calling process is in. A login's scope and a user's services are
// none.
std::optional<std::string> own_service(const Root& root);

// The words after `key` at the start of a line, as in /proc/meminfo; at least two, maybe empty.
Strings proc_row(std::string_view text, std::string_view key);

struct Mount {
    std::string subtree;  // of the file system; "/" unless it is a bind mount
    std::string point;
    std::string type;
    std::string source;
    Strings options;  // of the file system
};

std::vector<Mount> read_mounts(const Root& root, std::string_view pid);

struct Holder {
    pid_t pid = 0;
    std::string user;
    std::string command;
    std::string unit;
    Strings devices;  // RDMA devices; empty if it holds only rdma_cm or RDMA netlink
    Strings nodes;    // uverbs0, issm1, rdma_cm, hfi1_0, netlink, ...
    // The unit of PID 1 that it is in. Decide on this one: a user or a container can give `unit`
    // any name.
    std::string system_unit;
};

// Every process that pins the stack, in whatever namespace. It takes root to see them all.
std::vector<Holder> find_holders(const Root& root);
bool is_holder(const Root& root, pid_t pid);

}  // namespace rdmactl::host
