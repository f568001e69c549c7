#include "stack/observe.hpp"

#include <algorithm>

#include "host/nldev.hpp"
#include "probe/launch/account.hpp"
#include "sm/instance.hpp"
#include "stack/kernel_users.hpp"
#include "stack/losses.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {

std::vector<SoftDevice> soft_devices(const std::vector<host::Device>& devices) {
    std::vector<SoftDevice> found;
    for (const auto& device : devices)
        for (const auto& kind : host::soft_kinds)
            if (device.driver == kind.module && !device.ports.empty())
                found.push_back({device.name, std::string(kind.type), device.ports[0].netdev});
    return found;
}

HostState observe(const Root& root, const config::Config& config, const Strings& also) {
    HostState state{.marker = host::read_marker(root),
                    .held = root.exists(host::hold_file),
                    .modules = host::read_modules(root),
                    .devices = host::read_devices(root),
                    .netdevs = root.list("/sys/class/net"),
                    .refused_list = root.read(host::refused_file).value_or(""),
                    .responder_port = host::responder_port(root),
                    .groups_drop_in = root.read(responder_groups_file).value_or(""),
                    .device_groups = probe::read_device_grants(root).groups,
                    .nfs_rdma_ports = nfs_rdma_ports(root)};
    state.nfsd_running =
        parse_int<int>(host::as_init_sees(root).attribute("/proc/fs/nfsd/threads")).value_or(0) > 0;

    // Until it moved to the auxiliary bus in Linux 6.3, bnxt_re closed and reopened the NIC.
    if (!root.exists("/sys/bus/auxiliary/drivers/bnxt_re.rdma"))
        for (const auto& device : state.devices)
            if (device.driver == "bnxt_en")
                append(state.bounced_netdevs, root.list(device.sysfs() + "/device/net"));

    if (auto saved = read_saved(root))
        state.saved = std::move(*saved);
    else
        state.saved_unread = {warning_finding(
            Code::not_restored, "what the last stop saved is lost: " + saved.error().message,
            "Check the IPoIB interfaces and the subnet manager.")};
    // Without ib_ipoib the saved interfaces are gone, and a new one may reuse an index of theirs.
    if (!root.exists("/sys/module/ib_ipoib"))
        for (auto& interface : state.saved.ipoib)
            if (interface.index != 0)
                interface.other_indexes.push_back(std::exchange(interface.index, 0));
    // A manager that a killed restart had saved stays down if `sm stop` was run since.
    std::erase_if(state.saved.running.managers, [&root](const SavedManager& manager) {
        return sm::Instance(root, manager.guid).find<sm::Stopped>().has_value();
    });

    const host::Kmod kmod(root);
    auto wanted = host::wanted_modules(root, config);
    const auto refused = host::refused_modules(config);
    auto earlier = also;
    append(earlier, state.saved.running.modules);
    if (!state.saved.ipoib.empty()) earlier.emplace_back("ib_ipoib");
    for (const auto& name : earlier)
        if (!contains(refused, name) &&
            std::ranges::count(wanted, name, &host::WantedModule::name) == 0)
            wanted.push_back({name, host::Need::standard, "loaded before"});
    for (auto& module : wanted) {
        const bool present = kmod.is_present(module.name);
        const bool built_in = present && kmod.is_built_in(module.name);
        auto obstacle = present ? std::nullopt : kmod.obstacle(module.name);
        state.wanted.push_back({std::move(module), present, built_in, std::move(obstacle)});
    }
    for (const auto& name : config.list(config::Key::extra_modules))
        state.extra.push_back(kmod.resolve(name));

    auto candidates = state.extra;
    if (const auto* core = host::find_module(state.modules, "ib_core"))
        append(candidates, core->holders);
    for (const auto& name : candidates)
        if (host::carries_ethernet(root, name)) state.ethernet_modules.push_back(name);
    return state;
}

void observe_drivers(HostState& state, const Root& root) {
    const host::Kmod kmod(root);
    Strings candidates;
    for (const auto& module : state.modules)
        if (module.name == "ib_core" || module.name == "rdmavt")
            for (const auto& name : module.holders)
                if (!host::role_of(name) && !contains(state.ethernet_modules, name) &&
                    !contains(candidates, name))
                    candidates.push_back(name);
    for (const auto& name : candidates) {
        const auto imports = kmod.imports(name);
        if (!host::registers_rdma_devices(imports)) continue;
        // By its imports too, because its interfaces may be in another network namespace.
        if (host::makes_ethernet_interfaces(imports) || host::carries_ethernet(root, name))
            state.ethernet_modules.push_back(name);
        else
            state.unlisted_drivers.push_back({name, kmod.parameters(name)});
    }
}

Result<> observe_units(HostState& state, host::Systemd& systemd) {
    const Strings pausable{responder_socket,     responder_service, "ibacm.socket",
                           "ibacm.service",      "iwpmd.service",   "srp_daemon_port@*.service",
                           "srp_daemon.service", "rdma-ndd.service"};
    for (const auto& unit : TRY(systemd.units(pausable)))
        if (unit.running()) state.running_units.push_back(unit.name);
    // Sockets stop first, or they would start their services again.
    std::ranges::sort(state.running_units, {}, [](const std::string& name) {
        return std::pair(!name.ends_with(".socket"), name);
    });
    return {};
}

Result<> observe_users(HostState& state, const Call& call) {
    const auto& root = call.root;
    state.sms = sm::stop_impact(call);
    if (!root.exists("/sys/module/ib_core")) return {};
    state.holders = host::find_holders(root);
    if (!state.devices.empty()) state.endpoints = TRY(host::read_kernel_endpoints());
    state.kernel_users = find_kernel_users(root, state.endpoints, read_ipoib_links(root));
    for (const auto& port : host::ports_of(state.devices))
        if (contains(state.sms.ours, port.label()))
            state.managers.push_back({port.guid, port.label()});
    state.cm_directories = host::as_init_sees(root).list(host::cm_configfs);
    return {};
}

Result<Saved> observe_settings(const HostState& state, const Root& root,
                               host::CmDirectories directories) {
    Saved saved{
        .drivers = state.unlisted_drivers,
        .cm_defaults = host::read_cm_defaults(host::as_init_sees(root), state.devices, directories),
        .exclusive_netns = has_exclusive_netns(root),
        .running = {unload_order(state), soft_devices(state.devices), state.managers},
        .adapter_settings = read_adapter_settings(root, state.devices)};
    std::ranges::reverse(saved.running.modules);
    for (const auto& device : state.devices)
        if (!device.software) saved.adapters.push_back(device.name);
    const host::Kmod kmod(root);
    for (const auto& name : saved.running.modules) {
        if (std::ranges::count(saved.drivers, name, &UnlistedDriver::name) > 0) continue;
        auto parameters = kmod.parameters(name);
        std::erase_if(parameters, [](const auto& one) { return one.starts_with("netns_mode="); });
        if (!parameters.empty()) saved.parameters[name] = std::move(parameters);
    }
    if (host::find_module(state.modules, "ib_ipoib") != nullptr)
        saved.ipoib = TRY(host::read_ipoib_interfaces(root));
    for (auto& interface : saved.ipoib)
        interface.sysctls = host::read_sysctls(root, interface.name);
    return saved;
}

}  // namespace rdmactl::stack
