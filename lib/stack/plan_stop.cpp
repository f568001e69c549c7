#include <algorithm>

#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;
using api::Blocker;
using api::BlockerKind;
using api::Outcome;
using host::Role;

bool is_unlisted_driver(const HostState& host, const std::string& module) {
    return std::ranges::count(host.unlisted_drivers, module, &UnlistedDriver::name) > 0;
}

std::optional<Role> role_here(const HostState& host, const std::string& module) {
    if (contains(host.carriers, module)) return std::nullopt;
    if (const auto role = host::role_of(module)) return role;
    if (is_unlisted_driver(host, module)) return Role::driver;
    if (contains(host.extra, module)) return Role::extra;
    return std::nullopt;
}

std::string describe(const host::Holder& holder) {
    return strf("pid {} ({}, user {}{})", holder.pid, holder.command, holder.user,
                holder.unit.empty() ? "" : ", unit " + holder.unit);
}

Blocker process_blocker(const host::Holder& holder) {
    // Only a subnet manager opens an issm node.
    const bool is_sm =
        std::any_of(holder.nodes.begin(), holder.nodes.end(),
                    [](const std::string& node) { return node.starts_with("issm"); });
    const auto held = holder.devices.empty() ? join(holder.nodes) : join(holder.devices);
    const bool is_service = holder.unit == holder.system_unit && holder.unit.ends_with(".service");
    if (is_sm)
        return {.kind = BlockerKind::subnet_manager,
                .message = strf("{} is a subnet manager on {} that rdmactl did not start",
                                describe(holder), held),
                .remedy = is_service ? "systemctl stop " + shell_quote(holder.unit)
                                     : strf("kill {}", holder.pid),
                .forceable = true,
                .pid = holder.pid};
    return {.kind = BlockerKind::process,
            .message = strf("{} holds {}", describe(holder), held),
            .remedy = strf("End that job (kill {}), or run: rdmactl stop --force", holder.pid),
            // Ending init would end the host.
            .forceable = holder.pid != 1,
            .pid = holder.pid};
}

// Modules that are not ours but depend on ours, and references that nothing else explains.
void find_module_blockers(const HostState& host, api::Blockers& blockers) {
    const auto explained = [&blockers](const std::string& module) {
        return std::any_of(blockers.begin(), blockers.end(),
                           [&module](const Blocker& blocker) { return blocker.module == module; });
    };
    for (const auto& module : host.modules) {
        const auto role = role_here(host, module.name);
        if (!role || role == Role::extra) continue;
        for (const auto& holder : module.holders)
            if (!role_here(host, holder) && !explained(holder))
                blockers.push_back(
                    {.kind = BlockerKind::module,
                     .message =
                         contains(host.carriers, holder)
                             ? strf("{} carries Ethernet and depends on {}", holder, module.name)
                             : strf("the module {} depends on {}", holder, module.name),
                     .remedy = strf("Stop what uses it, then: modprobe -r {}", holder),
                     .module = holder});
    }
    const bool anybody = !host.holders.empty() || !blockers.empty();
    for (const auto& module : host.modules) {
        const auto role = role_here(host, module.name);
        // Open files and connections show as references to the lower modules.
        const bool own_users = role == Role::protocol || role == Role::extra;
        // An unlisted driver may have device nodes of its own, whose users we cannot name.
        const bool listed_driver = role == Role::driver && !is_unlisted_driver(host, module.name);
        if (!role || listed_driver || (anybody && !own_users)) continue;
        if (module.users() > 0 && !explained(module.name))
            blockers.push_back({.kind = BlockerKind::module,
                                .message = strf("{} has {} that no process or mount accounts for",
                                                module.name, count_of(module.users(), "reference")),
                                .remedy = "rdma resource show",
                                .module = module.name});
    }
}

api::Blockers find_blockers(const HostState& host) {
    auto blockers = host.kernel_users;
    for (const auto& holder : host.holders)
        if (!is_managed(host, holder)) blockers.push_back(process_blocker(holder));
    for (const auto& name : host.cm_directories) {
        const auto path = strf("{}/{}", host::cm_configfs, name);
        blockers.push_back({.kind = BlockerKind::configfs,
                            .message = strf("the directory {} pins rdma_cm", path),
                            .remedy = "rmdir " + shell_quote(path),
                            .forceable = true,
                            .module = "rdma_cm",
                            .subject = path});
    }
    find_module_blockers(host, blockers);
    const bool sm_named = std::any_of(blockers.begin(), blockers.end(), [](const Blocker& one) {
        return one.kind == BlockerKind::subnet_manager;
    });
    auto managers = host.sms.only;
    if (!sm_named) append(managers, host.sms.foreign);
    for (const auto& manager : managers)
        blockers.push_back({BlockerKind::subnet_manager, manager.message, manager.remedy, true});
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

api::Step removal(const SoftDevice& device) {
    return {Action::remove_device, device.name, Outcome::planned,
            "on " + device.netdev, device.type, device.netdev};
}

void plan_unloading(StackPlan& plan, const HostState& host) {
    // Devices go after the protocols that use them and before their drivers, built in or not.
    auto devices = soft_devices(host.devices);
    const auto remove_devices = [&] {
        for (const auto& device : std::exchange(devices, {})) plan.steps.push_back(removal(device));
    };
    const auto order = unload_order(host);
    for (const auto& name : order) {
        if (role_here(host, name) >= Role::driver) remove_devices();
        plan.steps.push_back({.action = Action::unload,
                              .subject = name,
                              .is_driver = role_here(host, name) == Role::driver});
    }
    remove_devices();
    for (const auto& name : host.extra)
        if (host::find_module(host.modules, name) != nullptr && !contains(order, name))
            plan.steps.push_back({Action::unload, name, Outcome::kept,
                                  contains(host.carriers, name) ? "it carries Ethernet"
                                                                : "another module needs it"});
}

}  // namespace

bool is_managed(const HostState& host, const host::Holder& holder) {
    // systemd listens on RDMA netlink for ibacm.socket.
    if (holder.pid == 1) return contains(host.running_units, "ibacm.socket");
    const auto& unit = holder.system_unit;
    return unit == daemon_unit || unit == responder_service ||
           unit.starts_with("rdmactl-opensm@") || contains(host.running_units, unit);
}

Strings unload_order(const HostState& host) {
    Strings order;
    while (true) {
        const host::LoadedModule* next = nullptr;
        for (const auto& module : host.modules) {
            const auto role = role_here(host, module.name);
            const bool is_free =
                std::all_of(module.holders.begin(), module.holders.end(),
                            [&order](const std::string& one) { return contains(order, one); });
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
    auto held = host::known_modules();
    for (const auto& name : unload_order(host))
        if (!contains(held, name)) held.push_back(name);
    plan.steps.push_back({Action::hold, host::hold_file,
                          host.held ? Outcome::unchanged : Outcome::planned, "", "",
                          deny_list("Written by rdmactl stop; rdmactl start removes it.", held)});
    for (const auto& manager : host.managers)
        plan.steps.push_back(
            {.action = Action::stop_sm, .subject = manager.port, .value = manager.guid});
    for (const auto& unit : host.running_units) plan.steps.push_back({Action::stop_unit, unit});
    for (const auto& holder : host.holders)
        if (!is_managed(host, holder) || holder.system_unit == daemon_unit)
            plan.steps.push_back({Action::end_process, std::to_string(holder.pid), Outcome::planned,
                                  holder.command});
    for (const auto& blocker : blockers) {
        if (blocker.kind == BlockerKind::ipoib_link)
            plan.steps.push_back({Action::link_down, blocker.subject});
        if (blocker.kind == BlockerKind::configfs)
            plan.steps.push_back({Action::remove_directory, blocker.subject});
    }
    plan_unloading(plan, host);
    return plan;
}

StackPlan plan_remove_soft(const HostState& host, const config::Config& config,
                           const std::string& netdev, bool only_iwarp) {
    StackPlan plan;
    api::Steps edits;
    Strings paused;
    for (const auto& kind : host::soft_kinds) {
        if (only_iwarp && kind.key != host::soft_iwarp.key) continue;
        if (auto netdevs = config.list(kind.key); std::erase(netdevs, netdev) > 0)
            edits.push_back({Action::configure, std::string(config::info(kind.key).name),
                             Outcome::planned, join(netdevs, " "), "", join(netdevs, " ")});
        const auto* const device = host::find_soft_device(host.devices, kind.module, netdev);
        if (device == nullptr) continue;
        plan.steps.push_back(removal({device->name, std::string(kind.type), netdev}));
        for (const auto& holder : host.holders) {
            if (!contains(holder.devices, device->name)) continue;
            if (!is_managed(host, holder)) {
                plan.blockers.push_back(process_blocker(holder));
                plan.blockers.back().remedy = strf("End that job: kill {}", holder.pid);
                plan.blockers.back().forceable = false;
            } else if (contains(host.running_units, holder.system_unit) &&
                       !contains(paused, holder.system_unit)) {
                paused.push_back(holder.system_unit);
            }
        }
        for (const auto& user : host.kernel_users)
            if (may_use(host, user, device->name)) plan.blockers.push_back(user);
    }
    if (!plan.blockers.empty()) return {.blockers = plan.blockers};
    for (const auto& unit : paused) {
        plan.steps.insert(plan.steps.begin(), {Action::stop_unit, unit});
        edits.push_back({Action::start_unit, unit});
    }
    append(plan.steps, std::move(edits));
    return plan;
}

}  // namespace rdmactl::stack
