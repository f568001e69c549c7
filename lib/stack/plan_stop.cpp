#include <algorithm>

#include "base/account.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using api::BlockerKind;
using host::Role;

bool is_unlisted_driver(const HostState& host, const std::string& module) {
    return std::ranges::count(host.unlisted_drivers, module, &UnlistedDriver::name) > 0;
}

std::optional<Role> role_here(const HostState& host, const std::string& module) {
    if (contains(host.ethernet_modules, module)) return std::nullopt;
    if (const auto role = host::role_of(module)) return role;
    if (is_unlisted_driver(host, module)) return Role::driver;
    if (contains(host.extra, module)) return Role::extra;
    return std::nullopt;
}

std::string describe(const host::Holder& holder) {
    return strf("pid {} ({}, user {}{})", holder.pid, holder.command, holder.user,
                holder.unit.empty() ? "" : ", unit " + holder.unit);
}

// Whether the process goes away when `stop` pauses its unit, or rdmactl itself started it.
bool is_managed(const HostState& host, const host::Holder& holder) {
    // systemd listens on RDMA netlink for ibacm.socket.
    if (holder.pid == 1) return contains(host.running_units, "ibacm.socket");
    const auto& unit = holder.system_unit;
    return unit == daemon_unit || unit == responder_service ||
           unit.starts_with("rdmactl-opensm@") || contains(host.running_units, unit);
}

api::Blocker process_blocker(const host::Holder& holder) {
    // Only a subnet manager opens an issm node.
    const bool is_sm = std::ranges::any_of(
        holder.nodes, [](const std::string& node) { return node.starts_with("issm"); });
    const auto held = holder.devices.empty() ? join(holder.nodes) : join(holder.devices);
    const bool is_service = holder.unit == holder.system_unit && holder.unit.ends_with(".service");
    if (is_sm)
        return {.kind = BlockerKind::subnet_manager,
                .message = strf("{} is a subnet manager on {} that rdmactl did not start",
                                describe(holder), held),
                .remedy = fix_until_reboot(is_service ? "systemctl stop " + shell_quote(holder.unit)
                                                      : strf("kill {}", holder.pid),
                                           Jobs::disturbed),
                .forceable = true,
                .pid = holder.pid};
    return {.kind = BlockerKind::process,
            .message = strf("{} holds {}", describe(holder), held),
            .remedy = strf("End that job (kill {}), or run: rdmactl stop --force", holder.pid),
            // Ending init would end the host.
            .forceable = holder.pid != 1,
            .pid = holder.pid};
}

// For a command that has no --force.
api::Blocker job_blocker(const host::Holder& holder) {
    auto blocker = process_blocker(holder);
    blocker.remedy = strf("End that job: kill {}", holder.pid);
    blocker.forceable = false;
    return blocker;
}

// Modules that are not ours but depend on ours, and references that nothing else explains.
void find_module_blockers(const HostState& host, Blockers& blockers) {
    const auto add = [&blockers](const std::string& module, std::string message, Remedy remedy) {
        if (std::ranges::count(blockers, module, &Blocker::module) == 0)
            blockers.push_back(
                {{BlockerKind::module, std::move(message), std::move(remedy)}, module});
    };
    for (const auto& module : host.modules) {
        const auto role = role_here(host, module.name);
        if (!role || role == Role::extra) continue;
        for (const auto& holder : module.holders)
            if (!role_here(host, holder))
                add(holder,
                    contains(host.ethernet_modules, holder)
                        ? strf("{} carries Ethernet and depends on {}", holder, module.name)
                        : strf("the module {} depends on {}", holder, module.name),
                    strf("Stop what uses it, then: modprobe -r {}", shell_quote(holder)));
    }
    const bool has_known_users = !host.holders.empty() || !blockers.empty();
    for (const auto& module : host.modules) {
        const auto role = role_here(host, module.name);
        // Open files and connections show as references to the lower modules.
        const bool own_users = role == Role::protocol || role == Role::extra;
        // An unlisted driver may have device nodes of its own, whose users we cannot name.
        const bool listed_driver = role == Role::driver && !is_unlisted_driver(host, module.name);
        if (!role || listed_driver || (has_known_users && !own_users)) continue;
        if (module.users() > 0)
            add(module.name,
                strf("{} has {} that no process or mount accounts for", module.name,
                     count_of(module.users(), "reference")),
                "rdma resource show");
    }
}

Blockers find_blockers(const HostState& host) {
    auto blockers = host.kernel_users;
    for (const auto& holder : host.holders)
        if (!is_managed(host, holder)) blockers.push_back({process_blocker(holder)});
    for (const auto& name : host.cm_directories) {
        const auto path = strf("{}/{}", host::cm_configfs, name);
        blockers.push_back({{.kind = BlockerKind::configfs,
                             .message = strf("the directory {} pins rdma_cm", path),
                             .remedy = fix_until_reboot("rmdir " + shell_quote(path)),
                             .forceable = true},
                            "rdma_cm",
                            action::RemoveDirectory{path}});
    }
    find_module_blockers(host, blockers);
    auto managers = host.sms.irreplaceable;
    if (std::ranges::count(blockers, BlockerKind::subnet_manager, &Blocker::kind) == 0)
        append(managers, host.sms.foreign);
    for (const auto& manager : managers)
        blockers.push_back({{.kind = BlockerKind::subnet_manager,
                             .message = manager.message,
                             .remedy = manager.remedy,
                             .forceable = true}});
    return blockers;
}

// Storage with no connection at the moment may be about to reconnect through any device.
bool may_use(const HostState& host, const Blocker& user, const std::string& device) {
    bool elsewhere = false;
    for (const auto& endpoint : host.endpoints) {
        if (endpoint.module != user.module) continue;
        if (endpoint.device == device) return true;
        elsewhere = true;
    }
    return !elsewhere && user.module != "ib_ipoib";
}

void plan_unloading(StackPlan& plan, const HostState& host) {
    // Devices go after the protocols that use them and before their drivers, built in or not.
    auto devices = soft_devices(host.devices);
    const auto remove_devices = [&] {
        for (const auto& device : std::exchange(devices, {}))
            plan.steps.push_back({action::RemoveDevice{device}});
    };
    const auto order = unload_order(host);
    for (const auto& name : order) {
        if (role_here(host, name) >= Role::driver) remove_devices();
        plan.steps.push_back(
            {action::Unload{.module = name, .is_driver = role_here(host, name) == Role::driver}});
    }
    remove_devices();
    for (const auto& name : host.extra)
        if (host::find_module(host.modules, name) != nullptr && !contains(order, name))
            plan.steps.push_back({action::Unload{name}, Outcome::kept,
                                  contains(host.ethernet_modules, name)
                                      ? "it carries Ethernet"
                                      : "another module needs it"});
}

}  // namespace

Strings unload_order(const HostState& host) {
    Strings order;
    while (true) {
        const host::LoadedModule* next = nullptr;
        for (const auto& module : host.modules) {
            const auto role = role_here(host, module.name);
            const bool is_free = std::ranges::all_of(
                module.holders, [&order](const std::string& one) { return contains(order, one); });
            if (role && is_free && !contains(order, module.name) &&
                (next == nullptr || role < role_here(host, next->name)))
                next = &module;
        }
        if (next == nullptr) return order;
        order.push_back(next->name);
    }
}

StackPlan plan_stop(const HostState& host, bool force) {
    const auto blockers = find_blockers(host);
    StackPlan plan{.blockers = blockers};
    if (force) std::erase_if(plan.blockers, [](const Blocker& one) { return one.forceable; });
    if (!plan.blockers.empty()) return plan;

    plan.findings = host.saved_unread;
    if (!host.bounced_netdevs.empty())
        plan.findings.push_back(warning_finding(
            Code::port_down,
            strf("on this kernel, unloading bnxt_re and loading it each take {} down for a moment",
                 join(host.bounced_netdevs)),
            "Any connection through them pauses, including the one that you may be using."));
    auto held = host::known_modules();
    add_all_new(held, unload_order(host));
    plan.steps.push_back(
        {action::HoldModules{held}, host.held ? Outcome::unchanged : Outcome::planned});
    for (const auto& manager : host.managers) plan.steps.push_back({action::SuspendSm{manager}});
    for (const auto& unit : host.running_units) plan.steps.push_back({action::StopUnit{unit}});
    for (const auto& holder : host.holders)
        if (!is_managed(host, holder) || holder.system_unit == daemon_unit)
            plan.steps.push_back({action::EndProcess{holder.pid, holder.command}});
    for (const auto& blocker : blockers)
        if (blocker.if_forced) plan.steps.push_back({*blocker.if_forced});
    plan_unloading(plan, host);
    return plan;
}

Blockers users_of_link(const HostState& host, const LinkDevices& devices) {
    const auto is_on_link = [&devices](const std::string& name) {
        return contains(devices.names, name);
    };
    Blockers users;
    // A health check may be probing at any time, and knows of our bounces.
    for (const auto& holder : host.holders)
        if (!is_managed(host, holder) && holder.user != probe_user &&
            std::ranges::any_of(holder.devices, is_on_link))
            users.push_back({job_blocker(holder)});
    // A listener with no connection outlives a bounce.
    for (const auto& user : host.kernel_users)
        if (std::ranges::any_of(host.endpoints, [&](const host::KernelEndpoint& endpoint) {
                return endpoint.module == user.module && !endpoint.listening &&
                       is_on_link(endpoint.device);
            }))
            users.push_back(user);
    for (const auto& address : devices.lent_functions)
        users.push_back(
            {{.message =
                  strf("the virtual function {} serves a virtual machine or a container", address),
              .remedy = "Stop that, or reboot the host."}});
    return users;
}

StackPlan plan_remove_soft(const HostState& host, const config::Config& config,
                           const std::string& netdev, bool only_iwarp) {
    StackPlan plan;
    Steps edits;
    Strings paused;
    for (const auto& kind : host::soft_kinds) {
        if (only_iwarp && kind.key != host::soft_iwarp.key) continue;
        if (auto netdevs = config.list(kind.key); std::erase(netdevs, netdev) > 0)
            edits.push_back({action::SetKey{kind.key, join(netdevs, " ")}});
        const auto* const device = host::find_soft_device(host.devices, kind.module, netdev);
        if (device == nullptr) continue;
        plan.steps.push_back(
            {action::RemoveDevice{{device->name, std::string(kind.type), netdev}}});
        for (const auto& holder : host.holders) {
            if (!contains(holder.devices, device->name)) continue;
            if (!is_managed(host, holder)) {
                plan.blockers.push_back({job_blocker(holder)});
            } else if (contains(host.running_units, holder.system_unit)) {
                add_new(paused, holder.system_unit);
            }
        }
        for (const auto& user : host.kernel_users)
            if (may_use(host, user, device->name)) plan.blockers.push_back(user);
    }
    if (!plan.blockers.empty()) return {.blockers = plan.blockers};
    for (const auto& unit : paused) {
        plan.steps.insert(plan.steps.begin(), Step{action::StopUnit{unit}});
        edits.push_back({action::StartUnit{unit}});
    }
    append(plan.steps, std::move(edits));
    return plan;
}

}  // namespace rdmactl::stack
