// Whether each port has a link and an address.

#include <algorithm>

#include "health/rules.hpp"
#include "host/network.hpp"

namespace rdmactl::health {
namespace {

using host::PortState;
using host::Transport;

// Whether one of the port's interfaces has been given an address. Every cabled port has a
// link-local one, so that does not count, and neither does that of a bond with another port.
bool has_own_address(const Facts& facts, const host::Port& port) {
    if (port.link_layer != host::LinkLayer::ethernet)
        return port.interfaces && std::ranges::any_of(*port.interfaces, [](const auto& one) {
                   return !one.addresses.empty() && !one.is_standby;
               });
    auto netdevs = facts.hardware->interface(port.netdev).vlans;
    netdevs.push_back(port.netdev);
    for (const auto& netdev : netdevs)
        for (const auto& text : facts.hardware->interface(netdev).addresses)
            if (!host::Subnet::parse(text).value_or(host::Subnet{}).address.is_link_local())
                return true;
    return false;
}

bool has_address(const Facts& facts, const host::Port& port) {
    // An iWARP port's GID is its MAC address.
    return port.transport == Transport::iwarp
               ? has_own_address(facts, port)
               : !std::ranges::all_of(port.gids, &host::Gid::is_link_local);
}

// It takes more than half, because many hosts have one cable in each adapter with two ports.
bool most_of_its_kind_work(const Facts& facts, const host::Port& port) {
    const auto& device = facts.hardware->device(port.device);
    if (device.board_id.empty() || device.virtual_function) return false;
    int balance = 0;
    for (const auto& other : facts.ports()) {
        const auto& its_device = facts.hardware->device(other.device);
        if (its_device.board_id == device.board_id && !its_device.virtual_function &&
            other.transport == port.transport)
            balance += port_fault(facts, other) ? -1 : 1;
    }
    return balance > 0;
}

bool had_a_link(const Facts& facts, const host::Port& port) {
    const auto counters = facts.counters.find(port.label());
    if (port.transport == Transport::infiniband && counters != facts.counters.end() &&
        !facts.hardware->device(port.device).virtual_function &&
        host::total_of(counters->second, host::CounterKind::link_drop) > 0)
        return true;
    // A network manager may take the address away with the carrier.
    if (const auto interface = facts.hardware->interfaces.find(port.netdev);
        port.link_layer == host::LinkLayer::ethernet && !port.is_active() &&
        !facts.hardware->device(port.device).software &&
        interface != facts.hardware->interfaces.end() && interface->second.had_carrier &&
        !interface->second.switched_off)
        return true;
    if (!facts.recording) return false;
    const auto past = facts.recording->ports.find(port.label());
    return past != facts.recording->ports.end() && past->second.dropped;
}

// An InfiniBand port of any other driver polls whether or not it has a cable.
bool is_disabled_while_empty(const Facts& facts, const host::Port& port) {
    return facts.hardware->device(port.device).driver == "mlx5_core";
}

Finding why_down(const Facts& facts, const host::Port& port) {
    const auto down = [&port](const std::string& why, Remedy remedy) {
        return error_finding(Code::port_down, strf("{} is down: {}", port.label(), why),
                             std::move(remedy));
    };
    if (port.link_layer == host::LinkLayer::infiniband) {
        if (port.physical_state != "Disabled")
            return down(strf("its physical state is {}", port.physical_state),
                        "Check the cable and the switch port.");
        const auto enable = "rdmactl fabric enable " + shell_quote(port.label());
        if (!is_disabled_while_empty(facts, port))
            return down("it is disabled", fix_until_reboot(enable));
        return down("it has no cable, or is disabled",
                    strf("Check the cable. If somebody has disabled the port, run `{}`.", enable));
    }
    if (facts.hardware->interface(port.netdev).switched_off)
        return down(strf("{} is switched off", port.netdev),
                    fix_until_reboot(strf("ip link set {} up", shell_quote(port.netdev))));
    const auto [cause, remedy] = why_no_carrier(facts, port.netdev);
    return down(strf("{} {}", port.netdev.empty() ? "it" : port.netdev, cause), remedy);
}

Finding why_raw_only(const Facts& facts, const host::Port& port) {
    return error_finding(
        Code::rdma_disabled,
        strf("{} has no GID table, so RoCE is switched off on its adapter", port.label()),
        strf("Look for enable_roce in `devlink dev param show pci/{}`. A change needs `devlink dev "
             "reload`, which interrupts Ethernet.",
             facts.hardware->device(port.device).pci));
}

Finding why_enslaved(const Facts& facts, const host::Port& port) {
    const auto& interface = facts.hardware->interface(port.netdev);
    const bool software = facts.hardware->device(port.device).software;
    const auto& kind = port.transport == Transport::iwarp ? host::soft_iwarp : host::soft_roce;
    return error_finding(
        Code::netdev_enslaved,
        strf("{} is on {}, which is under {}, {}", port.label(), port.netdev, interface.master,
             software ? "and RDMA does not follow it there" : "and has no address from either"),
        software && interface.master_takes_devices && !has_own_address(facts, port)
            ? persistent_fix(
                  strf("rdmactl soft remove {0}{2} && rdmactl soft add {1}{2}",
                       shell_quote(port.netdev), shell_quote(interface.master), kind.flag),
                  Jobs::disturbed)
            : strf("Take {} out of {}, or use another interface for RDMA.", port.netdev,
                   interface.master));
}

Finding why_no_address(const host::Port& port) {
    const auto* const consequence = port.transport == Transport::iwarp ? ""
                                    : port.gids.empty()                ? ", so it has no GID"
                                                        : ", so its only GID is link-local";
    return error_finding(
        Code::no_address,
        strf("{} is active, but {} has no IP address{}", port.label(),
             port.netdev.empty() ? "its interface" : port.netdev, consequence),
        strf("Give it an address on the fabric: ip address add ADDRESS/PREFIX dev {}",
             shell_quote(port.netdev)));
}

// Whether rdma.conf makes the device, or runs a subnet manager on the port.
bool is_configured(const Facts& facts, const host::Port& port) {
    const auto& settings = facts.settings();
    const auto& driver = facts.hardware->device(port.device).driver;
    const auto makes_it = [&](const auto& kind) {
        return driver == kind.module && contains(settings.list(kind.key), port.netdev);
    };
    return std::ranges::any_of(host::soft_kinds, makes_it) ||
           (settings.is_yes(config::Key::sm_start) &&
            std::ranges::any_of(settings.list(config::Key::sm_ports),
                                [&port](const auto& name) { return port.is_named(name); }));
}

// A port is needed if it has worked, if rdma.conf or the baseline has it, if it is down although
// its interface has an address, or if too few others work. Any other is a warning if it looks used,
// and else a spare.
Findings faulty_ports(const Facts& facts) {
    const ExpectedPorts expected(facts.settings());
    const auto ports = facts.ports();
    // A silent port has a rule of its own, and may well have a link.
    const auto may_work = [&facts](const auto& port) {
        return port.is_silent() || !port_fault(facts, port);
    };
    const bool too_few = expected.names.empty() &&
                         std::ranges::count_if(ports, may_work) < expected.count.value_or(1);
    // An Ethernet port, which may be only for management, does not stand in for InfiniBand.
    const bool lacks_infiniband =
        !too_few && !expected.count && expected.names.empty() &&
        std::ranges::none_of(ports, [&](const auto& port) {
            return port.transport == Transport::infiniband && may_work(port);
        });

    const auto in_baseline = baseline_rates(facts);
    const auto worked = present_worked_ports(facts);
    Findings findings;
    Findings spare;
    for (const auto& port : ports) {
        if (may_work(port)) continue;
        auto fault = *port_fault(facts, port);
        const bool is_used = is_in_use(facts, port);
        const bool is_lacked = lacks_infiniband && port.transport == Transport::infiniband;
        const bool has_cable =
            port.physical_state == "Polling" && is_disabled_while_empty(facts, port);
        const bool is_down = !port.is_active() && !port.raw_only;
        const bool is_set_up =
            expected.names_port(port) || (is_lacked && (is_used || has_cable)) ||
            (is_down && (has_own_address(facts, port) || is_configured(facts, port)));
        const bool is_saved = in_baseline.contains(port.label());
        const auto was = worked.find(port.label());
        const bool has_worked = was != worked.end() && is_missed(facts, port, was->second, fault);
        if (!is_set_up && !is_saved && !too_few) {
            if (!has_worked) fault.severity = Severity::warning;
            // Every host of a subnet that has no manager would drain itself.
            if (has_worked && fault.code == Code::no_subnet_manager) fault.where = Where::fabric;
        }
        if (has_worked && !too_few && !expected.names_port(port) && fault.where == Where::local &&
            check_of(fault.code) != Check::subnet_manager)
            add_acceptance(fault, port.label(),
                           is_set_up ? ExpectedBy::settings_too : ExpectedBy::past_alone);
        if (!fault.is_error() && port.state == PortState::down && !fault.remedy.fix &&
            (is_lacked || port.physical_state == "Polling"))
            fault.remedy.text += " If it is not for use, IGNORE_PORTS silences this.";
        (is_set_up || is_saved || has_worked || is_used || is_lacked ? findings : spare)
            .push_back(std::move(fault));
    }
    if (too_few && (expected.count || findings.empty())) append(findings, std::move(spare));
    return findings;
}

Findings missing_ports(const Facts& facts) {
    const ExpectedPorts expected(facts.settings());
    const auto ports = facts.ports();
    Findings findings;
    const auto add = [&findings](std::string message) {
        findings.push_back(error_finding(Code::no_device, std::move(message), "rdmactl status"));
    };
    if (facts.hardware->devices.empty()) return findings;  // missing_devices() says why
    if (std::ssize(ports) < expected.count)
        add(strf("EXPECT_PORTS is {}, and this host has {}", *expected.count,
                 count_of(ports.size(), "port")));
    const auto all = host::ports_of(facts.hardware->devices);
    for (const auto& name : expected.names)
        if (std::ranges::none_of(all, [&name](const auto& port) { return port.is_named(name); }))
            add(strf("EXPECT_PORTS names {}, and there is no such port", name));
    if (!findings.empty() || !ports.empty() || all.empty()) return findings;
    if (std::ranges::count(all, host::PortRole::ignored, &host::Port::role) > 0)
        return {warning_finding(Code::no_device, "IGNORE_PORTS leaves no port to check",
                                "rdmactl config get IGNORE_PORTS")};
    add(strf("this host has no port for RDMA traffic: {} is for {} alone", all[0].device,
             name_of(all[0].role)));
    return findings;
}

Findings missing_guids(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports())
        if (facts.hardware->device(port.device).node_guid == host::zero_guid &&
            !port_fault(facts, port))
            findings.push_back(about(
                port.label(),
                warning_finding(
                    Code::guid_missing,
                    strf("{} has a node GUID of 0, so verbs work on it but rdma_cm does not",
                         port.label()),
                    strf("Where its physical function is, run `ip link set NETDEV vf N {}`, and "
                         "bind the virtual function again.",
                         port.transport == Transport::infiniband ? "node_guid GUID"
                                                                 : "mac ADDRESS"))));
    return findings;
}

Findings missing_port_mapper(const Facts& facts) {
    if (*facts.port_mapper_runs) return {};
    return {warning_finding(
        Code::port_mapper_absent,
        "iwpmd is not running, so iWARP connections may take TCP ports that this host uses",
        fix_until_reboot("systemctl start iwpmd.service"))};
}

}  // namespace

std::optional<Finding> port_fault(const Facts& facts, const host::Port& port) {
    if (port.is_silent()) return why_silent(facts, port);
    if (port.raw_only) return about(port.label(), why_raw_only(facts, port));
    const bool trained = port.state == PortState::init || port.state == PortState::armed;
    if (trained && port.transport == Transport::infiniband)
        return about(port.label(), why_not_active(facts, port));
    if (!port.is_active()) return about(port.label(), why_down(facts, port));
    if (port.link_layer != host::LinkLayer::ethernet) return std::nullopt;
    // The master takes the packets before a software device sees them.
    if (!facts.hardware->interface(port.netdev).master.empty() &&
        (facts.hardware->device(port.device).software || !has_address(facts, port)))
        return about(port.label(), why_enslaved(facts, port));
    if (has_address(facts, port)) return std::nullopt;
    return about(port.label(), why_no_address(port));
}

bool is_in_use(const Facts& facts, const host::Port& port) {
    if (port.is_silent() || port.state == PortState::init || port.state == PortState::armed ||
        has_address(facts, port) || had_a_link(facts, port) ||
        (!port.is_active() &&
         (is_configured(facts, port) || present_worked_ports(facts).contains(port.label()))))
        return true;
    const bool on_purpose = port.raw_only || (port.link_layer == host::LinkLayer::ethernet &&
                                              facts.hardware->interface(port.netdev).switched_off);
    return !on_purpose && most_of_its_kind_work(facts, port);
}

Rules port_rules() {
    return {
        {has<&Facts::hardware>, missing_ports},
        {has<&Facts::hardware>, faulty_ports},
        {has<&Facts::hardware>, missing_guids},
        {has<&Facts::port_mapper_runs>, missing_port_mapper},
    };
}

}  // namespace rdmactl::health
