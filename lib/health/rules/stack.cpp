// Modules, devices, the responder and rdma.conf.

#include <algorithm>

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using host::Need;

// It lasts a reboot only where the stack starts at boot.
Remedy start_the_stack(const Facts& facts) {
    return facts.service && facts.service->enabled ? own_fix({{"rdmactl", "start"}})
                                                   : fix_until_reboot("rdmactl start");
}

// True if the devices are only hidden from this process. unusable_nodes() reports that.
bool is_in_other_namespace(const Facts& facts) {
    return facts.access && facts.access->sysfs_hides_devices;
}

Findings missing_soft_devices(const Facts& facts) {
    Findings findings;
    for (const auto& kind : host::soft_kinds) {
        for (const auto& netdev : facts.settings().list(kind.key)) {
            if (host::find_soft_device(facts.hardware->devices, kind.module, netdev) != nullptr)
                continue;
            const bool exists = facts.hardware->interfaces.contains(netdev);
            findings.push_back(error_finding(
                Code::no_device,
                strf("{} names {}, {}", config::info(kind.key).name, netdev,
                     exists ? "which has no RDMA device" : "and there is no such interface"),
                exists
                    ? start_the_stack(facts)
                    : "Create the interface, or run: rdmactl soft remove " + shell_quote(netdev)));
        }
    }
    return findings;
}

Findings absent_modules(const Facts& facts, const ServiceFacts& service) {
    const bool has_devices = facts.hardware && !facts.hardware->devices.empty();
    Findings obstacles;
    Strings loadable;
    auto severity = Severity::warning;
    for (auto [name, need, reason, loaded, obstacle, adapter, unbound] : *facts.modules) {
        if (facts.refusals.contains(name)) obstacle = facts.refusals.at(name);
        // Verbs work without the standard ones, so only a stack that we started should have them.
        if (loaded || (need == Need::standard && !service.started)) continue;
        if (obstacle && need == Need::standard) {
            // Storage and most libraries connect through it.
            if (name == "rdma_ucm") obstacles.push_back(to_finding(*obstacle, Severity::warning));
            continue;
        }
        // An adapter whose RDMA driver is denied or absent is there for Ethernet.
        if (obstacle && need == Need::adapter && has_devices && !facts.refusals.contains(name))
            continue;
        // Only the tools that manage a subnet use ib_umad.
        const bool vital =
            need == Need::adapter ? !has_devices : need != Need::configured && name != "ib_umad";
        if (obstacle) {
            obstacles.push_back(to_finding(*obstacle, vital ? Severity::error : Severity::warning));
            if (name == "ib_core") return obstacles;
        } else {
            loadable.push_back(name);
            if (vital) severity = Severity::error;
        }
    }
    if (has_error(obstacles) || loadable.empty()) return obstacles;
    obstacles.insert(
        obstacles.begin(),
        {Code::module_not_loaded, severity, Where::local,
         strf("{} {} not loaded{}", join(loadable), loadable.size() == 1 ? "is" : "are",
              service.held_down && !service.started ? "; rdmactl stop holds the stack down" : ""),
         start_the_stack(facts)});
    return obstacles;
}

Findings missing_modules(const Facts& facts) {
    if (is_in_other_namespace(facts)) return {};
    const auto service = facts.service.value_or(ServiceFacts{});
    auto findings = absent_modules(facts, service);
    // See host::is_change_unfinished(). All modules may be there, and IPoIB or opensm still not.
    if (service.started && service.held_down)
        findings.insert(findings.begin(),
                        error_finding(Code::stack_stopped,
                                      "a stop, start or restart has not finished, so the stack is "
                                      "only partly up",
                                      start_the_stack(facts)));
    return findings;
}

Findings missing_devices(const Facts& facts) {
    if (is_in_other_namespace(facts)) return {};
    const auto& hardware = *facts.hardware;
    const bool lacks_driver =
        std::ranges::any_of(*facts.modules, [&hardware](const ModuleFacts& one) {
            return !one.loaded && (one.need == Need::essential ||
                                   (one.need == Need::adapter && hardware.devices.empty()));
        });
    auto findings = lacks_driver ? Findings{} : missing_soft_devices(facts);
    for (const auto& module : *facts.modules)
        if (module.loaded && module.unbound &&
            std::ranges::count(facts.deviceless, module.adapter,
                               &host::DevicelessFunction::address) == 0)
            findings.push_back(
                {Code::no_device, hardware.devices.empty() ? Severity::error : Severity::warning,
                 Where::local, strf("{} has not taken the adapter {}", module.name, module.adapter),
                 strf("journalctl -k -g {} -n 20", shell_quote(module.adapter))});
    const bool is_explained = std::ranges::any_of(facts.deviceless, [&facts](const auto& one) {
        return is_without_device(facts, one.address);
    });
    if (!hardware.devices.empty() || !findings.empty() || is_explained) return findings;

    Strings adapters;
    std::string first;
    for (const auto& module : *facts.modules) {
        if (module.need == Need::essential && host::role_of(module.name) == host::Role::driver)
            return {};
        if (module.need != Need::adapter) continue;
        adapters.push_back(strf("{} ({})", module.reason, module.name));
        if (first.empty()) first = module.adapter;
    }
    if (adapters.empty())
        return {error_finding(
            Code::no_device, "this host has no RDMA adapter, and no software device is set up",
            // Only advice: on a host that has lost its adapter, this would hide the fault.
            strf("rdmactl soft add {} && rdmactl start",
                 hardware.interfaces.size() == 1 ? shell_quote(hardware.interfaces.begin()->first)
                                                 : "NETDEV"))};
    if (lacks_driver) return {};
    return {error_finding(
        Code::no_device,
        strf("the driver made no RDMA device of {}; RDMA may be off in devlink or the firmware",
             join(adapters)),
        strf("Look for enable_rdma, enable_roce and enable_iwarp in `devlink dev param show "
             "pci/{0}`, and for errors in `journalctl -k -g {0}`.",
             first))};
}

Findings refused_stop(const Facts& facts) {
    if (!facts.service->refused_stop) return {};
    return {warning_finding(
        Code::refused, *facts.service->refused_stop,
        "`rdmactl stop --dry-run` lists what uses the stack, and `rdmactl start` dismisses this.")};
}

// Work on this host goes on without it, but the other hosts' probes fail.
Findings silent_responder(const Facts& facts) {
    const auto& service = *facts.service;
    if (!service.started || service.held_down || !facts.settings().is_yes(config::Key::responder) ||
        !facts.settings().valid({config::Key::responder, config::Key::responder_port}))
        return {};
    const auto silent = [](const std::string& why, Remedy remedy) {
        return Findings{warning_finding(Code::responder_absent,
                                        "this host's responder answers no probes: " + why,
                                        std::move(remedy))};
    };
    // From another network namespace its port looks closed too, so systemd has the last word.
    if (!service.responder_port && facts.responder_trouble)
        return silent("nothing listens on its port", start_the_stack(facts));
    if (service.responder_suspended)
        return silent("its process is suspended",
                      own_fix({{"systemctl", "restart", "rdmactl-responder.service"}}));
    if (!facts.responder_trouble) return {};
    return silent(*facts.responder_trouble, "journalctl -u 'rdmactl-responder.*' -n 20");
}

// A bad value costs only its own feature.
Findings config_problems(const Facts& facts) {
    auto findings = facts.settings().findings();
    std::erase_if(findings, [](const Finding& one) { return one.code == Code::obsolete_key; });
    return as_warnings(std::move(findings));
}

}  // namespace

Rules stack_rules() {
    return {
        {has<&Facts::modules>, missing_modules},
        {has<&Facts::service>, refused_stop, Check::modules},
        {has<&Facts::modules, &Facts::hardware>, missing_devices},
        {has<&Facts::service>, silent_responder},
        {has<&Facts::config>, config_problems, Check::rdma_conf},
    };
}

}  // namespace rdmactl::health
