#include "host/interfaces.hpp"

#include <linux/rtnetlink.h>
#include <net/if.h>
#include <net/if_arp.h>

#include <algorithm>

#include "host/devices.hpp"
#include "host/netlink.hpp"

namespace rdmactl::host {
namespace {

// A port may have a macvlan for each of thousands of containers.
constexpr size_t max_interfaces_of_a_port = 128;

// linux/if_bonding.h has it, but clashes with net/if.h.
constexpr uint8_t bond_state_backup = 1;

// An IPoIB hardware address is a queue pair's number and a GID.
Ip gid_in(std::span<const uint8_t> address) {
    Ip gid;
    if (address.size() >= gid.bytes.size())
        std::ranges::copy(address.last(gid.bytes.size()), gid.bytes.begin());
    return gid;
}

// Before Linux 5.10, netlink gives the settings only of the children that were made through it.
void describe_ipoib(NetLink& link, const Attributes& attributes,
                    const std::vector<Attributes>& data) {
    constexpr size_t pkey_in_group = 4;
    const auto gid = gid_in(attributes.bytes(IFLA_ADDRESS));
    const auto group = gid_in(attributes.bytes(IFLA_BROADCAST));
    auto& own = link.interface;
    const bool is_connected =
        data.empty() ? Root{}.attribute(strf("/sys/class/net/{}/mode", own.name)) == "connected"
                     : data[0].u16(IFLA_IPOIB_MODE) != 0;
    link.port_guid = format_guid(be64toh(*decode<uint64_t>(std::span(gid.bytes).last(8))));
    own.pkey = be16toh(*decode<uint16_t>(std::span(group.bytes).subspan(pkey_in_group)));
    own.mode = is_connected ? IpoibMode::connected : IpoibMode::datagram;
    own.broadcast_gid = group.text();
}

NetLink describe_link(const ifinfomsg& header, const Attributes& attributes) {
    const bool up = (header.ifi_flags & IFF_UP) != 0;
    NetLink link{{.name = attributes.text(IFLA_IFNAME),
                  .up = up,
                  .carrier = up && attributes.u8(IFLA_CARRIER) != 0,
                  .mtu = static_cast<int>(attributes.u32(IFLA_MTU))}};
    if (const auto master = attributes.u32(IFLA_MASTER))
        link.interface.master = interface_name(master);
    link.index = header.ifi_index;
    link.carrier_changes = attributes.u32(IFLA_CARRIER_CHANGES);
    auto& kind = link.kind;
    std::vector<Attributes> settings;
    for (const auto& info : attributes.nests(IFLA_LINKINFO)) {
        kind = info.text(IFLA_INFO_KIND);
        settings = info.nests(IFLA_INFO_DATA);
        const auto under = info.text(IFLA_INFO_SLAVE_KIND);
        link.interface.is_member = !link.interface.master.empty() && under != "vrf";
        for (const auto& data : info.nests(IFLA_INFO_SLAVE_DATA))
            link.is_backup = under == "bond" && data.u8(IFLA_BOND_SLAVE_STATE) == bond_state_backup;
    }
    if (header.ifi_type == ARPHRD_INFINIBAND && (kind.empty() || kind == "ipoib"))
        describe_ipoib(link, attributes, settings);
    if (kind == "vlan" && !settings.empty()) link.interface.vlan = settings[0].u16(IFLA_VLAN_ID);
    // The index of a parent in another namespace means nothing here.
    if (const auto parent = attributes.u32(IFLA_LINK);
        (link.interface.pkey || link.interface.vlan) && parent != 0 &&
        std::cmp_not_equal(parent, header.ifi_index)) {
        link.interface.is_child = true;
        if (!attributes.has(IFLA_LINK_NETNSID)) link.parent = interface_name(parent);
    }
    return link;
}

PortInterfaces parents_first(PortInterfaces found) {
    std::ranges::stable_sort(found, {}, &PortInterface::is_child);
    found.resize(std::min(found.size(), max_interfaces_of_a_port));
    return found;
}

}  // namespace

int roce_mtu(int interface_mtu) {
    constexpr int headers = 96;
    int mtu = 4096;
    while (mtu > 256 && mtu + headers > interface_mtu) mtu /= 2;
    return mtu;
}

std::string partition_title(int pkey) {
    return strf("partition {:#06x}", pkey | (partition_bits + 1));
}

Result<std::vector<NetLink>> read_links(const std::vector<InterfaceAddress>& addresses) {
    std::map<std::string, std::vector<InterfaceAddress>> by_netdev;
    for (const auto& address : addresses)
        if (!address.subnet.address.is_link_local()) by_netdev[address.netdev].push_back(address);
    std::vector<NetLink> links;
    const auto take = [&](const nlmsghdr* message) {
        const auto& header = header_of<ifinfomsg>(message);
        auto& own =
            links.emplace_back(describe_link(header, Attributes::of(message, sizeof header)))
                .interface;
        for (const auto& [netdev, subnet, is_static] : by_netdev[own.name]) {
            own.addresses.push_back(strf("{}/{}", subnet.address.text(), subnet.prefix));
            own.has_static_address = own.has_static_address || is_static;
        }
    };
    TRY(dump_steadily(RTM_GETLINK, sizeof(ifinfomsg), [&links] { links.clear(); }, take));
    return links;
}

PortInterfaces ipoib_interfaces_of(const std::vector<NetLink>& links,
                                   const std::string& port_guid) {
    PortInterfaces found;
    for (const auto& link : links) {
        if (link.port_guid != port_guid || !link.interface.pkey) continue;
        const auto& member = link.interface;
        found.push_back(member);
        for (const auto& other : links) {
            if (!member.is_member || other.interface.name != member.master) continue;
            auto& bond = found.emplace_back(other.interface);
            std::tie(bond.pkey, bond.mode, bond.is_child, bond.broadcast_gid) =
                std::tie(member.pkey, member.mode, member.is_child, member.broadcast_gid);
            bond.is_standby = link.is_backup && bond.carrier;
        }
    }
    return parents_first(std::move(found));
}

PortInterfaces ethernet_interfaces_of(const std::vector<NetLink>& links, Strings names) {
    PortInterfaces found;
    // The kernel lists a parent before the VLANs that were made on it.
    for (const auto& link : links) {
        const auto& interface = link.interface;
        if (!contains(names, interface.name) &&
            (link.parent.empty() || !contains(names, link.parent)))
            continue;
        add_new(names, interface.name);
        found.push_back(interface);
    }
    return parents_first(std::move(found));
}

}  // namespace rdmactl::host
