#include <algorithm>

#include "host/firmware.hpp"
#include "stack/ipoib_settings.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using config::Key;
using host::Need;

Outcome planned_unless(bool is_so_already) {
    return is_so_already ? Outcome::unchanged : Outcome::planned;
}

bool can_have(const HostState& host, std::string_view module) {
    return std::ranges::none_of(host.wanted, [module](const Wanted& wanted) {
        return wanted.module.name == module && wanted.obstacle;
    });
}

void plan_module(StackPlan& plan, const Wanted& wanted) {
    const auto need = wanted.module.need;
    Step step{action::Load{.module = wanted.module.name, .reason = wanted.module.reason}};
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
    Step step{action::AddDevice{device}};
    if (const auto* existing = host::find_soft_device(host.devices, kind.module, device.netdev)) {
        step = {action::AddDevice{{existing->name, device.type, device.netdev}},
                Outcome::unchanged};
    } else if (!can_have(host, kind.module)) {
        step.outcome = Outcome::skipped;
    } else if (!contains(host.netdevs, device.netdev)) {
        step.outcome = Outcome::waiting;
        step.cause = strf("until {} appears", device.netdev);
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
    action::SetResponderGroups set;
    for (const auto gid : host.device_groups) set.gids.push_back(std::to_string(gid));
    if (set.file_content() != host.groups_drop_in)
        plan.steps.push_back({.action = set, .optional = true});
}

void plan_responder(StackPlan& plan, const HostState& host, const config::Config& config) {
    // A bad value must neither open a port that was meant to be shut, nor move one.
    const bool wanted = config.is_yes(Key::responder) && config.is_certain(Key::responder);
    if (wanted && !config.is_certain(Key::responder_port)) return;
    const auto& port = config.text(Key::responder_port);
    const bool moves = wanted && config.number(Key::responder_port) != host.responder_port;
    for (const auto* unit : {responder_socket, responder_service})
        if ((moves || !wanted) && contains(host.running_units, unit))
            plan.steps.push_back({action::StopUnit{unit}});
    if (moves) plan.steps.push_back({action::SetResponderPort{port}});
    if (!wanted) return;
    plan_responder_groups(plan, host, config);
    const bool listens = !moves && contains(host.running_units, responder_socket);
    plan.steps.push_back(
        {action::StartUnit{responder_socket, "TCP port " + port}, planned_unless(listens)});
}

// Whether only the last stop asks for the step, and rdma.conf does not. Its failure fails the first
// start after that stop, but no later one.
bool is_only_saved(const Step& step, const HostState& host, const config::Config& config) {
    if (const auto* add = step.as<action::AddDevice>())
        return std::ranges::none_of(host::soft_kinds, [&](const host::SoftKind& kind) {
            return kind.type == add->device.type &&
                   contains(config.list(kind.key), add->device.netdev);
        });
    const auto* const load = step.as<action::Load>();
    if (load == nullptr) return step.is<action::ResumeSm>();
    const bool is_required = std::ranges::any_of(host.wanted, [load](const Wanted& wanted) {
        const auto need = wanted.module.need;
        return wanted.module.name == load->module &&
               (need == Need::essential || need == Need::configured);
    });
    return !is_required &&
           (contains(host.saved.running.modules, load->module) ||
            std::ranges::count(host.saved.drivers, load->module, &UnlistedDriver::name) > 0);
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
        if (const auto* link = step.as<action::RestoreLink>(); link != nullptr && !has_ipoib) {
            step.outcome = Outcome::skipped;
            plan.findings.push_back(
                warning_finding(Code::not_restored,
                                strf("without ib_ipoib, {} does not come back; it had {}",
                                     link->interface.name, link->label().detail),
                                "If it is needed, set IPOIB_LOAD=yes and set it up again."));
        }
        plan.steps.push_back(std::move(step));
    }
}

// Why a module that rdma.conf turns off must stay for now, if it must.
std::optional<std::string> reason_to_keep(const HostState& host, const host::LoadedModule& module) {
    for (const auto& user : host.kernel_users)
        if (user.module == module.name) return user.message;
    if (module.references > 0) return "it is in use";
    return std::nullopt;
}

// A module that uses the devices asks each of them when it comes or goes.
void skip_what_would_hang(StackPlan& plan, const HostState& host) {
    const auto answers = host::require_answers(
        host::ports_of(host.devices), "a module that is loaded or unloaded now would hang on it");
    if (answers) return;
    for (auto& step : plan.steps) {
        if (step.outcome != Outcome::planned ||
            !(step.is<action::Load>() || step.is<action::Unload>()) ||
            host::role_of(step.for_reply().subject) == host::Role::driver)
            continue;
        step.outcome = Outcome::skipped;
        add_new(plan.findings, to_finding(answers.error()));
    }
}

}  // namespace

StackPlan plan_deny(const HostState& host, const config::Config& config) {
    action::DenyModules deny{host::refused_modules(config)};
    // A module stays denied while its key has a bad value, which may have been meant as "no".
    for (const auto& name : host::modules_of_uncertain_keys(config))
        if (mentions(host.refused_list, strf("blacklist {}\n", name))) add_new(deny.modules, name);
    if (deny.file_content() == host.refused_list) return {};
    return {.steps = {Step{deny}}};
}

Steps plan_nfs_listener(const HostState& host, const config::Config& config) {
    if (!config.is_yes(Key::svcrdma_load) || !config.is_certain(Key::nfsordma_port) ||
        !can_have(host, "rpcrdma"))
        return {};
    const action::ListenNfs listen{config.text(Key::nfsordma_port)};
    if (contains(host.nfs_rdma_ports, listen.port)) return {Step{listen, Outcome::unchanged}};
    if (host.nfsd_running) return {Step{listen}};
    return {Step{listen, Outcome::waiting, "until the NFS server starts"}};
}

Steps plan_sm(const HostState& host, const config::Config& config, sm::Occasion occasion) {
    Steps steps;
    for (const auto& manager : host.saved.running.managers)
        steps.push_back({action::ResumeSm{manager}});
    if (config.is_yes(Key::sm_start) && config.is_certain(Key::sm_start))
        steps.push_back({action::StartSm{occasion}, planned_unless(host.sm.is_started)});
    for (const auto& [port, priority] : host.sm.new_priorities)
        steps.push_back({action::SetSmPriority{port, priority}});
    return steps;
}

Steps plan_adapter_settings(const AdapterSettings& settings) {
    Steps steps;
    if (!settings.names.empty()) steps.push_back({action::RestoreNames{settings.names}});
    for (const auto& device : settings.smi_devices) steps.push_back({action::AddSmiDevice{device}});
    for (const auto& forced : settings.forced_classes)
        steps.push_back({action::RestoreClass{forced}});
    for (auto& step : steps) step.optional = true;
    return steps;
}

StackPlan plan_restore(const Saved& saved) {
    StackPlan plan{.saved = saved};
    for (const auto& defaults : saved.cm_defaults)
        plan.steps.push_back({.action = action::RestoreCmDefaults{defaults}, .optional = true});
    for (const auto& interface : saved.ipoib)
        plan.steps.push_back({.action = action::RestoreLink{interface}, .optional = true});
    return plan;
}

StackPlan plan_start(const HostState& host, const config::Config& config) {
    // Without ib_core nothing else can load, so report only that.
    if (!can_have(host, "ib_core")) {
        StackPlan plan;
        plan_module(plan, host.wanted.at(0));
        return plan;
    }
    auto plan = plan_deny(host, config);
    for (const auto& wanted : host.wanted) plan_module(plan, wanted);
    append(plan.steps, plan_adapter_settings(host.saved.adapter_settings));
    plan_devices(plan, host, config, host.saved.running.devices);
    append(plan.steps, plan_sm(host, config));
    append(plan.steps, plan_nfs_listener(host, config));
    for (const auto& unit : host.marker.paused)
        plan.steps.push_back({.action = action::StartUnit{unit, "paused by stop"},
                              .outcome = planned_unless(contains(host.running_units, unit)),
                              .optional = true});
    plan_responder(plan, host, config);
    // After the subnet manager, which an IPoIB interface waits for.
    plan_saved(plan, host, config);
    if (host.held) plan.steps.push_back({action::ReleaseModules{}});
    skip_what_would_hang(plan, host);
    return plan;
}

StackPlan plan_reload(const HostState& host, const config::Config& config) {
    auto plan = plan_start(host, config);
    for (const auto& name : host::refused_modules(config)) {
        const auto* const module = host::find_module(host.modules, name);
        if (module == nullptr) continue;
        const auto reason = reason_to_keep(host, *module);
        plan.steps.push_back(
            {action::Unload{name}, reason ? Outcome::kept : Outcome::planned, reason.value_or("")});
        if (reason)
            plan.findings.push_back(warning_finding(
                Code::module_in_use, strf("{} is turned off but stays: {}", name, *reason),
                "Once it is idle: rdmactl reload"));
    }
    skip_what_would_hang(plan, host);
    return plan;
}

StackPlan plan_reconcile(const HostState& host, const config::Config& config) {
    StackPlan plan;
    for (const auto& wanted : host.wanted)
        if (wanted.module.need == Need::adapter && !wanted.obstacle) plan_module(plan, wanted);
    plan_devices(plan, host, config, {});
    std::erase_if(plan.steps, [](const Step& step) { return step.outcome != Outcome::planned; });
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
            step.cause = "until the next start";
        }
        plan.findings.push_back(warning_finding(Code::stack_stopped,
                                                "rdmactl stop holds the stack down",
                                                fix_until_reboot("rdmactl start")));
    }
    auto netdevs = config.list(kind.key);
    const bool listed = contains(netdevs, netdev);
    if (!listed) netdevs.push_back(netdev);
    plan.steps.push_back({action::SetKey{kind.key, join(netdevs, " ")}, planned_unless(listed)});
    return plan;
}

}  // namespace rdmactl::stack
