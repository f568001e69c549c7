// How the host is set up: its platform, PCIe, rails and QoS, and what its drivers have logged.

#include <algorithm>

#include "base/account.hpp"
#include "health/profile.hpp"
#include "health/sources.hpp"
#include "host/routing.hpp"

namespace rdmactl::health {
namespace {

Facts read_host_platform(const Facts& known, const Call& call) {
    Strings drivers;
    for (const auto& port : known.ports())
        if (const auto& driver = known.hardware->device(port.device).driver;
            !contains(drivers, driver))
            drivers.push_back(driver);
    return {.platform = host::read_platform(call.root, drivers)};
}

Facts read_pci_tree(const Facts& known, const Call& call) {
    if (!known.hardware) return {};
    auto devices = known.hardware->devices;
    std::erase_if(devices, [&known](const auto& device) { return known.leaves_out(device.name); });
    return {.pci = host::read_pci(call.root, devices)};
}

// A count proves nothing unless it rises, and a clean host is not kept waiting.
Facts read_pci_and_rises(const Facts& known, const Call& call) {
    auto facts = read_pci_tree(known, call);
    if (!facts.pci) return facts;
    host::Counters before;
    for (const auto& [device, adapter] : facts.pci->adapters)
        for (const auto& function : adapter.path)
            if (function.errors.correctable > 0)
                before[function.address] = function.errors.correctable;
    if (before.empty()) return facts;
    call.deadline.pause(1s);
    auto after = before;
    for (auto& [address, count] : after)
        count = host::read_pcie_errors(call.root, address).correctable;
    facts.pcie_error_rises = host::counter_rises(before, after);
    return facts;
}

Facts read_port_settings(const Facts& known, const Call& call) {
    Facts facts;
    for (const auto& port : known.ports()) {
        const auto& device = known.hardware->device(port.device);
        // A virtual function has the QoS of its host.
        if (port.transport == host::Transport::roce && !device.virtual_function &&
            !known.has_silent_port())
            facts.qos[port.label()] = host::read_qos(call.root, device, port);
        if (port.transport != host::Transport::infiniband || !port.is_active()) continue;
        auto& pkeys = facts.pkeys[port.label()] = host::read_pkeys(call.root, port);
        std::erase_if(pkeys, [](uint16_t pkey) { return (pkey & 0x7fff) == 0; });
        std::ranges::sort(pkeys);
    }
    return facts;
}

void ask_about_rail(RailFacts& rail, const Root& root) {
    const auto is_set = [&](std::string_view name) {
        return std::ranges::any_of(Strings{"all", rail.netdev}, [&](const std::string& scope) {
            return parse_int<int>(
                       root.attribute(strf("/proc/sys/net/ipv4/conf/{}/{}", scope, name))) > 0;
        });
    };
    // With a route for each address, arp_filter does what arp_ignore does.
    rail.answers_for_others = !is_set("arp_ignore") && !is_set("arp_filter");
    const auto from = *host::Ip::parse(rail.address);
    const auto subnet = *host::Subnet::parse(rail.subnet);
    auto other = from;
    // Some addresses of the subnet are this host's own.
    for (rail.leaves_by = "lo"; rail.leaves_by == "lo" && ++other.bytes[15] != from.bytes[15];)
        if (subnet.contains(other) && other != subnet.address)
            rail.leaves_by = host::route_interface(from, other, rail.vrf).value_or("");
}

Facts read_rails(const Facts& known, const Call& call) {
    std::vector<RailFacts> all;
    for (const auto& port : known.ports()) {
        if (!port.is_active() || !port.interfaces) continue;
        for (const auto& interface : *port.interfaces)
            for (const auto& text : interface.addresses)
                if (const auto subnet = host::Subnet::parse(text);
                    subnet && subnet->address.is_ipv4() && !interface.is_standby)
                    all.push_back(
                        {interface.name, subnet->address.text(), subnet->text(), interface.master});
    }
    std::vector<RailFacts> shared;
    for (auto& rails : grouped(all, [](auto& rail) { return std::pair(rail.subnet, rail.vrf); })) {
        if (std::ranges::count(rails, rails[0].netdev, &RailFacts::netdev) == std::ssize(rails))
            continue;
        for (auto& rail : rails) ask_about_rail(rail, call.root);
        append(shared, std::move(rails));
    }
    if (const auto routing = shared.empty() ? host::Routing{} : host::read_routing())
        for (auto& rail : shared)
            rail.has_default_route = contains(host::default_interfaces(*routing, {}), rail.netdev);
    return {.rails = std::move(shared)};
}

Result<Facts> read_kernel_log(const Facts& /*known*/, const Call& call) {
    // Only root's own doctor is meant to read it, since the daemon's answers go to others too.
    if (!is_host_root() || call.privileged) return Facts{};
    return Facts{.adapter_events = TRY(host::read_adapter_events(call.root, call.deadline))};
}

Result<Facts> read_baseline(const Facts& /*known*/, const Call& call) {
    return Facts{.baseline = TRY(load_baseline(call.root))};
}

Source platform_source() {
    return {"the platform", Check::baseline, read_host_platform};
}

}  // namespace

Source baseline_source() {
    return {.name = "the baseline",
            .check = Check::baseline,
            .read = read_baseline,
            .isolation = Isolation::none};
}

Sources setup_sources() {
    return {platform_source(),
            {"PCIe", Check::pcie, read_pci_tree},
            {"QoS and P_Keys", Check::qos, read_port_settings}};
}

Sources readiness_sources() {
    return {platform_source(),
            {"PCIe", Check::pcie, read_pci_and_rises},
            {"QoS and P_Keys", Check::qos, read_port_settings},
            {"the routes of the rails", Check::rails, read_rails},
            {.name = "the kernel log", .check = Check::kernel_log, .read = read_kernel_log}};
}

}  // namespace rdmactl::health
