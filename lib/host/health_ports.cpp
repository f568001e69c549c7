// Links, addresses and rates.

#include <net/if.h>

#include <algorithm>

#include "host/health.hpp"

namespace rdmactl::host {
namespace {

using config::Key;

bool has_address(const Port& port) {
    return std::any_of(port.gids.begin(), port.gids.end(),
                       [](const Gid& gid) { return !gid.is_link_local(); });
}

Finding why_down(const Root& root, const Port& port) {
    const auto down = [&port](const std::string& why, std::string remedy) {
        return error_finding(Code::port_down, strf("{} is down: {}", port.label(), why),
                             std::move(remedy));
    };
    const auto* const cable = "Check the cable and the switch port.";
    if (port.link_layer == LinkLayer::infiniband) {
        if (port.physical_state == "Disabled")
            return down("it is disabled", strf("ibportstate -C {0} -P {1} -D 0 {1} enable",
                                               shell_quote(port.device), port.port));
        return down(strf("its physical state is {}", port.physical_state), cable);
    }
    const auto flags =
        parse_int<unsigned>(root.attribute(strf("/sys/class/net/{}/flags", port.netdev)), 16);
    if (flags && (*flags & IFF_UP) == 0)
        return down(strf("{} is switched off", port.netdev),
                    strf("ip link set {} up", shell_quote(port.netdev)));
    return down(strf("{} has no carrier", port.netdev.empty() ? "it" : port.netdev), cable);
}

}  // namespace

std::optional<Finding> check_port(const Root& root, const Port& port) {
    const bool trained = port.state == PortState::init || port.state == PortState::armed;
    if (trained && port.link_layer == LinkLayer::infiniband)
        return error_finding(
            Code::no_subnet_manager,
            strf("{} has a link, but no subnet manager has activated it", port.label()),
            "rdmactl sm start");
    if (port.state != PortState::active) return why_down(root, port);
    // Linux 6.1's software devices stay active when their interface loses its carrier.
    if (port.link_layer == LinkLayer::ethernet &&
        root.attribute(strf("/sys/class/net/{}/carrier", port.netdev)) == "0")
        return why_down(root, port);
    if (port.transport == Transport::roce && !has_address(port))
        return error_finding(
            Code::no_address,
            strf("{} is active, but {} has no IP address, so {}", port.label(),
                 port.netdev.empty() ? "its interface" : port.netdev,
                 port.gids.empty() ? "it has no GID" : "its only GID is link-local"),
            strf("Give it an address on the fabric: ip address add ADDRESS/PREFIX dev {}",
                 shell_quote(port.netdev)));
    return std::nullopt;
}

Findings check_ports(const Root& root, const config::Config& config,
                     const std::vector<Port>& ports) {
    const auto count = config.number(Key::expect_ports);
    const auto names = count ? Strings{} : config.list(Key::expect_ports);
    const auto least_rate = parse_decimal(config.text(Key::expect_rate)).value_or(0);
    std::vector<std::optional<Finding>> faults;
    faults.reserve(ports.size());
    for (const auto& port : ports) faults.push_back(check_port(root, port));
    const auto working = std::count(faults.begin(), faults.end(), std::nullopt);
    const bool too_few = names.empty() && working < count.value_or(1);

    Findings findings;
    Findings unused;
    for (size_t i = 0; i < ports.size(); ++i) {
        const auto& port = ports[i];
        const bool named =
            std::any_of(names.begin(), names.end(),
                        [&port](const std::string& name) { return port.is_named(name); });
        if (auto& fault = faults[i]) {
            // A link or an address shows that somebody meant to use the port.
            const bool in_use = fault->code == Code::no_subnet_manager || has_address(port);
            if (!named && !too_few) fault->severity = Severity::warning;
            (named || in_use ? findings : unused).push_back(std::move(*fault));
        } else if ((named || names.empty()) && port.rate_gbps < least_rate) {
            findings.push_back(error_finding(
                Code::link_degraded,
                strf("{} runs at {} Gb/s, and EXPECT_RATE is {}", port.label(), port.rate_gbps,
                     least_rate),
                "Reseat or replace the cable, and check the speed of the switch port."));
        }
    }
    if (too_few && (count || !has_error(findings))) append(findings, std::move(unused));

    const auto* const see_ports = "rdmactl status";
    if (count && std::ssize(ports) < *count)
        findings.push_back(error_finding(Code::no_device,
                                         strf("EXPECT_PORTS is {}, and this host has {}", *count,
                                              count_of(ports.size(), "port")),
                                         see_ports));
    for (const auto& name : names)
        if (std::none_of(ports.begin(), ports.end(),
                         [&name](const Port& port) { return port.is_named(name); }))
            findings.push_back(error_finding(
                Code::no_device, strf("EXPECT_PORTS names {}, and there is no such port", name),
                see_ports));
    return findings;
}

}  // namespace rdmactl::host
