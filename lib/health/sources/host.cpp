// The sources whose facts are the same for every process of this host.

#include <net/if.h>

#include <algorithm>

#include "config/partitions.hpp"
#include "health/drops.hpp"
#include "health/sources.hpp"
#include "host/firmware.hpp"
#include "host/marker.hpp"
#include "host/modules.hpp"
#include "host/network.hpp"
#include "host/refusals.hpp"

namespace rdmactl::health {
namespace {

Facts read_service(const Facts& known, const Call& call) {
    const auto& root = call.root;
    const auto marker = host::read_marker(root);
    ServiceFacts service{.started = marker.started,
                         .held_down = root.exists(host::hold_file),
                         .enabled = host::is_enabled(root),
                         .refused_stop = marker.refused_stop,
                         .started_s = marker.started_s,
                         .was_stopped = marker.stopped_s > 0};
    if (const int port = host::responder_port(root); is_listened_on(port))
        service.responder_port = port;
    service.responder_suspended = is_responder_suspended(root);
    Facts facts{.now = Moment::now(),
                .service = service,
                .history = load_history(root),
                .recording = load_recording(root),
                .drops_in_a_day = drops_in_a_day(root)};
    // Another network namespace may lack devices and addresses that the host has.
    if (known.hardware && (!facts.recording ||
                           facts.recording->network_namespace == known.hardware->network_namespace))
        facts.add(read_past(root, known.hardware->devices));
    return facts;
}

Facts read_modules(const Facts& known, const Call& call) {
    const auto loaded = host::read_modules(call.root);
    std::optional<host::Kmod> kmod;  // costs more than all the rest, and a healthy host needs none
    const auto adapters = host::find_adapters(call.root);
    std::vector<ModuleFacts> modules;
    for (const auto& [name, need, reason, adapter, unbound] :
         host::wanted_modules(call.root, known.settings(), adapters)) {
        auto& module =
            modules.emplace_back(ModuleFacts{name, need, reason, true, {}, adapter, unbound});
        if (host::find_module(loaded, name) != nullptr) continue;
        if (!kmod) kmod.emplace(call.root);
        module.loaded = kmod->is_present(name);
        if (!module.loaded) module.obstacle = kmod->obstacle(name);
    }
    for (const auto& name : host::known_modules())
        if (host::find_module(loaded, name) != nullptr &&
            std::ranges::count(modules, name, &ModuleFacts::name) == 0)
            modules.push_back({.name = name, .loaded = true});
    return {.modules = std::move(modules),
            .deviceless = host::find_deviceless(call.root, adapters)};
}

Facts read_refusals(const Facts& known, const Call& call) {
    Strings absent;
    for (const auto& module : known.modules.value_or(std::vector<ModuleFacts>{}))
        if (!module.loaded && !module.obstacle) absent.push_back(module.name);
    if (absent.empty() || (known.service && known.service->held_down)) return {};
    return {.refusals = host::find_refusals(call.root, absent, call.deadline)};
}

Result<Facts> read_hardware(const Facts& known, const Call& call) {
    const auto& root = call.root;
    DeviceFacts hardware{
        .devices = host::read_devices(root, known.settings().list(config::Key::ignore_ports)),
        .network_namespace = root.link("/proc/self/ns/net").value_or("")};
    const auto add_interface = [&](const std::string& name) {
        const auto base = "/sys/class/net/" + name;
        if (name.empty() || hardware.interfaces.contains(name) || !root.exists(base)) return;
        const auto flags = parse_int<unsigned>(root.attribute(base + "/flags"), 16);
        auto& interface = hardware.interfaces[name];
        interface.switched_off = flags && (*flags & IFF_UP) == 0;
        interface.mtu = parse_int<int>(root.attribute(base + "/mtu")).value_or(0);
        // Not by `carrier`, which waits for the lock of all network settings.
        interface.had_carrier =
            root.attribute(base + "/carrier_up_count") != "0" ||
            contains(Strings{"up", "unknown"}, root.attribute(base + "/operstate"));
        if (const auto master = root.link(base + "/master")) {
            interface.master = base_name(*master);
            interface.master_takes_devices =
                root.exists(base + "/master/bridge") || root.exists(base + "/master/bonding");
        }
        for (const auto& member : host::bond_members(root, name)) {
            const auto attribute = [&](std::string_view file) {
                return root.attribute(strf("/sys/class/net/{}/bonding_slave/{}", member, file));
            };
            interface.members[member] = attribute("mii_status") != "down";
            if (interface.members[member] && attribute("state") == "backup" &&
                root.attribute(base + "/bonding/mode").starts_with("802.3ad"))
                interface.idle_members.push_back(member);
        }
    };
    for (const auto& port : host::ports_of(hardware.devices)) {
        add_interface(port.netdev);
        for (const auto& gid : port.gids) add_interface(gid.netdev);
        if (port.transport != host::Transport::iwarp || port.netdev.empty()) continue;
        const auto vlans = host::vlans_on(root, port.netdev);
        std::ranges::for_each(vlans, add_interface);
        hardware.interfaces[port.netdev].vlans = vlans;
    }
    for (const auto& device : hardware.devices)
        append(hardware.virtual_functions, host::virtual_functions_of(root, device));
    for (const auto& kind : host::soft_kinds)
        for (const auto& name : known.settings().list(kind.key)) add_interface(name);
    for (const auto& name : hardware.devices.empty() ? root.list("/sys/class/net") : Strings{})
        if (root.attribute(strf("/sys/class/net/{}/operstate", name)) == "up") add_interface(name);
    if (std::ranges::any_of(host::ports_of(hardware.devices), &host::Port::is_silent))
        if (const auto free = host::check_network_lock(root); !free)
            return Facts{.hardware = std::move(hardware),
                         .access = look_at_nodes(root),
                         .unread = {{"the addresses", Check::addresses, false, free.error()}}};
    const auto addresses = TRY(host::read_addresses());
    if (root.is_live() && !hardware.devices.empty())
        host::add_interfaces(hardware.devices, TRY(host::read_links(addresses)));
    for (const auto& [netdev, subnet, is_static] : addresses)
        if (const auto found = hardware.interfaces.find(netdev); found != hardware.interfaces.end())
            found->second.addresses.push_back(strf("{}/{}", subnet.address.text(), subnet.prefix));
    return Facts{.hardware = std::move(hardware), .access = look_at_nodes(root)};
}

Facts read_counters(const Facts& known, const Call& call) {
    Facts facts;
    for (const auto& port : known.ports())
        facts.counters[port.label()] = host::read_health_counters(call.root, port);
    return facts;
}

Facts read_all_counters(const Facts& known, const Call& call) {
    if (known.has_silent_port()) return read_counters(known, call);
    Facts facts;
    for (const auto& port : known.ports())
        facts.counters[port.label()] = host::read_all_health_counters(call.root, port);
    return facts;
}

Facts read_counter_rises(const Facts& known, const Call& call) {
    const auto is_error = [](const auto& counter) {
        return counter.second > 0 && host::has_threshold(counter.first, host::Per::second);
    };
    auto before = read_all_counters(known, call).counters;
    // Errors that have never happened are not rising, so a clean host is not kept waiting.
    if (std::ranges::none_of(
            before, [&](const auto& port) { return std::ranges::any_of(port.second, is_error); }))
        return {};
    call.deadline.pause(1s);
    Facts facts;
    for (const auto& [port, after] : read_all_counters(known, call).counters) {
        auto& rises = facts.counter_rises[port] = host::counter_rises(before[port], after);
        // That FEC has counted nothing is evidence too.
        if (after.contains(host::uncorrectable_blocks))
            rises.emplace(host::uncorrectable_blocks, 0);
    }
    return facts;
}

Result<Facts> read_opensm_units(const Facts& known, const Call& call) {
    auto systemd = host::Systemd::connect(call.deadline);
    if (!systemd && systemd.error().code == Code::not_installed) return Facts{};
    if (!systemd) return Failure(systemd.error());
    Facts facts{.opensm_units = TRY(host::opensm_units(*systemd))};
    for (const auto& port : known.ports()) {
        if (!facts.opensm_units->contains(port.guid)) continue;
        const auto file =
            config::OpensmConf::load(call.root.with_full_access(), known.settings(), port.guid)
                .and_then(
                    [&call](const auto& site) { return config::load_partitions(call.root, site); });
        if (!file && file.error().code == Code::partition_config && file.error().number != EACCES)
            facts.partition_errors[port.label()] = file.error();
    }
    return facts;
}

Result<Facts> read_port_mapper(const Facts& /*known*/, const Call& call) {
    auto systemd = host::Systemd::connect(call.deadline);
    if (!systemd && systemd.error().code == Code::not_installed) return Facts{};
    if (!systemd) return Failure(systemd.error());
    const auto units = TRY(systemd->units({"iwpmd.service"}));
    return Facts{.port_mapper_runs = std::ranges::any_of(units, &host::Unit::running)};
}

}  // namespace

Source config_source() {
    return {
        .name = "rdma.conf",
        .check = Check::rdma_conf,
        .read = [](const Facts&,
                   const Call& call) { return Facts{.config = config::Config::load(call.root)}; },
        .isolation = Isolation::none};
}

Source service_source() {
    return {.name = "the stack's state",
            .check = Check::modules,
            .read = read_service,
            .isolation = Isolation::none};
}

Source modules_source() {
    return {"the modules", Check::modules, read_modules};
}

Source refusals_source() {
    return {.name = "the modules' files", .check = Check::modules, .read = read_refusals};
}

Source hardware_source() {
    return {.name = "the devices", .check = Check::adapter, .read = read_hardware, .vital = true};
}

Source subnet_source(const host::Port& port) {
    return {"the subnet of " + port.label(), Check::subnet_manager,
            [port](const Facts&, const Call& call) -> Result<Facts> {
                const auto view = mad::view_subnet(call.root, port, call.deadline.within(15s));
                if (!(view && view->master) && call.deadline.passed())
                    return fail(Code::timeout, "it did not answer in time");
                if (view) return Facts{.subnets = {{port.label(), *view}}};
                return Facts{.subnet_errors = {{port.label(), view.error()}}};
            },
            10s};
}

Sources port_sources(const Facts& known) {
    Sources sources;
    const auto ports = known.ports();
    for (const auto& port : ports)
        if (port.transport == host::Transport::infiniband && !port.is_silent())
            sources.push_back(subnet_source(port));
    if (!sources.empty())
        sources.push_back({"our opensm units", Check::subnet_manager, read_opensm_units, 4s});
    if (std::ranges::any_of(ports, [&known](const host::Port& port) {
            return port.transport == host::Transport::iwarp && port.is_active() &&
                   !known.hardware->device(port.device).software;
        }))
        sources.push_back({"iwpmd", Check::addresses, read_port_mapper, 4s});
    append(sources, partition_sources(known));
    append(sources, down_reason_sources(known));
    if (!ports.empty() && known.counters.empty()) sources.push_back(counters_source());
    return sources;
}

Source counters_source() {
    return {"the port counters", Check::link_quality, read_counters};
}

Source all_counters_source() {
    return {"the port counters", Check::link_quality, read_all_counters};
}

Source counter_rises_source() {
    return {"the rise of the port counters", Check::link_quality, read_counter_rises};
}

}  // namespace rdmactl::health
