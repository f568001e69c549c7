// The InfiniBand subnet manager.
#pragma once

#include "api/method.hpp"
#include "api/stack.hpp"
#include "config/partitions.hpp"
#include "mad/manager.hpp"

namespace rdmactl::api {

using mad::Manager;
using mad::SmState;

// A port of this host, and the subnet behind it.
struct SmPort {
    std::string guid;
    std::string name;                        // DEV/N
    SmState state = SmState::stopped;        // of our opensm on this port; never `inactive`
    std::optional<std::string> master_guid;  // absent when no master answers
    std::vector<Manager> managers;           // the master first, then in order of succession
    std::optional<Error> error;              // why ours failed, or why the fabric cannot be asked
    RDMACTL_FIELDS(SmPort, guid, name, state, master_guid, managers, error)

    bool running() const { return state != SmState::stopped && state != SmState::failed; }
    bool was_asked() const { return !error || state == SmState::failed; }

    // One line, such as "standby on mlx5_0/1; the master is 0x0002c90300001234 (head1)".
    std::string summary(std::string_view ports) const {
        auto line = strf("{} on {}", name_of(state), ports);
        if (state == SmState::master) return line;
        if (master_guid && !managers.empty())
            return strf("{}; the master is {} ({})", line, *master_guid, managers[0].node);
        return line + (was_asked() ? "; no master" : "; master unknown");
    }
};

// One line for each set of ports with the same state and the same master.
inline Strings summaries(const std::vector<SmPort>& ports) {
    const auto state_and_master = [](const SmPort& port) {
        const bool shows_master = port.state != SmState::master;
        return std::tuple(port.state, shows_master ? port.master_guid : std::nullopt,
                          shows_master && !port.master_guid && port.was_asked());
    };
    Strings lines;
    for (const auto& alike : grouped(ports, state_and_master))
        lines.push_back(
            alike[0].summary(alike.size() == 1 ? alike[0].name : count_of(alike.size(), "port")));
    return lines;
}

// Of all our instances together.
RDMACTL_ENUM(SmCondition, failed, stopped, running)

struct SmReply {
    std::vector<SmPort> ports;
    bool enabled = false;  // SM_START
    Strings actions;       // what a change did, a line each
    Findings findings;
    bool changed = false;
    bool dry_run = false;
    // Only GetSm sets these two.
    std::optional<SmCondition> condition;
    Strings unmanaged_ports;  // with a link, and with no manager behind them
    RDMACTL_FIELDS(SmReply, changed, dry_run, ports, enabled, actions, findings, condition,
                   unmanaged_ports)
};

// Ports are GUIDs or DEV/N. With none, each method picks those that its summary names.
struct SmRequest {
    Strings ports;
    RDMACTL_FIELDS(SmRequest, ports)
};

struct SmChangeRequest {
    Strings ports;
    bool dry_run = false;
    RDMACTL_FIELDS(SmChangeRequest, ports, dry_run)
};

struct SmStopRequest {
    Strings ports;
    bool force = false;  // hand over to a standby that is known to have other partitions
    bool dry_run = false;
    RDMACTL_FIELDS(SmStopRequest, ports, force, dry_run)
};

struct SmStartRequest {
    Strings ports;
    std::optional<int> priority;
    bool force = false;  // take mastership on a tie of priorities, or with other partitions
    bool dry_run = false;
    RDMACTL_FIELDS(SmStartRequest, ports, priority, force, dry_run)
};

struct SmEnableRequest {
    Strings ports;
    std::optional<int> priority;
    bool dry_run = false;
    RDMACTL_FIELDS(SmEnableRequest, ports, priority, dry_run)
};

struct SmLogsRequest {
    Strings ports;
    uint32_t lines = 50;
    RDMACTL_FIELDS(SmLogsRequest, ports, lines)
};

struct SmLog {
    std::string guid;
    std::string file;
    Strings lines;
    RDMACTL_FIELDS(SmLog, guid, file, lines)
};

struct SmLogsReply {
    std::vector<SmLog> logs;
    RDMACTL_FIELDS(SmLogsReply, logs)
};

// An adapter's port. A membership is absent if the port is none.
struct PartitionMember {
    std::string guid;  // of the port
    std::string name;
    std::optional<config::Membership> configured;
    std::optional<config::Membership> actual;
    RDMACTL_FIELDS(PartitionMember, guid, name, configured, actual)
};

struct Partition {
    std::string port;                 // the local DEV/N whose subnet it is in
    std::optional<std::string> name;  // absent if this host's partitions.conf does not define it
    std::string pkey;
    std::vector<PartitionMember> members;
    RDMACTL_FIELDS(Partition, port, name, pkey, members)
};

struct PartitionsReply {
    bool ok = true;
    std::vector<Partition> partitions;
    Findings findings;
    RDMACTL_FIELDS(PartitionsReply, ok, partitions, findings)
};

inline constexpr Method<SmRequest, PartitionsReply> get_partitions{
    "GetPartitions", Access::root, 120s, "Each partition, as configured and as the ports have it."};
inline constexpr Method<SmRequest, SmReply> get_sm{
    "GetSm", Access::anyone, 60s, "Every subnet manager behind each InfiniBand port."};
inline constexpr Method<SmLogsRequest, SmLogsReply> get_sm_logs{
    "GetSmLogs", Access::root, 10s, "The end of each instance's log, which may hold keys."};
inline constexpr Method<SmStartRequest, SmReply> start_sm{
    "StartSm", Access::change, 120s, "Starts opensm on SM_PORTS, or the first port with a link."};
inline constexpr Method<SmStopRequest, SmReply> stop_sm{
    "StopSm", Access::change, 120s, "Stops every instance. A master hands over to a standby."};
inline constexpr Method<SmStartRequest, SmReply> restart_sm{
    "RestartSm", Access::change, 140s, "Restarts every instance. A master hands over meanwhile."};
inline constexpr Method<SmChangeRequest, SmReply> sweep_sm{
    "SweepSm", Access::change, 120s, "Has every master reread its files and sweep the subnet."};
inline constexpr Method<SmEnableRequest, SmReply> enable_sm{
    "EnableSm", Access::edit, 60s, "Sets SM_START, and has the stack start at boot."};
inline constexpr Method<ChangeRequest, SmReply> disable_sm{"DisableSm", Access::edit, 20s,
                                                           "Clears SM_START."};

}  // namespace rdmactl::api
