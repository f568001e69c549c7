// The locked-memory limit that each way of starting a process gets, and edits to it.
// Sizes are bytes. -1 is no limit, and an absent size is one that cannot be known.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

struct LoginLimit {
    std::string user;  // empty for an ordinary user whom no line names
    std::optional<int64_t> soft_bytes;
    std::optional<int64_t> hard_bytes;
    std::string source;  // FILE:LINE that decides the soft limit, else where it is inherited from
    std::string hard_source;
    Strings overrides;  // the lines that also match, and lose
    RDMACTL_FIELDS(LoginLimit, user, soft_bytes, hard_bytes, source, hard_source, overrides)
};

// A PAM service through which users log in.
struct LoginService {
    std::string service;
    bool applies_limits = false;
    std::optional<int64_t> soft_bytes;
    std::optional<int64_t> hard_bytes;
    std::string source;
    RDMACTL_FIELDS(LoginService, service, applies_limits, soft_bytes, hard_bytes, source)
};

// Only a launcher and the named unit decide the verdict.
RDMACTL_ENUM(ServiceRole, default_, user_manager, launcher, named)

struct ServiceLimit {
    std::string unit;  // "default" for a service that sets no limit
    ServiceRole role = ServiceRole::default_;
    std::optional<int64_t> soft_bytes;  // what its next start gets
    std::optional<int64_t> hard_bytes;
    std::string source;
    Strings overrides;
    std::optional<int64_t> live_soft_bytes;  // what its main process has now
    std::optional<int64_t> live_hard_bytes;
    RDMACTL_FIELDS(ServiceLimit, unit, role, soft_bytes, hard_bytes, source, overrides,
                   live_soft_bytes, live_hard_bytes)
};

struct SlurmLimit {
    bool propagates = true;  // a job gets its submitter's soft limit, up to slurmd's hard one
    std::string source;
    bool uses_pam = false;  // UsePAM: limits.conf may then replace the limits of slurmd
    RDMACTL_FIELDS(SlurmLimit, propagates, source, uses_pam)
};

struct ProcessLimit {
    int pid = 0;
    std::string command;
    std::string user;
    std::string unit;
    int64_t soft_bytes = 0;
    int64_t hard_bytes = 0;
    int64_t pinned_bytes = 0;
    bool cap_ipc_lock = false;  // in the first user namespace, where it lifts the limit
    RDMACTL_FIELDS(ProcessLimit, pid, command, user, unit, soft_bytes, hard_bytes, pinned_bytes,
                   cap_ipc_lock)
};

// The outcome of a real ibv_reg_mr.
struct Registration {
    bool ok = false;
    int64_t bytes = 0;
    std::string user;
    std::string device;
    int64_t limit_bytes = 0;  // the soft limit under which it was tried
    RDMACTL_FIELDS(Registration, ok, bytes, user, device, limit_bytes)
};

struct CheckMemlockRequest {
    std::optional<std::string> user;  // else the caller, or for root an ordinary user
    std::optional<std::string> unit;
    std::optional<int64_t> need_bytes;  // else MEMLOCK_NEED, else unlimited
    std::optional<int64_t> register_bytes;
    RDMACTL_FIELDS(CheckMemlockRequest, user, unit, need_bytes, register_bytes)
};

struct MemlockLimits {
    int64_t need_bytes = unlimited;
    std::string pam;  // the pam_limits whose rules were followed
    LoginLimit login;
    std::vector<LoginService> login_services;
    std::vector<ServiceLimit> services;
    std::optional<SlurmLimit> slurm;
    std::optional<ProcessLimit> process;
};

struct MemlockReply : MemlockLimits {
    bool ok = true;
    std::optional<Registration> registration;
    Findings findings;
    RDMACTL_FIELDS(MemlockReply, ok, need_bytes, pam, login, login_services, services, slurm,
                   process, registration, findings)
};

// With none of these, `set` means every login and `reset` everything that was ever set.
struct MemlockTargets {
    Strings users;
    Strings groups;
    Strings units;
    bool services = false;
    RDMACTL_FIELDS(MemlockTargets, users, groups, units, services)

    bool empty() const { return users.empty() && groups.empty() && units.empty() && !services; }
};

struct SetMemlockRequest {
    std::optional<int64_t> bytes;  // required
    MemlockTargets targets;
    bool dry_run = false;
    RDMACTL_FIELDS(SetMemlockRequest, bytes, targets, dry_run)
};

struct ResetMemlockRequest {
    MemlockTargets targets;
    bool dry_run = false;
    RDMACTL_FIELDS(ResetMemlockRequest, targets, dry_run)
};

RDMACTL_ENUM(FileAction, create, change, remove)

struct FileChange {
    std::string path;
    FileAction action = FileAction::create;
    Strings diff;  // the lines of a unified diff
    RDMACTL_FIELDS(FileChange, path, action, diff)
};

struct EditMemlockReply {
    bool ok = true;
    bool dry_run = false;
    std::vector<FileChange> changes;
    Strings pending;  // what must happen before processes get the new limit
    Findings findings;
    bool changed = false;
    RDMACTL_FIELDS(EditMemlockReply, ok, changed, dry_run, changes, pending, findings)
};

inline constexpr Method<CheckMemlockRequest, MemlockReply> check_memlock{
    "CheckMemlock", Access::anyone, 60s,
    "The memlock limit of logins and services, and what decides each."};
inline constexpr Method<SetMemlockRequest, EditMemlockReply> set_memlock{
    "SetMemlock", Access::edit, 60s, "Writes a memlock limit to drop-ins. Restarts nothing."};
inline constexpr Method<ResetMemlockRequest, EditMemlockReply> reset_memlock{
    "ResetMemlock", Access::edit, 60s, "Removes what SetMemlock wrote."};

}  // namespace rdmactl::api
