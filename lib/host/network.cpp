#include "host/network.hpp"

#include <arpa/inet.h>
#include <linux/pkt_sched.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>

#include "host/netlink.hpp"

namespace rdmactl::host {
namespace {

constexpr size_t ipv4_offset = 12;

Ip from_bytes(const void* raw, size_t size) {
    return Ip::of({static_cast<const uint8_t*>(raw), size});
}

Ip masked(Ip ip, int prefix) {
    const int kept = prefix + (ip.is_ipv4() ? 96 : 0);
    for (int i = 0; i < std::ssize(ip.bytes); ++i)
        ip.bytes[i] &= 0xff00 >> std::clamp(kept - 8 * i, 0, 8);
    return ip;
}

// `direction` says whether the packet would leave by `netdev` or arrive on it, if one is named.
std::optional<Route> ask_for_route(const Ip& from, const Ip& to, uint16_t direction,
                                   const std::string& netdev) {
    const unsigned wanted = netdev.empty() ? 0 : if_nametoindex(netdev.c_str());
    if (!netdev.empty() && wanted == 0) return std::nullopt;
    const auto fill = [&](nlmsghdr* request) {
        auto& header = *static_cast<rtmsg*>(mnl_nlmsg_put_extra_header(request, sizeof(rtmsg)));
        header.rtm_family = to.is_ipv4() ? AF_INET : AF_INET6;
        const auto put = [request](uint16_t type, const Ip& ip) {
            const auto raw = ip.own_bytes();
            mnl_attr_put(request, type, raw.size(), raw.data());
            return static_cast<unsigned char>(8 * raw.size());
        };
        header.rtm_dst_len = put(RTA_DST, to);
        if (!from.is_unspecified()) header.rtm_src_len = put(RTA_SRC, from);
        if (wanted == 0) return;
        mnl_attr_put_u32(request, direction, wanted);
        // Otherwise IPv4 takes any address to be on the link of an interface that was named.
        if (direction == RTA_OIF) header.rtm_flags = RTM_F_FIB_MATCH;
    };
    Route route;
    const auto take = [&route](const nlmsghdr* message) {
        const auto attributes = Attributes::of(message, sizeof(rtmsg));
        const auto address = [&attributes](int type) { return Ip::of(attributes.bytes(type)); };
        route = {.netdev = attributes.has(RTA_OIF) ? interface_name(attributes.u32(RTA_OIF)) : "",
                 .gateway = address(RTA_GATEWAY),
                 .source = address(RTA_PREFSRC),
                 .is_local = header_of<rtmsg>(message).rtm_type == RTN_LOCAL};
        for (const auto& metrics : attributes.nests(RTA_METRICS))
            route.mtu = static_cast<int>(metrics.u32(RTAX_MTU));
    };
    if (!ask_netlink(NETLINK_ROUTE, RTM_GETROUTE, NLM_F_ACK, fill, take)) return std::nullopt;
    return route;
}

}  // namespace

std::optional<Ip> Ip::parse(const std::string& text) {
    in6_addr raw{};
    if (inet_pton(AF_INET, text.c_str(), &raw) == 1) return from_bytes(&raw, sizeof(in_addr));
    if (inet_pton(AF_INET6, text.c_str(), &raw) == 1) return from_bytes(&raw, sizeof raw);
    return std::nullopt;
}

Ip Ip::of(std::span<const uint8_t> raw) {
    Ip ip;
    if (raw.size() == sizeof(in_addr)) ip.bytes[10] = ip.bytes[11] = 0xff;
    if (raw.size() == sizeof(in_addr) || raw.size() == sizeof(in6_addr))
        std::ranges::copy(raw, ip.bytes.end() - std::ssize(raw));
    return ip;
}

std::span<const uint8_t> Ip::own_bytes() const {
    return std::span(bytes).subspan(is_ipv4() ? ipv4_offset : 0);
}

Ip Ip::of(const sockaddr_storage& address) {
    if (address.ss_family == AF_INET)
        return from_bytes(&reinterpret_cast<const sockaddr_in&>(address).sin_addr, sizeof(in_addr));
    if (address.ss_family == AF_INET6)
        return from_bytes(&reinterpret_cast<const sockaddr_in6&>(address).sin6_addr,
                          sizeof(in6_addr));
    return {};
}

bool Ip::is_ipv4() const {
    constexpr std::array<uint8_t, ipv4_offset> mapped{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 0xff, 0xff};
    return std::equal(mapped.begin(), mapped.end(), bytes.begin());
}

bool Ip::is_globally_routable() const {
    // The unicast blocks that IANA's special-purpose registries mark as not globally reachable.
    for (const char* const block :
         {"10.0.0.0/8", "100.64.0.0/10", "127.0.0.0/8", "169.254.0.0/16", "172.16.0.0/12",
          "192.0.2.0/24", "192.168.0.0/16", "198.18.0.0/15", "198.51.100.0/24", "203.0.113.0/24",
          "240.0.0.0/4", "::1", "2001:2::/48", "2001:db8::/32", "3fff::/20", "fc00::/7",
          "fe80::/10"})
        if (Subnet::parse(block)->contains(*this)) return false;
    return true;
}

std::string Ip::text() const {
    std::array<char, INET6_ADDRSTRLEN> text{};
    inet_ntop(is_ipv4() ? AF_INET : AF_INET6, own_bytes().data(), text.data(), text.size());
    return text.data();
}

std::string Ip::gid_text() const {
    Strings groups;
    for (size_t i = 0; i < bytes.size(); i += 2)
        groups.push_back(strf("{:02x}{:02x}", bytes[i], bytes[i + 1]));
    return join(groups, ":");
}

sockaddr_storage Ip::with_port(uint16_t port, const std::string& netdev) const {
    sockaddr_storage storage{};
    if (is_ipv4()) {
        sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
        std::memcpy(&address.sin_addr, &bytes[ipv4_offset], sizeof address.sin_addr);
        std::memcpy(&storage, &address, sizeof address);
    } else {
        sockaddr_in6 address{.sin6_family = AF_INET6, .sin6_port = htons(port)};
        std::memcpy(&address.sin6_addr, bytes.data(), bytes.size());
        if (is_link_local()) address.sin6_scope_id = if_nametoindex(netdev.c_str());
        std::memcpy(&storage, &address, sizeof address);
    }
    return storage;
}

std::optional<Subnet> Subnet::parse(const std::string& text) {
    const auto slash = text.find('/');
    const auto written = text.substr(0, slash);
    const auto address = Ip::parse(written);
    if (!address) return std::nullopt;
    const int most = address->is_ipv4() ? 32 : 128;
    if (slash == std::string::npos) return Subnet{*address, most};
    auto prefix = parse_int<int>(text.substr(slash + 1)).value_or(-1);
    if (address->is_ipv4() && mentions(written, ":")) prefix -= 96;
    if (prefix < 0 || prefix > most) return std::nullopt;
    return Subnet{*address, prefix};
}

bool Subnet::contains(const Ip& other) const {
    return address.is_ipv4() == other.is_ipv4() && masked(address, prefix) == masked(other, prefix);
}

std::string Subnet::text() const {
    return strf("{}/{}", masked(address, prefix).text(), prefix);
}

std::string interface_name(uint32_t index) {
    std::array<char, IF_NAMESIZE> name{};
    return if_indextoname(index, name.data()) != nullptr ? name.data() : "";
}

Result<std::vector<InterfaceAddress>> read_addresses() {
    std::vector<InterfaceAddress> found;
    const auto take = [&found](const nlmsghdr* message) {
        const auto& header = header_of<ifaddrmsg>(message);
        if (header.ifa_family != AF_INET && header.ifa_family != AF_INET6) return;
        const auto attributes = Attributes::of(message, sizeof header);
        // On a point-to-point link IFA_ADDRESS is the other end.
        auto own = attributes.bytes(IFA_LOCAL);
        if (own.empty()) own = attributes.bytes(IFA_ADDRESS);
        if (own.empty()) return;
        found.push_back({interface_name(header.ifa_index),
                         {Ip::of(own), header.ifa_prefixlen},
                         (header.ifa_flags & IFA_F_PERMANENT) != 0});
    };
    TRY(dump_steadily(RTM_GETADDR, sizeof(ifaddrmsg), [&found] { found.clear(); }, take));
    return found;
}

std::optional<Route> find_route(const Ip& from, const Ip& to, const std::string& through) {
    auto route = ask_for_route(from, to, RTA_OIF, through);
    if (!route || through.empty()) return route;
    if (route->netdev.empty()) route->netdev = through;  // one with several next hops names none
    return route->netdev == through ? route : std::nullopt;
}

std::optional<std::string> route_interface(const Ip& from, const Ip& to,
                                           const std::string& through) {
    const auto route = find_route(from, to, through);
    return route ? std::optional(route->netdev) : std::nullopt;
}

bool accepts_packets(const Ip& from, const Ip& own, const std::string& netdev) {
    const auto route = ask_for_route(from, own, RTA_IIF, netdev);
    return route && route->is_local;
}

std::vector<Neighbour> read_neighbours(const std::string& netdev) {
    const auto index = static_cast<int>(if_nametoindex(netdev.c_str()));
    std::vector<Neighbour> found;
    const auto take = [&](const nlmsghdr* message) {
        const auto& header = header_of<ndmsg>(message);
        const auto attributes = Attributes::of(message, sizeof header);
        const auto address = attributes.bytes(NDA_DST);
        Strings octets;
        for (const auto octet : attributes.bytes(NDA_LLADDR))
            octets.push_back(strf("{:02x}", octet));
        if (header.ndm_ifindex == index && !octets.empty())
            found.push_back({Ip::of(address), without_ipoib_flags(join(octets, ":")),
                             (header.ndm_state & (NUD_PERMANENT | NUD_NOARP)) != 0});
    };
    (void)dump_routing(RTM_GETNEIGH, sizeof(ndmsg), take);
    return found;
}

std::string without_ipoib_flags(std::string mac) {
    constexpr size_t ipoib_octets = 20;
    if (mac.size() == 3 * ipoib_octets - 1) mac.replace(0, 2, "00");
    return mac;
}

std::vector<Qdisc> read_qdiscs() {
    std::vector<Qdisc> found;
    const auto take = [&found](const nlmsghdr* message) {
        const auto& header = header_of<tcmsg>(message);
        const auto attributes = Attributes::of(message, sizeof header);
        // The kernel's default ones have no handle.
        if (const auto counts = decode<tc_stats>(attributes.bytes(TCA_STATS));
            counts && header.tcm_handle != 0)
            found.push_back({interface_name(header.tcm_ifindex), header.tcm_handle,
                             attributes.text(TCA_KIND), counts->drops, counts->qlen});
    };
    (void)dump_routing(RTM_GETQDISC, sizeof(tcmsg), take);
    return found;
}

Strings bond_members(const Root& root, std::string_view netdev) {
    return split(root.attribute(strf("/sys/class/net/{}/bonding/slaves", netdev)));
}

Strings physical_interfaces(const Root& root, const std::string& netdev) {
    auto names = bond_members(root, netdev);
    if (names.empty() && !netdev.empty()) names.push_back(netdev);
    return names;
}

Strings upper_interfaces(const Root& root, std::string_view netdev) {
    constexpr std::string_view prefix = "upper_";
    Strings names;
    for (const auto& entry : root.list(strf("/sys/class/net/{}", netdev)))
        if (entry.starts_with(prefix)) names.push_back(entry.substr(prefix.size()));
    return names;
}

Strings vlans_on(const Root& root, std::string_view netdev) {
    auto vlans = upper_interfaces(root, netdev);
    std::erase_if(vlans, [&root](const std::string& name) {
        return !contains(split(root.attribute(strf("/sys/class/net/{}/uevent", name))),
                         "DEVTYPE=vlan");
    });
    return vlans;
}

}  // namespace rdmactl::host
