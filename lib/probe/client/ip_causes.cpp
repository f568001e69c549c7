#include "probe/client/ip_causes.hpp"

#include <algorithm>

#include "probe/client/diagnosis.hpp"

namespace rdmactl::probe {
namespace {

// Looks for a fault of the first end.
using EndRule = std::optional<Finding> (*)(const IpEnd& end, const IpEnd& other_end);

std::optional<Finding> at_either_end(EndRule rule, const IpEnd& local, const IpEnd& peer) {
    if (auto cause = rule(local, peer)) return cause;
    auto cause = rule(peer, local);
    if (cause && cause->where == Where::local) cause->where = Where::peer;
    return cause;
}

// With ARP off the kernel makes up an entry for every neighbour, which looks like a static one.
std::optional<Finding> arp_is_off(const IpEnd& end, const IpEnd& other_end) {
    const auto& netdev = end.side.address.netdev;
    if (!end.evidence.arp_is_off || (end.evidence.neighbour == other_end.evidence.mac &&
                                     other_end.evidence.neighbour == end.evidence.mac))
        return std::nullopt;
    return error_finding(Code::neighbour_wrong, strf("ARP is switched off on {}", netdev),
                         fix_until_reboot(strf("ip link set dev {} arp on", shell_quote(netdev))));
}

std::optional<Finding> ignores_arp(const IpEnd& end, const IpEnd& other_end) {
    const auto& setting = end.evidence.ignores_arp;
    if (setting.empty() || !other_end.evidence.neighbour.empty()) return std::nullopt;
    return error_finding(
        Code::neighbour_wrong,
        strf("{} answers no ARP request, because {} is 8", end.side.address.netdev, setting),
        fix_until_reboot("sysctl -w " + shell_quote(setting + "=0")));
}

// Linux answers ARP for any of its addresses on any interface, but an RDMA device receives only
// what arrives on its own interface.
std::optional<Finding> wrong_interface(const IpEnd& end, const IpEnd& other_end) {
    const auto& [side, own] = end;
    const auto& other = other_end.evidence;
    for (const auto& [netdev, mac] : own.other_interfaces)
        if (mac == other.neighbour)
            return error_finding(
                Code::route_mismatch,
                strf("{} is on {}, but the other host sends its packets to {}, which is {}",
                     side.title(), side.address.netdev, mac, netdev),
                "Set net.ipv4.conf.all.arp_ignore=1, and clear the other host's neighbour entry.");
    return std::nullopt;
}

bool has_interface(const Evidence& host, const std::string& mac) {
    return mac == host.mac || std::ranges::any_of(host.other_interfaces, [&mac](const auto& one) {
               return one.second == mac;
           });
}

// Whether this end sends to something other than the other end. A release that does not tell its
// MAC address leaves that open.
std::optional<Finding> wrong_holder(const IpEnd& end, const IpEnd& other_end) {
    const auto& [side, own] = end;
    const auto& [other_side, other] = other_end;
    if (own.mac.empty() || other.mac.empty() || has_interface(own, other.mac)) return std::nullopt;
    const auto& address = other_side.address.text;
    if (!own.holder.empty())
        return on_path(Code::duplicate_address, strf("both hosts have the address {}", address),
                       strf("Take {} off the host that should not have it.", address));
    if (own.neighbour.empty() || has_interface(other, own.neighbour)) return std::nullopt;
    const auto forget = strf("ip neighbour delete {} dev {}", other_side.address.ip().text(),
                             shell_quote(side.address.netdev));
    if (own.neighbour_is_static)
        return error_finding(
            Code::neighbour_wrong,
            strf("a static neighbour entry on {} sends {} to {}, but that address is at {}",
                 side.address.netdev, address, own.neighbour, other.mac),
            fix_until_reboot(forget));
    // An IPoIB address ends in its port's GID, and begins with a number that a restart changes.
    if (constexpr size_t gid_at = 12;
        other.mac.size() > 2 * gid_at && own.neighbour.ends_with(other.mac.substr(gid_at)))
        return error_finding(
            Code::neighbour_wrong,
            strf("the neighbour entry for {} on {} is from before that interface restarted",
                 address, side.address.netdev),
            fix_until_reboot(forget));
    if (own.neighbour_is_proxy) return std::nullopt;
    return on_path(
        Code::duplicate_address,
        strf("{} belongs to {}, but {} has answered for it", address, other.mac, own.neighbour),
        strf("Find the host with that MAC address, and take {} off it. Then run: {}", address,
             forget));
}

std::optional<Finding> own_fault(const IpEnd& end, const IpEnd& other_end) {
    return cause_at_end(end.side, other_end.side.address.text, end.evidence);
}

std::optional<Finding> refused_input(const IpEnd& end, const IpEnd& other_end) {
    if (!end.evidence.refuses_input) return std::nullopt;
    const auto& own = end.side.address;
    const auto& other = other_end.side.address.text;
    return error_finding(
        Code::route_mismatch,
        strf("the routing tables refuse packets from {} that arrive on {} for {}", other,
             own.netdev, own.text),
        strf("Look for the rule or the missing local route: ip route get {} from {} iif {}",
             own.text, other, shell_quote(own.netdev)));
}

std::optional<Finding> needless_gateway(const IpEnd& end, const IpEnd& other_end) {
    const auto& other = other_end.side.address;
    if (end.evidence.gateway.empty() || !end.side.address.subnet().contains(other.ip()))
        return std::nullopt;
    return error_finding(
        Code::route_mismatch,
        strf("{} is in the subnet of {}, but the route to it goes through {} on {}", other.text,
             end.side.address.netdev, end.evidence.gateway, end.evidence.routed_by),
        strf("Delete the route that `ip route get fibmatch {}` shows.", other.text));
}

std::optional<Finding> own_queue(const IpEnd& end, const IpEnd& /*other_end*/) {
    if (!end.evidence.queue) return std::nullopt;
    const auto& [netdev, kind, dropped, queued] = *end.evidence.queue;
    const bool is_filter = kind == "clsact" || kind == "ingress";
    return error_finding(
        Code::rdma_traffic_blocked,
        strf("{} on {} {}", is_filter ? "a filter of tc" : strf("the qdisc {}", kind), netdev,
             dropped > 0 ? strf("has dropped {} meanwhile", count_of(dropped, "packet"))
                         : strf("holds back {}", count_of(queued, "packet"))),
        strf("Correct or delete it. See: tc -s qdisc show dev {}", shell_quote(netdev)));
}

// An adapter takes no notice of a route's MTU.
std::optional<Finding> own_narrow_route(const IpEnd& end, const IpEnd& other_end) {
    const int mtu = end.evidence.route_mtu;
    if (!end.side.port.software || mtu == 0 || mtu >= end.side.interface().mtu) return std::nullopt;
    const auto& other = other_end.side.address.text;
    return error_finding(
        Code::large_frames_dropped,
        strf("the route to {} has an MTU of {}, so longer packets are dropped", other, mtu),
        strf("Correct the route that `ip route get {}` shows, or the router that has lowered its "
             "MTU.",
             other));
}

}  // namespace

std::optional<Finding> narrow_route(const IpEnd& local, const IpEnd& peer) {
    return at_either_end(own_narrow_route, local, peer);
}

std::optional<Finding> cause_on_ip_path(const IpEnd& local, const IpEnd& peer) {
    for (const EndRule rule : {arp_is_off, wrong_holder, own_fault, needless_gateway, refused_input,
                               ignores_arp, wrong_interface, own_queue})
        if (auto cause = at_either_end(rule, local, peer)) return cause;
    return std::nullopt;
}

std::optional<Finding> stuck_queue(const IpEnd& local, const IpEnd& peer) {
    return at_either_end(own_queue, local, peer);
}

std::string firewall_hint(const Evidence& local, const Evidence& peer) {
    if (!local.has_firewall && !peer.has_firewall) return "";
    return strf(" {} firewall rules; see `nft list ruleset`.", !peer.has_firewall ? "This host has"
                                                               : !local.has_firewall
                                                                   ? "The peer has"
                                                                   : "Both hosts have");
}

}  // namespace rdmactl::probe
