#include <algorithm>

#include "stack/ipoib_settings.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;
using api::Outcome;
using config::Key;
using host::Need;

bool can_have(const HostState& host, std::string_view module) {
    return std::none_of(host.wanted.begin(), host.wanted.end(), [module](const Wanted& wanted) {
        return wanted.module.name == module && wanted.obstacle;
    });
}

void plan_module(StackPlan& plan, const Wanted& wanted) {
    const auto& [name, need, reason, adapter, unbound] = wanted.module;
    api::Step step{Action::load, name, Outcome::planned, reason};
    if (wanted.present) {
        step.outcome = wanted.built_in ? Outcome::built_in : Outcome::unchanged;
    } else if (wanted.obstacle) {
        // A denial is the administrator's wish, and fails the start only if nothing can work.
        const bool denied = wanted.obstacle->code == Code::module_blocked;
        const bool fails = need == Need::essential || (need == Need::configured && !denied);
        step.outcome = denied ? Outcome::denied : Outcome::missing;
        plan.findings.push_back(
            to_finding(*wanted.obstacle, fails ? Severity::error : Severity::warning));
    }
    plan.steps.push_back(std::move(step));
}

void plan_device(StackPlan& plan, const HostState& host, const host::SoftKind& kind,
                 const SoftDevice& device) {
    api::Step step{Action::add_device,    device.name, Outcome::planned,
                   "on " + device.netdev, device.type, device.netdev};
    if (const auto* existing = host::find_soft_device(host.devices, kind.module, device.netdev)) {
        step.subject = existing->name;
        step.outcome = Outcome::unchanged;
    } else if (!can_have(host, kind.module)) {
        step.outcome = Outcome::skipped;
    } else if (!contains(host.netdevs, device.netdev)) {
        step.outcome = Outcome::waiting;
        step.detail = strf("until {} appears", device.netdev);
    }
    plan.steps.push_back(std::move(step));
}

SoftDevice named_device(const host::SoftKind& kind, const std::string& netdev) {
    return {strf("{}_{}", kind.type, netdev), std::string(kind.type), netdev};
}

void plan_devices(StackPlan& plan, const HostState& host, const config::Config& config,
                  const std::vector<SoftDevice>& also) {
    for (const auto& kind : host::soft_kinds) {
        Strings covered;
        for (const auto& device : also) {
            if (device.type != kind.type) continue;
            plan_device(plan, host, kind, device);
            covered.push_back(device.netdev);
        }
        for (const auto& netdev : config.list(kind.key))
            if (!contains(covered, netdev))
                plan_device(plan, host, kind, named_device(kind, netdev));
    }
}

// A site may open the devices to one group only, and the responder's own user is in none.
void plan_responder_groups(StackPlan& plan, const HostState& host, const config::Config& config) {
    if (host.devices.empty() || !config.is_yes(Key::responder)) return;
    Strings groups;
    groups.reserve(host.device_groups.size());
    for (const auto gid : host.device_groups) groups.push_back(std::to_string(gid));
    const auto drop_in =
        groups.empty() ? "" : strf("[Service]\nSupplementaryGroups={}\n", join(groups, " "));
    if (drop_in != host.groups_drop_in)
        plan.steps.push_back({.action = Action::set_groups,
                              .subject = responder_service,
                              .detail = groups.empty() ? "none" : join(groups),
                              .value = drop_in,
                              .optional = true});
}

void plan_responder(StackPlan& plan, const HostState& host, const config::Config& config) {
    // A bad value must neither open a port that was meant to be shut, nor move one.
    const bool wanted = config.is_yes(Key::responder) && config.is_certain(Key::responder);
    if (wanted && !config.is_certain(Key::responder_port)) return;
    const auto& port = config.text(Key::responder_port);
    const bool moves = wanted && config.number(Key::responder_port) != host.responder_port;
    for (const auto* unit : {responder_socket, responder_service})
        if ((moves || !wanted) && contains(host.running_units, unit))
            plan.steps.push_back({Action::stop_unit, unit});
    if (moves)
        plan.steps.push_back(
            {Action::set_port, responder_socket, Outcome::planned, "TCP port " + port, "", port});
    if (!wanted) return;
    plan_responder_groups(plan, host, config);
    const bool listens = !moves && contains(host.running_units, responder_socket);
    plan.steps.push_back({Action::start_unit, responder_socket,
                          listens ? Outcome::unchanged : Outcome::planned, "TCP port " + port});
}

std::string describe_settings(const host::IpoibInterface& interface) {
    Strings parts;
    if (!interface.parent.empty())
        parts.push_back(strf("P_Key {:#06x} of {}", interface.pkey, interface.parent));
    if (interface.connected) parts.emplace_back("connected mode");
    parts.push_back(strf("MTU {}", interface.mtu));
    if (!interface.master.empty()) parts.push_back("in " + interface.master);
    for (const auto& address : interface.addresses) parts.push_back(address.text);
    if (!interface.routes.empty()) parts.push_back(count_of(interface.routes.size(), "route"));
    return join(parts);
}

// Such a step fails the first start after a stop, and not every later one.
bool is_only_saved(const api::Step& step, const HostState& host, const config::Config& config) {
    const auto& saved = host.saved;
    if (step.action == Action::start_sm) return !step.value.empty();
    if (step.action == Action::add_device)
        return std::ranges::none_of(host::soft_kinds, [&](const host::SoftKind& kind) {
            return kind.type == step.type && contains(config.list(kind.key), step.value);
        });
    const bool is_required = std::ranges::any_of(host.wanted, [&step](const Wanted& wanted) {
        const auto need = wanted.module.need;
        return wanted.module.name == step.subject &&
               (need == Need::essential || need == Need::configured);
    });
    return step.action == Action::load && !is_required &&
           (contains(saved.running.modules, step.subject) ||
            std::ranges::count(saved.drivers, step.subject, &UnlistedDriver::name) > 0);
}

void plan_saved(StackPlan& plan, const HostState& host, const config::Config& config) {
    plan.saved = host.saved;
    append(plan.findings, host.saved_unread);
    for (auto& step : plan.steps)
        if (!host.held && is_only_saved(step, host, config)) step.optional = true;
    const bool has_ipoib =
        can_have(host, "ib_ipoib") && !contains(host::refused_modules(config), "ib_ipoib");
    if (!has_ipoib) std::erase_if(plan.saved.ipoib, std::not_fn(is_configured));
    for (auto& step : plan_restore(plan.saved).steps) {
        if (step.action == Action::restore_link && !has_ipoib) {
            step.outcome = Outcome::skipped;
            plan.findings.push_back(
                warning_finding(Code::not_restored,
                                strf("without ib_ipoib, {} does not come back; it had {}",
                                     step.subject, step.detail),
                                "If it is needed, set IPOIB_LOAD=yes and set it up again."));
        }
        plan.steps.push_back(std::move(step));
    }
}

// Why a module that rdma.conf turns off must stay for now, if it must.
std::optional<std::string> keeps(const HostState& host, const host::LoadedModule& module) {
    for (const auto& user : host.kernel_users)
        if (user.module == module.name) return user.message;
    if (module.references > 0) return "it is in use";
    return std::nullopt;
}

}  // namespace

std::string deny_list(std::string_view heading, const Strings& modules) {
    auto text = strf("# {}\n", heading);
    for (const auto& module : modules) text += strf("blacklist {}\n", module);
    return modules.empty() ? "" : text;
}

StackPlan plan_deny(const HostState& host, const config::Config& config) {
    auto modules = host::refused_modules(config);
    // A bad value may have been a "no".
    for (const auto& name : host::modules_of_uncertain_keys(config))
        if (mentions(host.refused_list, strf("blacklist {}\n", name)) && !contains(modules, name))
            modules.push_back(name);
    const auto text =
        deny_list("Written by rdmactl from the keys of rdma.conf that say no.", modules);
    if (text == host.refused_list) return {};
    return {.steps = {{Action::deny, host::refused_file, Outcome::planned,
                       modules.empty() ? "nothing" : join(modules), "", text}}};
}

api::Steps plan_nfs_listener(const HostState& host, const config::Config& config) {
    if (!config.is_yes(Key::svcrdma_load) || !config.is_certain(Key::nfsordma_port) ||
        !can_have(host, "rpcrdma"))
        return {};
    const auto& port = config.text(Key::nfsordma_port);
    if (contains(host.nfs_rdma_ports, port))
        return {{Action::nfs_listen, port, Outcome::unchanged}};
    if (host.nfsd_running) return {{Action::nfs_listen, port}};
    return {{Action::nfs_listen, port, Outcome::waiting, "until the NFS server starts"}};
}

api::Steps plan_sm(const HostState& host, const config::Config& config) {
    api::Steps steps;
    for (const auto& manager : host.saved.running.managers)
        steps.push_back(
            {.action = Action::start_sm, .subject = manager.port, .value = manager.guid});
    if (config.is_yes(Key::sm_start) && config.is_certain(Key::sm_start))
        steps.push_back({Action::start_sm, "opensm",
                         host.sm.is_started ? Outcome::unchanged : Outcome::planned, "SM_START"});
    for (const auto& [port, priority] : host.sm.new_priorities)
        steps.push_back(
            {Action::set_priority, port, Outcome::planned, strf("priority {}", priority)});
    return steps;
}

StackPlan plan_restore(const Saved& saved) {
    StackPlan plan{.saved = saved};
    for (const auto& defaults : saved.cm_defaults) {
        Strings values;
        for (const auto& [path, value] : defaults.values)
            values.push_back(strf("{}={}", path, value));
        plan.steps.push_back({.action = Action::restore_defaults,
                              .subject = defaults.device,
                              .detail = values.empty() ? "its configfs directory" : join(values),
                              .optional = true});
    }
    for (const auto& interface : saved.ipoib)
        plan.steps.push_back({.action = Action::restore_link,
                              .subject = interface.name,
                              .detail = describe_settings(interface),
                              .optional = true});
    return plan;
}

StackPlan plan_start(const HostState& host, const config::Config& config) {
    // A kernel without the core has nothing to start, and one cause is enough.
    if (!can_have(host, "ib_core")) {
        StackPlan plan;
        plan_module(plan, host.wanted.at(0));
        return plan;
    }
    auto plan = plan_deny(host, config);
    for (const auto& wanted : host.wanted) plan_module(plan, wanted);
    plan_devices(plan, host, config, host.saved.running.devices);
    append(plan.steps, plan_sm(host, config));
    append(plan.steps, plan_nfs_listener(host, config));
    for (const auto& unit : host.marker.paused)
        plan.steps.push_back(
            {.action = Action::start_unit,
             .subject = unit,
             .outcome = contains(host.running_units, unit) ? Outcome::unchanged : Outcome::planned,
             .detail = "paused by stop",
             .optional = true});
    plan_responder(plan, host, config);
    // After the subnet manager, which an IPoIB interface waits for.
    plan_saved(plan, host, config);
    if (host.held) plan.steps.push_back({Action::release, host::hold_file});
    return plan;
}

StackPlan plan_reload(const HostState& host, const config::Config& config) {
    auto plan = plan_start(host, config);
    for (const auto& name : host::refused_modules(config)) {
        const auto* const module = host::find_module(host.modules, name);
        if (module == nullptr) continue;
        const auto reason = keeps(host, *module);
        plan.steps.push_back(
            {Action::unload, name, reason ? Outcome::kept : Outcome::planned, reason.value_or("")});
        if (reason)
            plan.findings.push_back(warning_finding(
                Code::module_in_use, strf("{} is turned off but stays: {}", name, *reason),
                "Once it is idle: rdmactl reload"));
    }
    return plan;
}

StackPlan plan_reconcile(const HostState& host, const config::Config& config) {
    StackPlan plan;
    for (const auto& wanted : host.wanted)
        if (wanted.module.need == Need::adapter && !wanted.obstacle) plan_module(plan, wanted);
    plan_devices(plan, host, config, {});
    std::erase_if(plan.steps,
                  [](const api::Step& step) { return step.outcome != Outcome::planned; });
    plan_responder_groups(plan, host, config);
    return plan;
}

StackPlan plan_add_soft(const HostState& host, const config::Config& config,
                        const host::SoftKind& kind, const std::string& netdev) {
    StackPlan plan;
    for (auto wanted : host.wanted) {
        if (wanted.module.name != kind.module && wanted.module.name != "ib_uverbs") continue;
        wanted.module = {wanted.module.name, Need::essential, ""};
        plan_module(plan, wanted);
    }
    if (has_error(plan.findings)) return plan;
    plan_device(plan, host, kind, named_device(kind, netdev));
    if (host.held) {
        for (auto& step : plan.steps) {
            if (step.outcome != Outcome::planned) continue;
            step.outcome = Outcome::waiting;
            step.detail = "until the next start";
        }
        plan.findings.push_back(warning_finding(
            Code::stack_stopped, "rdmactl stop holds the stack down", "rdmactl start"));
    }
    auto netdevs = config.list(kind.key);
    const bool listed = contains(netdevs, netdev);
    if (!listed) netdevs.push_back(netdev);
    plan.steps.push_back({Action::configure, std::string(config::info(kind.key).name),
                          listed ? Outcome::unchanged : Outcome::planned, join(netdevs, " "), "",
                          join(netdevs, " ")});
    return plan;
}

}  // namespace rdmactl::stack
