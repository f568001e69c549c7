// What a plan is made of: one type for each thing that a change can do to the host.
#pragma once

#include <variant>

#include "health/setup/differences.hpp"
#include "host/marker.hpp"
#include "host/modules.hpp"
#include "sm/sm.hpp"
#include "stack/saved.hpp"

namespace rdmactl::stack {

inline constexpr const char* daemon_unit = "rdmactld.service";
inline constexpr const char* responder_socket = "rdmactl-responder.socket";
inline constexpr const char* responder_service = "rdmactl-responder.service";
inline constexpr const char* responder_groups_file =
    "/run/systemd/system/rdmactl-responder.service.d/groups.conf";

namespace action {

using api::Action;

// How a reply shows an action.
struct Label {
    Action action;
    std::string subject;
    std::string detail;
};

struct Load {
    std::string module;
    std::string reason;
    Label label() const { return {Action::load, module, reason}; }
};

struct Unload {
    std::string module;
    bool is_driver = false;  // unloading it takes devices away
    Label label() const { return {Action::unload, module}; }
};

struct AddDevice {
    SoftDevice device;
    Label label() const { return {Action::add_device, device.name, "on " + device.netdev}; }
};

struct RemoveDevice {
    SoftDevice device;
    Label label() const { return {Action::remove_device, device.name, "on " + device.netdev}; }
};

struct StartUnit {
    std::string unit;
    std::string reason;
    Label label() const { return {Action::start_unit, unit, reason}; }
};

struct StopUnit {
    std::string unit;
    Label label() const { return {Action::stop_unit, unit}; }
};

// On the ports that rdma.conf chooses.
struct StartSm {
    sm::Occasion occasion = sm::Occasion::stack;
    static Label label() { return {Action::start_sm, "opensm", "SM_START"}; }
};

struct SuspendSm {
    SavedManager manager;
    Label label() const { return {Action::stop_sm, manager.port}; }
};

struct ResumeSm {
    SavedManager manager;
    Label label() const { return {Action::start_sm, manager.port}; }
};

struct SetSmPriority {
    std::string port;
    int priority = 0;
    Label label() const { return {Action::set_priority, port, strf("priority {}", priority)}; }
};

struct EndProcess {
    pid_t pid = 0;
    std::string command;
    Label label() const { return {Action::end_process, std::to_string(pid), command}; }
};

struct SetLinkDown {
    std::string netdev;
    Label label() const { return {Action::link_down, netdev}; }
};

// Keeps the modules from loading by themselves while the stack is stopped.
struct HoldModules {
    Strings modules;
    static Label label() { return {Action::hold, host::hold_file}; }
};

struct ReleaseModules {
    static Label label() { return {Action::release, host::hold_file}; }
};

// The same for good, for the modules that rdma.conf turns off.
struct DenyModules {
    Strings modules;
    std::string file_content() const;
    Label label() const {
        return {Action::deny, host::refused_file, modules.empty() ? "nothing" : join(modules)};
    }
};

struct SetResponderPort {
    std::string port;
    Label label() const { return {Action::set_port, responder_socket, "TCP port " + port}; }
};

struct SetResponderGroups {
    Strings gids;
    std::string file_content() const;
    Label label() const {
        return {Action::set_groups, responder_service, gids.empty() ? "none" : join(gids)};
    }
};

struct ListenNfs {
    std::string port;
    Label label() const { return {Action::nfs_listen, port}; }
};

struct SetKey {
    config::Key key;
    std::string value;
    Label label() const { return {Action::configure, std::string(config::info(key).name), value}; }
};

struct SetEnabled {
    bool enabled = false;
    Label label() const { return {enabled ? Action::enable : Action::disable, host::stack_unit}; }
};

struct RemoveDirectory {
    std::string path;
    Label label() const { return {Action::remove_directory, path}; }
};

struct RestoreLink {
    host::IpoibInterface interface;
    Label label() const;
};

struct RestoreCmDefaults {
    host::CmDefaults defaults;
    Label label() const;
};

struct RestoreNames {
    DeviceNames names;
    Label label() const {
        return {Action::restore_names, count_of(names.size(), "device"), "by PCI address"};
    }
};

struct AddSmiDevice {
    SmiDevice device;
    Label label() const { return {Action::add_device, device.name, "SMI of " + device.parent}; }
};

struct RestoreClass {
    ForcedClass forced;
    Label label() const {
        return {Action::restore_class, strf("{}/{}", forced.device, forced.port),
                strf("traffic class {}", forced.value)};
    }
};

struct ChangeSetting {
    health::SettingChange change;
    Label label() const;
};

using Any =
    std::variant<Load, Unload, AddDevice, RemoveDevice, StartUnit, StopUnit, StartSm, SuspendSm,
                 ResumeSm, SetSmPriority, EndProcess, SetLinkDown, HoldModules, ReleaseModules,
                 DenyModules, SetResponderPort, SetResponderGroups, ListenNfs, SetKey, SetEnabled,
                 RemoveDirectory, RestoreLink, RestoreCmDefaults, RestoreNames, AddSmiDevice,
                 RestoreClass, ChangeSetting>;

}  // namespace action

using api::Outcome;

struct Step {
    action::Any action;
    Outcome outcome = Outcome::planned;
    std::string cause;      // of the outcome; a reply shows it in place of the label's detail
    bool optional = false;  // its failure is only a warning

    template <class Action>
    bool is() const {
        return std::holds_alternative<Action>(action);
    }
    // Null if the action is of another type.
    template <class Action>
    const Action* as() const {
        return std::get_if<Action>(&action);
    }
    api::Step for_reply() const;
};
using Steps = std::vector<Step>;

api::Steps for_reply(const Steps& steps);

// A file for modprobe.d. It is empty if there are no modules.
std::string deny_list(std::string_view heading, const Strings& modules);

// A user of the stack that keeps it from being stopped.
struct Blocker : api::Blocker {
    std::string module;                    // that it keeps busy, if it is in the kernel
    std::optional<action::Any> if_forced;  // what removes it, if it is in the kernel
};
using Blockers = std::vector<Blocker>;

}  // namespace rdmactl::stack
