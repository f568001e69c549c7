#include "probe/local/ports.hpp"

#include <sys/resource.h>

#include <algorithm>

#include "base/account.hpp"
#include "health/sources.hpp"
#include "health/verdict.hpp"
#include "host/processes.hpp"

namespace rdmactl::probe {
namespace {

std::vector<Address> addresses_of(const host::Port& port, const health::DeviceFacts& hardware) {
    std::vector<Address> addresses;
    // An iWARP port's GID is its MAC address, and is never used.
    if (port.transport != host::Transport::iwarp)
        for (const auto& gid : port.gids)
            addresses.push_back({gid.address, gid.is_ipv4() ? 32 : 64, gid.index, gid.type,
                                 gid.netdev, gid.type == host::GidType::roce_v2});
    if (port.transport == host::Transport::infiniband) return addresses;

    const auto& vlans = hardware.interface(port.netdev).vlans;
    for (const auto& [netdev, interface] : hardware.interfaces) {
        for (const auto& text : interface.addresses) {
            const auto subnet = host::Subnet::parse(text).value_or(host::Subnet{});
            bool has_gid = false;
            for (auto& address : addresses) {
                if (address.netdev != netdev || address.ip() != subnet.address) continue;
                address.prefix = subnet.prefix;
                address.unassigned = false;
                has_gid = true;
            }
            if (!has_gid && (netdev == port.netdev || contains(vlans, netdev)))
                addresses.push_back(
                    {.text = subnet.address.text(), .prefix = subnet.prefix, .netdev = netdev});
        }
    }
    return addresses;
}

void shorten(host::PortInterfaces& interfaces) {
    interfaces.resize(std::min(interfaces.size(), max_told_interfaces));
    for (auto& interface : interfaces) {
        interface.addresses.resize(std::min(interface.addresses.size(), max_told_addresses));
        interface.broadcast_gid.clear();
    }
}

// bnxt_re hands the label to its firmware, and we cannot tell what that makes of it.
bool pins_flows(const Root& root, const host::Device& device) {
    if (device.driver == host::soft_roce.module)
        return !natural_less(root.attribute("/proc/sys/kernel/osrelease"), "5.17");
    return device.driver == "mlx5_core" || device.driver == "ice";
}

PortAdvert advert_of(const Root& root, const health::Facts& facts, const host::Device& device,
                     const host::Port& port) {
    PortAdvert advert{.device = port.device,
                      .port = port.port,
                      .transport = port.transport,
                      .software = device.software,
                      .lid = port.lid,
                      .sm_lid = port.sm_lid,
                      .netdev = port.netdev,
                      .addresses = addresses_of(port, *facts.hardware)};
    if (port.link_layer == host::LinkLayer::ethernet)
        advert.netdev_mtu = facts.hardware->interface(port.netdev).mtu;
    advert.pkeys = host::read_pkeys(root, port);
    while (!advert.pkeys.empty() && (advert.pkeys.back() & partition_bits) == 0)
        advert.pkeys.pop_back();

    const auto problem = health::port_fault(facts, port);
    advert.active = port.is_active();
    if (problem) advert.problems.push_back(*problem);
    advert.spare = problem && !health::is_in_use(facts, port) &&
                   !health::ExpectedPorts(facts.settings()).names_port(port);
    advert.ignored = port.role == host::PortRole::ignored || facts.leaves_out(port.device);
    if (port.transport == host::Transport::infiniband)
        for (const auto& text : facts.hardware->interface(port.netdev).addresses)
            if (advert.ipoib.empty() && !text.starts_with("fe80:")) advert.ipoib = text;
    advert.interfaces = port.interfaces;
    advert.pins_flows = pins_flows(root, device);
    advert.lacks_ipoib_module =
        port.transport == host::Transport::infiniband && !root.exists("/sys/module/ib_ipoib");
    if (advert.interfaces) shorten(*advert.interfaces);
    return advert;
}

// The errors that keep any port from being used, once these sources have been read too.
Findings errors_with(health::Facts& facts, const health::Sources& sources) {
    health::gather_here(facts, sources, {.deadline = Deadline(5s)});
    auto findings = health::evaluate(facts);
    std::erase_if(findings, [](const Finding& one) { return !one.is_error() || one.port; });
    return findings;
}

std::optional<Finding> memlock_finding(const Error& error) {
    rlimit limit{};
    if ((error.number != ENOMEM && error.number != EPERM) ||
        getrlimit(RLIMIT_MEMLOCK, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY)
        return std::nullopt;
    const auto service = host::own_service(Root{});
    auto remedy =
        persistent_fix(strf("rdmactl memlock set unlimited {} {}", service ? "--unit" : "--user",
                            shell_quote(service ? *service : user_name(geteuid()))));
    // Advice, because it has its effect only in the user's own shell.
    if (limit.rlim_max == RLIM_INFINITY && !service) remedy = "ulimit -l unlimited";
    return error_finding(Code::memlock_low,
                         strf("{}; this process may lock only {}", error.message,
                              format_size(static_cast<int64_t>(limit.rlim_cur))),
                         remedy);
}

}  // namespace

std::vector<PortAdvert> adverts_of(const Root& root, const health::Facts& facts) {
    std::vector<PortAdvert> adverts;
    for (const auto& device : facts.hardware.value_or(health::DeviceFacts{}).devices)
        for (const auto& port : device.ports)
            if (port.has_rc() &&
                (port.role == host::PortRole::fabric || port.role == host::PortRole::ignored))
                adverts.push_back(advert_of(root, facts, device, port));
    return adverts;
}

PortList list_ports() {
    health::Facts facts;
    health::gather_here(facts, {health::config_source(), health::hardware_source()}, {});
    const auto ports = facts.ports();
    // Only these tell a port that has failed from a spare one.
    if (!std::ranges::all_of(ports, &host::Port::is_active))
        health::gather_here(facts, {health::counters_source(), health::service_source()}, {});
    PortList list{.ports = adverts_of({}, facts)};
    if (!list.ports.empty()) return list;
    if (!ports.empty())
        return {.findings = {error_finding(
                    Code::unsupported,
                    strf("{} is an EFA device, which has no RC queue pairs to probe with",
                         ports[0].device),
                    "Test it with fi_pingpong from libfabric.")}};
    list.findings = errors_with(facts, {health::modules_source(), health::service_source()});
    if (list.findings.empty())
        list.findings = {error_finding(Code::no_device, "there is no RDMA port", "rdmactl doctor")};
    return list;
}

Result<Strings> chosen_ports(const std::vector<PortAdvert>& ports, const api::Tuning& tuning) {
    Strings all;
    Strings chosen;
    for (const auto& port : ports) {
        all.push_back(port.label());
        const bool named = tuning.device.empty()
                               ? !port.ignored
                               : tuning.device == port.device || tuning.device == port.label();
        if (named && tuning.ib_port.value_or(port.port) == port.port)
            chosen.push_back(port.label());
    }
    if (!chosen.empty()) return chosen;
    if (tuning.device.empty() && std::ranges::all_of(ports, &PortAdvert::ignored))
        return fail(Code::no_device, "IGNORE_PORTS leaves no port to probe", "Name one with -d.");
    return fail(
        Code::no_device,
        strf("{} not found; this host has {}",
             tuning.ib_port
                 ? strf("port {}/{}", tuning.device.empty() ? "*" : tuning.device, *tuning.ib_port)
                 : "device " + tuning.device,
             join(all)),
        "rdmactl status");
}

Findings explain(const Error& error, const std::string& device) {
    if (error.code == Code::refused)
        return {warning_finding(Code::unknown, error.message, error.remedy)};
    if (error.number == 0) return {to_finding(error)};

    health::Facts facts;
    health::Sources sources{health::access_source(), health::cgroup_source()};
    if (error.number == ENODEV)
        sources = {health::modules_source(), health::hardware_source(), health::access_source(),
                   health::verbs_source()};
    if (auto findings = errors_with(facts, sources); !findings.empty()) return findings;
    if (auto finding = memlock_finding(error)) return {*finding};
    return {
        error_finding(Code::unknown, strf("{}: {}", device, error.message), "journalctl -k -n 20")};
}

}  // namespace rdmactl::probe
