// Modules and devices.

#include <algorithm>

#include "host/health.hpp"
#include "host/modules.hpp"

namespace rdmactl::host {
namespace {

// The interface to suggest for Soft-RoCE: the only one that is up, or else a placeholder.
std::string likely_netdev(const Root& root) {
    Strings up;
    for (const auto& name : root.list("/sys/class/net"))
        if (root.attribute(strf("/sys/class/net/{}/operstate", name)) == "up") up.push_back(name);
    return up.size() == 1 ? shell_quote(up[0]) : "NETDEV";
}

std::optional<Finding> check_namespace(const Root& root) {
    // The class of device nodes is not tied to a namespace, so it shows devices that are.
    const auto nodes = root.list("/sys/class/infiniband_verbs");
    const bool elsewhere = std::any_of(nodes.begin(), nodes.end(), [](const std::string& name) {
        return name.starts_with("uverbs");
    });
    if (!elsewhere) return std::nullopt;
    if (root.attribute("/sys/module/ib_core/parameters/netns_mode") == "N")
        return error_finding(
            Code::device_hidden,
            "RDMA devices are exclusive to one network namespace, and none is in this one",
            "Run in the device's namespace, or move it here: rdma dev set DEVICE netns NAME");
    return error_finding(Code::device_hidden,
                         "the kernel has RDMA devices, but /sys/class/infiniband is hidden here",
                         "Let the sandbox or container see /sys/class/infiniband.");
}

Findings check_modules(const Root& root, const std::vector<WantedModule>& wanted,
                       bool have_devices) {
    std::optional<Kmod> kmod;  // costs more than all the rest, and a healthy host needs none
    Findings obstacles;
    Strings loadable;
    auto severity = Severity::warning;
    for (const auto& module : wanted) {
        if (module.need == Need::standard || root.exists("/sys/module/" + module.name)) continue;
        if (!kmod) kmod.emplace(root);
        if (kmod->is_present(module.name)) continue;
        const auto obstacle = kmod->obstacle(module.name);
        // An adapter whose RDMA driver is denied or absent is there for Ethernet.
        if (obstacle && module.need == Need::adapter && have_devices) continue;
        const bool vital =
            module.need == Need::essential || (module.need == Need::adapter && !have_devices);
        if (obstacle) {
            obstacles.push_back(to_finding(*obstacle, vital ? Severity::error : Severity::warning));
            if (module.name == "ib_core") return obstacles;
        } else {
            loadable.push_back(module.name);
            if (vital) severity = Severity::error;
        }
    }
    if (has_error(obstacles) || loadable.empty()) return obstacles;
    obstacles.insert(
        obstacles.begin(),
        {Code::module_not_loaded, severity, Where::local,
         strf("{} {} not loaded{}", join(loadable), loadable.size() == 1 ? "is" : "are",
              root.exists(hold_file) ? "; rdmactl stop holds the stack down" : ""),
         "rdmactl start"});
    return obstacles;
}

Findings check_soft_devices(const Root& root, const config::Config& config,
                            const std::vector<Device>& devices) {
    Findings findings;
    for (const auto& kind : soft_kinds) {
        for (const auto& netdev : config.list(kind.key)) {
            if (find_soft_device(devices, kind.module, netdev) != nullptr) continue;
            const auto key = config::info(kind.key).name;
            findings.push_back(
                root.exists("/sys/class/net/" + netdev)
                    ? error_finding(Code::no_device,
                                    strf("{} names {}, which has no RDMA device", key, netdev),
                                    "rdmactl start")
                    : error_finding(
                          Code::no_device,
                          strf("{} names {}, and there is no such interface", key, netdev),
                          strf("Create the interface, or run: rdmactl soft remove {}", netdev)));
        }
    }
    return findings;
}

}  // namespace

Findings check_stack(const Root& root, const config::Config& config,
                     const std::vector<Device>& devices, const std::vector<WantedModule>& wanted) {
    if (devices.empty())
        if (auto hidden = check_namespace(root)) return {std::move(*hidden)};

    auto findings = check_modules(root, wanted, !devices.empty());
    const bool modules_broken = has_error(findings);
    if (!modules_broken) append(findings, check_soft_devices(root, config, devices));
    if (!devices.empty()) return findings;

    Strings adapters;
    bool soft = false;
    for (const auto& module : wanted) {
        if (module.need == Need::adapter)
            adapters.push_back(strf("{} ({})", module.reason, module.name));
        soft = soft || (module.need == Need::essential && role_of(module.name) == Role::driver);
    }
    if (adapters.empty() && !soft)
        findings.push_back(error_finding(
            Code::no_device, "this host has no RDMA adapter, and no software device is set up",
            strf("rdmactl soft add {} && rdmactl start", likely_netdev(root))));
    else if (!has_error(findings))
        findings.push_back(error_finding(
            Code::no_device,
            strf("the driver made no RDMA device of {}; RDMA may be off in the firmware",
                 join(adapters)),
            "journalctl -k -g 'infiniband|rdma|roce' -n 50"));
    return findings;
}

Findings check_stack(const Root& root) {
    const auto config = config::Config::load(root);
    return check_stack(root, config, read_devices(root), wanted_modules(root, config));
}

}  // namespace rdmactl::host
