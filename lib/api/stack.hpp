// Starting and stopping the stack.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(Action, load, unload, add_device, remove_device, start_unit, stop_unit, start_sm,
             stop_sm, end_process, link_down, hold, release, deny, set_port, nfs_listen, configure,
             enable, disable, remove_directory, restore_link, restore_defaults, set_priority,
             set_groups, restore_names, restore_class, set_class, set_qos, set_mtu, set_routing)

// `waiting` is for a device whose interface does not exist yet, and `kept` for what is left alone.
RDMACTL_ENUM(Outcome, planned, done, unchanged, built_in, denied, missing, waiting, kept, failed,
             undone, skipped)

struct Step {
    Action action = Action::load;
    std::string subject;  // a module, device, unit, port, pid, interface, file or key
    Outcome outcome = Outcome::planned;
    std::string detail;
    RDMACTL_FIELDS(Step, action, subject, outcome, detail)
};
using Steps = std::vector<Step>;

RDMACTL_ENUM(BlockerKind, process, nfs_mount, nfs_listener, nvme_host, nvme_target, srp_session,
             srp_target, iser_session, iser_target, ipoib_link, module, subnet_manager, configfs)

struct Blocker {
    BlockerKind kind = BlockerKind::process;
    std::string message;
    Remedy remedy;
    bool forceable = false;
    std::optional<int> pid;
    RDMACTL_FIELDS(Blocker, kind, message, remedy, forceable, pid)
};
using Blockers = std::vector<Blocker>;

struct ChangeRequest {
    bool dry_run = false;
    RDMACTL_FIELDS(ChangeRequest, dry_run)
};

struct StopRequest {
    bool dry_run = false;
    bool force = false;
    RDMACTL_FIELDS(StopRequest, dry_run, force)
};

struct SoftRequest {
    std::string netdev;
    bool iwarp = false;
    bool dry_run = false;
    RDMACTL_FIELDS(SoftRequest, netdev, iwarp, dry_run)
};

// A change that is refused, or that fails half way, still answers with its steps and blockers.
struct ChangeReply {
    bool ok = true;
    bool dry_run = false;
    Steps steps;
    Blockers blockers;
    Findings findings;
    std::optional<Error> error;
    bool changed = false;  // in a dry run: would change
    RDMACTL_FIELDS(ChangeReply, ok, changed, dry_run, steps, blockers, findings, error)
};

inline constexpr Method<ChangeRequest, ChangeReply> start{
    "Start", Access::change, 120s, "Brings the stack to what rdma.conf says. Unloads nothing."};
inline constexpr Method<StopRequest, ChangeReply> stop{
    "Stop", Access::change, 120s, "Unloads the stack and holds it down, unless it is in use."};
inline constexpr Method<StopRequest, ChangeReply> restart{
    "Restart", Access::change, 240s, "Stops the stack, and starts it with all that it had."};
inline constexpr Method<ChangeRequest, ChangeReply> reload{"Reload", Access::change, 120s,
                                                           "Applies rdma.conf to a started stack."};
inline constexpr Method<ChangeRequest, ChangeReply> enable{"Enable", Access::edit, 60s,
                                                           "Starts the stack at every boot."};
inline constexpr Method<ChangeRequest, ChangeReply> disable{"Disable", Access::edit, 60s,
                                                            "No longer starts the stack at boot."};
inline constexpr Method<SoftRequest, ChangeReply> add_soft{
    "AddSoft", Access::change, 60s, "Adds a software device, now and in rdma.conf."};
inline constexpr Method<SoftRequest, ChangeReply> remove_soft{
    "RemoveSoft", Access::change, 60s, "Removes a software device, now and from rdma.conf."};

inline constexpr Method<Empty, ChangeReply> listen_nfs{
    "ListenNfs", Access::change, 20s, "Gives a freshly started NFS server its RDMA port."};

}  // namespace rdmactl::api
