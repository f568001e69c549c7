#include "host/ipoib.hpp"

#include <arpa/inet.h>
#include <linux/rtnetlink.h>
#include <net/if.h>

#include <algorithm>
#include <cstring>

#include "host/netlink.hpp"
#include "host/routing.hpp"

namespace rdmactl::host {
namespace {

using Bytes = std::span<const uint8_t>;
using Fill = std::function<void(nlmsghdr*)>;

// Headers before Linux 5.5 lack these.
constexpr int new_link_property = 108;  // RTM_NEWLINKPROP
constexpr int property_list = 52;       // IFLA_PROP_LIST
constexpr int alternative_name = 53;    // IFLA_ALT_IFNAME

std::string to_hex(Bytes bytes) {
    std::string hex;
    for (const uint8_t byte : bytes) hex += strf("{:02x}", byte);
    return hex;
}

std::string payload_in_hex(const nlmsghdr* message) {
    return to_hex({&header_of<uint8_t>(message), mnl_nlmsg_get_payload_len(message)});
}

std::string ip_text(Bytes bytes) {
    std::array<char, INET6_ADDRSTRLEN> text{};
    if (bytes.size() == sizeof(in_addr) || bytes.size() == sizeof(in6_addr))
        inet_ntop(bytes.size() == sizeof(in_addr) ? AF_INET : AF_INET6, bytes.data(), text.data(),
                  text.size());
    return text.data();
}

Strings altnames_of(const Attributes& link) {
    Strings names;
    for (const auto& properties : link.nests(property_list))
        for (const auto name : properties.all_bytes(alternative_name))
            names.emplace_back(name.begin(), std::ranges::find(name, 0));
    return names;
}

// The kernel makes a link-local address from a secret, or else from the port's GUID (RFC 4391).
bool is_kernels_link_local(Bytes address, uint32_t flags, const std::string& port_guid) {
    constexpr uint64_t universal_bit = uint64_t{2} << 56;
    const auto identifier = parse_int<uint64_t>(port_guid, 16).value_or(0) | universal_bit;
    return (flags & IFA_F_STABLE_PRIVACY) != 0 ||
           to_hex(address) == strf("fe80000000000000{:016x}", identifier);
}

class IpoibReader {
  public:
    explicit IpoibReader(const Root& root) : root_(root) {}

    Result<IpoibInterfaces> read() {
        TRY(dump<ifinfomsg>(RTM_GETLINK, &IpoibReader::take_link));
        if (found_.empty()) return found_;
        TRY(dump<ifaddrmsg>(RTM_GETADDR, &IpoibReader::take_address));
        TRY(dump<rtmsg>(RTM_GETROUTE, &IpoibReader::take_route));
        TRY(dump<ndmsg>(RTM_GETNEIGH, &IpoibReader::take_neighbour));
        TRY(dump<tcmsg>(RTM_GETQDISC, &IpoibReader::take_qdisc));
        std::ranges::stable_partition(found_, [](const auto& one) { return one.parent.empty(); });
        return found_;
    }

  private:
    template <class Header>
    Result<> dump(int type, void (IpoibReader::*take)(const nlmsghdr*)) {
        return dump_routing(type, sizeof(Header),
                            [this, take](const nlmsghdr* message) { (this->*take)(message); });
    }

    IpoibInterface* find(uint32_t index) {
        const auto found = std::ranges::find(found_, index, &IpoibInterface::index);
        return found != found_.end() ? &*found : nullptr;
    }

    void take_link(const nlmsghdr* message) {
        const auto& header = header_of<ifinfomsg>(message);
        const auto link = Attributes::of(message, sizeof header);
        const auto info = link.nests(IFLA_LINKINFO);
        if (info.empty() || info[0].text(IFLA_INFO_KIND) != "ipoib") return;
        const auto data = info[0].nests(IFLA_INFO_DATA);
        const auto address = link.bytes(IFLA_ADDRESS);  // a queue pair's number, and a GID
        if (data.empty() || address.size() < sizeof(uint64_t)) return;

        const auto name = link.text(IFLA_IFNAME);
        const auto index = static_cast<uint32_t>(header.ifi_index);
        const auto parent = link.u32(IFLA_LINK);
        found_.push_back({.name = name,
                          .index = index,
                          .port_guid = "0x" + to_hex(address.last(sizeof(uint64_t))),
                          .parent = parent == index ? "" : interface_name(parent),
                          .made_in_sysfs = root_.exists(strf("/sys/class/net/{}/parent", name)),
                          .pkey = data[0].u16(IFLA_IPOIB_PKEY),
                          .connected = data[0].u16(IFLA_IPOIB_MODE) != 0,
                          .umcast = data[0].u16(IFLA_IPOIB_UMCAST) != 0,
                          .mtu = link.u32(IFLA_MTU),
                          .up = (header.ifi_flags & IFF_UP) != 0,
                          .carrier = link.u8(IFLA_CARRIER) != 0 && (header.ifi_flags & IFF_UP) != 0,
                          .master = interface_name(link.u32(IFLA_MASTER)),
                          .queue_length = link.u32(IFLA_TXQLEN),
                          .group = link.u32(IFLA_GROUP),
                          .flags = header.ifi_flags & (IFF_NOARP | IFF_PROMISC | IFF_ALLMULTI),
                          .alias = link.text(IFLA_IFALIAS),
                          .altnames = altnames_of(link)});
    }

    void take_address(const nlmsghdr* message) {
        const auto& header = header_of<ifaddrmsg>(message);
        auto* const owner = find(header.ifa_index);
        const bool is_ipv6 = header.ifa_family == AF_INET6;
        if (owner == nullptr || (!is_ipv6 && header.ifa_family != AF_INET)) return;
        const auto address = Attributes::of(message, sizeof header);
        // With a peer, IFA_ADDRESS is the other end.
        const auto own = address.bytes(address.bytes(IFA_LOCAL).empty() ? IFA_ADDRESS : IFA_LOCAL);
        if (is_ipv6 && ((header.ifa_flags & IFA_F_TEMPORARY) != 0 ||
                        (header.ifa_scope == RT_SCOPE_LINK &&
                         is_kernels_link_local(own, address.u32(IFA_FLAGS), owner->port_guid))))
            return;
        const bool permanent = (header.ifa_flags & IFA_F_PERMANENT) != 0;
        // The order decides the source address, and IPv6 lists its newest address first.
        owner->addresses.insert(is_ipv6 ? owner->addresses.begin() : owner->addresses.end(),
                                {strf("{}/{}", ip_text(own), header.ifa_prefixlen),
                                 permanent ? payload_in_hex(message) : ""});
    }

    void take_route(const nlmsghdr* message) {
        const auto& header = header_of<rtmsg>(message);
        if ((header.rtm_family != AF_INET && header.rtm_family != AF_INET6) ||
            (header.rtm_protocol != RTPROT_BOOT && header.rtm_protocol != RTPROT_STATIC) ||
            (header.rtm_flags & RTM_F_CLONED) != 0)
            return;
        const auto route = Attributes::of(message, sizeof header);
        auto* owner = find(route.u32(RTA_OIF));
        for (const auto* hop : next_hops(route))
            if (owner == nullptr) owner = find(hop->rtnh_ifindex);
        if (owner == nullptr || !has_room(*owner)) return;
        auto text = header.rtm_dst_len == 0
                        ? strf("{}/0", header.rtm_family == AF_INET ? "0.0.0.0" : "::")
                        : strf("{}/{}", ip_text(route.bytes(RTA_DST)), header.rtm_dst_len);
        if (const auto gateway = route.bytes(RTA_GATEWAY); !gateway.empty())
            text += " via " + ip_text(gateway);
        if (const auto table = route.u32(RTA_TABLE); table != RT_TABLE_MAIN)
            text += strf(" table {}", table);
        if (const auto metric = route.u32(RTA_PRIORITY)) text += strf(" metric {}", metric);
        owner->routes.push_back({text, payload_in_hex(message)});
    }

    void take_neighbour(const nlmsghdr* message) {
        const auto& header = header_of<ndmsg>(message);
        auto* const owner = find(header.ndm_ifindex);
        if (owner == nullptr || (header.ndm_state & NUD_PERMANENT) == 0 || !has_room(*owner))
            return;
        owner->neighbours.push_back({ip_text(Attributes::of(message, sizeof header).bytes(NDA_DST)),
                                     payload_in_hex(message)});
    }

    // The kernel's default ones have no handle.
    void take_qdisc(const nlmsghdr* message) {
        const auto& header = header_of<tcmsg>(message);
        if (auto* const owner = find(header.tcm_ifindex);
            owner != nullptr && header.tcm_handle != 0)
            owner->qdiscs.push_back(Attributes::of(message, sizeof header).text(TCA_KIND));
    }

    bool has_room(IpoibInterface& owner) {
        owner.has_more_routes = ++routes_ > max_ipoib_routes;
        return !owner.has_more_routes;
    }

    const Root& root_;
    IpoibInterfaces found_;
    size_t routes_ = 0;
};

// Index 0 makes a new link.
Result<> change_link(uint32_t index, const Fill& fill, int type = RTM_NEWLINK) {
    return send_change(type, index == 0 ? NLM_F_CREATE | NLM_F_EXCL : 0, [&](nlmsghdr* request) {
        mnl_nlmsg_put_extra_header(request, sizeof(ifinfomsg));
        header_of<ifinfomsg>(request).ifi_index = static_cast<int>(index);
        fill(request);
    });
}

void put_ipoib_data(nlmsghdr* request, const std::map<uint16_t, uint16_t>& values) {
    auto* const info = mnl_attr_nest_start(request, IFLA_LINKINFO);
    mnl_attr_put_strz(request, IFLA_INFO_KIND, "ipoib");
    auto* const data = mnl_attr_nest_start(request, IFLA_INFO_DATA);
    for (const auto& [type, value] : values) mnl_attr_put_u16(request, type, value);
    mnl_attr_nest_end(request, data);
    mnl_attr_nest_end(request, info);
}

Result<uint32_t> index_of(const std::string& name) {
    if (const auto index = if_nametoindex(name.c_str())) return index;
    return fail(Code::not_found, strf("there is no interface {}", name));
}

// Sends a saved message again, once `adjust` has edited it.
Result<> replay(int type, int flags, const IpEntry& entry, const Fill& adjust) {
    constexpr size_t max_size = 8192;
    const size_t size = entry.message.size() / 2;
    if (size < sizeof(rtmsg) || size > max_size) return fail(Code::unsupported, "it was not saved");
    return send_change(type, NLM_F_CREATE | flags, [&](nlmsghdr* request) {
        auto* const bytes = static_cast<uint8_t*>(mnl_nlmsg_put_extra_header(request, size));
        for (size_t i = 0; i < size; ++i)
            bytes[i] = parse_int<uint8_t>(entry.message.substr(2 * i, 2), 16).value_or(0);
        adjust(request);
    });
}

}  // namespace

Result<IpoibInterfaces> read_ipoib_interfaces(const Root& root) {
    // A dump is interrupted when something changes meanwhile.
    for (int tries_left = 3;; --tries_left) {
        auto found = IpoibReader(root).read();
        if (found || found.error().number != EINTR || tries_left == 0) return found;
    }
}

Result<> add_ipoib_child(const Root& root, const IpoibInterface& child) {
    const auto parent = TRY(index_of(child.parent));
    if (child.made_in_sysfs)
        return root.set_attribute(strf("/sys/class/net/{}/create_child", child.parent),
                                  strf("{:#x}", child.pkey));
    return change_link(0, [&](nlmsghdr* request) {
        mnl_attr_put_strz(request, IFLA_IFNAME, child.name.c_str());
        mnl_attr_put_u32(request, IFLA_LINK, parent);
        put_ipoib_data(request, {{IFLA_IPOIB_PKEY, child.pkey}});
    });
}

Result<> set_ipoib_mode(uint32_t index, bool connected, bool umcast) {
    return change_link(index, [&](nlmsghdr* request) {
        put_ipoib_data(request,
                       {{IFLA_IPOIB_MODE, connected ? IPOIB_MODE_CONNECTED : IPOIB_MODE_DATAGRAM},
                        {IFLA_IPOIB_UMCAST, umcast ? 1 : 0}});
    });
}

Result<> set_link(uint32_t index, uint16_t attribute, uint32_t value) {
    return change_link(index,
                       [&](nlmsghdr* request) { mnl_attr_put_u32(request, attribute, value); });
}

Result<> set_link(uint32_t index, uint16_t attribute, const std::string& text) {
    return change_link(
        index, [&](nlmsghdr* request) { mnl_attr_put_strz(request, attribute, text.c_str()); });
}

Result<> set_link_master(uint32_t index, const std::string& master) {
    return set_link(index, IFLA_MASTER, TRY(index_of(master)));
}

Result<> set_link_flags(uint32_t index, uint32_t mask, uint32_t flags) {
    return change_link(index, [&](nlmsghdr* request) {
        header_of<ifinfomsg>(request).ifi_change = mask;
        header_of<ifinfomsg>(request).ifi_flags = flags;
    });
}

Result<> add_link_altname(uint32_t index, const std::string& name) {
    const auto put_name = [&name](nlmsghdr* request) {
        auto* const properties = mnl_attr_nest_start(request, property_list);
        mnl_attr_put_strz(request, alternative_name, name.c_str());
        mnl_attr_nest_end(request, properties);
    };
    return change_link(index, put_name, new_link_property);
}

Result<> add_address(uint32_t index, const IpEntry& address) {
    return replay(RTM_NEWADDR, NLM_F_EXCL, address,
                  [&](nlmsghdr* request) { header_of<ifaddrmsg>(request).ifa_index = index; });
}

Result<> add_neighbour(uint32_t index, const IpEntry& neighbour) {
    return replay(RTM_NEWNEIGH, NLM_F_REPLACE, neighbour, [&](nlmsghdr* request) {
        header_of<ndmsg>(request).ndm_ifindex = static_cast<int>(index);
    });
}

Result<> add_route(const std::map<uint32_t, uint32_t>& indexes, const IpEntry& route) {
    const auto present = [&indexes](uint32_t index) {
        return indexes.contains(index) ? indexes.at(index) : index;
    };
    // Appended, because each rail may have a route to the same subnet.
    return replay(RTM_NEWROUTE, NLM_F_APPEND, route, [&](nlmsghdr* request) {
        // The other flags report a state, such as "linkdown", and the kernel refuses them.
        header_of<rtmsg>(request).rtm_flags &= RTNH_F_ONLINK;
        const auto attributes = Attributes::of(request, sizeof(rtmsg));
        if (const auto out = attributes.bytes(RTA_OIF); out.size() == sizeof(uint32_t)) {
            const auto index = present(attributes.u32(RTA_OIF));
            std::memcpy(const_cast<uint8_t*>(out.data()), &index, sizeof index);
        }
        for (auto* hop : next_hops(attributes)) {
            hop->rtnh_flags &= RTNH_F_ONLINK;
            hop->rtnh_ifindex = static_cast<int>(present(hop->rtnh_ifindex));
        }
    });
}

}  // namespace rdmactl::host
