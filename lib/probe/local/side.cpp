#include "probe/local/side.hpp"

#include <netinet/in.h>

#include "base/handle.hpp"

namespace rdmactl::probe {
namespace {

// Makes replies from the port's address leave by the port's interface.
Remedy source_routing(const Side& side, const std::string& other) {
    const auto subnet = side.address.subnet();
    if (!subnet.contains(host::Ip::parse(other).value_or(host::Ip{})))
        return strf(
            "Use the RDMA device of the interface that reaches {}, or give {} an address in the "
            "other end's subnet.",
            other, side.address.netdev);
    // Each address needs a routing table of its own, and the number does not matter.
    const int table = 1000 + (subnet.address.bytes[14] << 8 | subnet.address.bytes[15]);
    return fix_until_reboot(
        strf("{0} route replace {1} dev {2} table {3} && {0} rule add from {4} table {3}",
             subnet.address.is_ipv4() ? "ip" : "ip -6", subnet.text(),
             shell_quote(side.address.netdev), table, subnet.address.text()),
        Jobs::disturbed);
}

}  // namespace

std::string Side::title() const {
    if (port.transport == host::Transport::infiniband && address.netdev.empty())
        return strf("{} (LID {})", port.label(), port.lid);
    return strf("{} ({})", port.label(), address.text);
}

host::PortInterface Side::interface() const {
    for (const auto& one : port.interfaces.value_or(host::PortInterfaces{}))
        if (one.name == address.netdev) return one;
    return {};
}

std::optional<Address> Side::rdma_cm_address(const std::string& wanted) const {
    auto own = port.transport == host::Transport::infiniband
                   ? parse_address(port.ipoib, port.netdev)
                   : address;
    if (wanted.empty() || (own && own->text == wanted)) return own;
    for (const auto& interface : port.interfaces.value_or(host::PortInterfaces{}))
        for (const auto& found : ip_addresses(interface))
            if (found.text == wanted) return found;
    return std::nullopt;
}

std::vector<Address> ip_addresses(const host::PortInterface& interface) {
    std::vector<Address> found;
    for (const auto& text : interface.addresses)
        if (auto address = parse_address(text, interface.name))
            found.push_back(std::move(*address));
    return found;
}

std::optional<Address> parse_address(const std::string& with_prefix, const std::string& netdev) {
    const auto subnet = host::Subnet::parse(with_prefix);
    if (!subnet) return std::nullopt;
    return Address{.text = subnet->address.text(), .prefix = subnet->prefix, .netdev = netdev};
}

std::optional<Finding> cause_at_end(const Side& side, const std::string& other,
                                    const Evidence& evidence) {
    if (!evidence.problems.empty()) return evidence.problems.front();
    if (side.address.unassigned)
        return error_finding(
            Code::no_address,
            strf("GID {} of {} is not an address of {}{}", side.address.gid_index, side.title(),
                 side.address.netdev,
                 side.address.ip().is_link_local() ? ", as when IPv6 is off there" : ""),
            "Choose a GID that an address backs: leave out -g, or see `rdmactl status`.");
    if (evidence.firewall_refuses)
        return error_finding(Code::rdma_traffic_blocked,
                             strf("TCP passes, but the firewall drops outbound RoCE from {} to {}: "
                                  "sending to UDP port 4791 is not permitted",
                                  side.title(), other),
                             "Allow outbound UDP port 4791; see: nft list ruleset");
    const auto& netdev = side.address.netdev;
    const bool elsewhere = !evidence.routed_by.empty() && evidence.routed_by != netdev;
    if (elsewhere && (!evidence.strict_filter.empty() || !evidence.has_route))
        return error_finding(Code::route_mismatch,
                             strf("{} is on {}, but the route to {} leaves by {}{}", side.title(),
                                  netdev, other, evidence.routed_by,
                                  evidence.has_route ? strf(", and {} then ignores it on {}",
                                                            evidence.strict_filter, netdev)
                                                     : ""),
                             source_routing(side, other));
    if (evidence.has_route) return std::nullopt;
    if (side.address.subnet().contains(host::Ip::parse(other).value_or(host::Ip{})))
        return error_finding(Code::route_mismatch,
                             strf("{} has no route to {} through {}", side.title(), other, netdev),
                             source_routing(side, other));
    return error_finding(
        Code::no_address,
        strf("{} has no address in the subnet of {}, and no route to it", side.title(), other),
        strf("Give {} an address in that subnet, or a route to it.", netdev));
}

bool firewall_refuses_roce(const Side& from, const host::Ip& to, int tclass) {
    if (!from.port.software || from.port.transport != host::Transport::roce) return false;
    const auto& netdev = from.address.netdev;
    const auto source = from.address.ip().with_port(0, netdev);
    const auto target = to.with_port(roce_port, netdev);
    const Fd socket(::socket(source.ss_family, SOCK_DGRAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, netdev.c_str(), netdev.size());
    // A rule may go by the DSCP.
    setsockopt(socket.get(), to.is_ipv4() ? IPPROTO_IP : IPPROTO_IPV6,
               to.is_ipv4() ? IP_TOS : IPV6_TCLASS, &tclass, sizeof tclass);
    if (bind(socket.get(), reinterpret_cast<const sockaddr*>(&source), sizeof source) < 0)
        return false;
    // An empty datagram is no RoCE packet, and the peer discards it. Many tries tell a block from a
    // rule that drops at random.
    for (int i = 0; i < 32; ++i)
        if (sendto(socket.get(), "", 0, 0, reinterpret_cast<const sockaddr*>(&target),
                   sizeof target) == 0 ||
            errno != EPERM)
            return false;
    return true;
}

Findings at_peer(Findings findings) {
    for (auto& finding : findings) finding.where = Where::peer;
    return findings;
}

}  // namespace rdmactl::probe
