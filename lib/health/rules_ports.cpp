// Whether each port has a link, an address and a subnet manager.

#include <algorithm>

#include "health/rules.hpp"
#include "host/network.hpp"

namespace rdmactl::health {
namespace {

using host::PortState;
using host::Transport;

InterfaceFacts interface_of(const Facts& facts, const host::Port& port) {
    const auto found = facts.hardware->interfaces.find(port.netdev);
    return found == facts.hardware->interfaces.end() ? InterfaceFacts{} : found->second;
}

// Every cabled port has a link-local address, so that one does not count.
bool has_address(const Facts& facts, const host::Port& port) {
    if (port.transport != Transport::iwarp)
        return !std::ranges::all_of(port.gids, &host::Gid::is_link_local);
    // An iWARP port's GID is its MAC address.
    return std::ranges::any_of(interface_of(facts, port).addresses, [](const std::string& text) {
        return !host::Subnet::parse(text).value_or(host::Subnet{}).address.is_link_local();
    });
}

// Whether somebody meant to use a port that does not work.
bool is_in_use(const Facts& facts, const host::Port& port) {
    if (port.state == PortState::init || port.state == PortState::armed || has_address(facts, port))
        return true;
    if (!facts.is_monitored()) return false;
    const auto past = facts.history->ports.find(port.label());
    return past != facts.history->ports.end() && past->second.dropped;
}

Finding why_down(const Facts& facts, const host::Port& port) {
    const auto down = [&port](const std::string& why, std::string remedy) {
        return error_finding(Code::port_down, strf("{} is down: {}", port.label(), why),
                             std::move(remedy));
    };
    const auto* const cable = "Check the cable and the switch port.";
    if (port.link_layer == host::LinkLayer::infiniband) {
        if (port.physical_state == "Disabled")
            return down("it is disabled", strf("ibportstate -C {0} -P {1} -D 0 {1} enable",
                                               shell_quote(port.device), port.port));
        return down(strf("its physical state is {}", port.physical_state), cable);
    }
    if (interface_of(facts, port).switched_off)
        return down(strf("{} is switched off", port.netdev),
                    strf("ip link set {} up", shell_quote(port.netdev)));
    return down(strf("{} has no carrier", port.netdev.empty() ? "it" : port.netdev), cable);
}

Finding why_not_active(const host::Port& port) {
    return error_finding(
        Code::no_subnet_manager,
        strf("{} has a link, but no subnet manager has activated it", port.label()),
        "rdmactl sm start");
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

}  // namespace

std::optional<Finding> port_fault(const Facts& facts, const host::Port& port) {
    const bool trained = port.state == PortState::init || port.state == PortState::armed;
    if (trained && port.transport == Transport::infiniband)
        return about(port.label(), why_not_active(port));
    if (!port.is_active()) return about(port.label(), why_down(facts, port));
    if (port.transport == Transport::infiniband || has_address(facts, port)) return std::nullopt;
    return about(port.label(), why_no_address(port));
}

// A port matters when EXPECT_PORTS says so or when none works. A spare one is no fault.
Findings faulty_ports(const Facts& facts) {
    const ExpectedPorts expected(facts.settings());
    const auto ports = facts.ports();
    const auto working = std::ranges::count_if(
        ports, [&facts](const auto& port) { return !port_fault(facts, port); });
    const bool too_few = expected.names.empty() && working < expected.count.value_or(1);

    Findings findings;
    Findings spare;
    for (const auto& port : ports) {
        auto fault = port_fault(facts, port);
        if (!fault) continue;
        const bool named = expected.names_port(port);
        if (!named && !too_few) fault->severity = Severity::warning;
        (named || is_in_use(facts, port) ? findings : spare).push_back(std::move(*fault));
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
    for (const auto& name : expected.names)
        if (std::ranges::none_of(ports, [&name](const auto& port) { return port.is_named(name); }))
            add(strf("EXPECT_PORTS names {}, and there is no such port", name));
    return findings;
}

// A port stays active when its last subnet manager dies.
Findings silent_masters(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto subnet = facts.subnets.find(port.label());
        if (!port.is_active() || subnet == facts.subnets.end() || subnet->second.master ||
            subnet->second.error)
            continue;
        const bool runs_here = facts.opensm_units && facts.opensm_units->contains(port.guid);
        findings.push_back(
            about(port.label(),
                  error_finding(
                      Code::no_subnet_manager,
                      strf("{} looks active, but no master subnet manager answers", port.label()),
                      runs_here ? "rdmactl sm restart" : "rdmactl sm start")));
    }
    return findings;
}

}  // namespace rdmactl::health
