#include "host/gids.hpp"

#include <arpa/inet.h>

#include <algorithm>

namespace rdmactl::host {
namespace {

std::optional<Gid> read_gid(const Root& root, const Port& port, int index) {
    Gid gid{.index = index, .gid = root.attribute(strf("{}/gids/{}", port.sysfs(), index))};
    in6_addr raw{};
    if (inet_pton(AF_INET6, gid.gid.c_str(), &raw) != 1) return std::nullopt;
    // An unused entry is all zeros, but on InfiniBand it keeps the subnet prefix.
    const bool no_interface_id = raw.s6_addr32[2] == 0 && raw.s6_addr32[3] == 0;
    if (IN6_IS_ADDR_UNSPECIFIED(&raw) ||
        (no_interface_id && (gid.is_link_local() || port.transport == Transport::infiniband)))
        return std::nullopt;

    gid.address = Ip::parse(gid.gid).value_or(Ip{}).text();
    if (port.link_layer == LinkLayer::ethernet)
        gid.netdev = root.attribute(strf("{}/gid_attrs/ndevs/{}", port.sysfs(), index));
    if (port.transport == Transport::roce) {
        const auto type = root.attribute(strf("{}/gid_attrs/types/{}", port.sysfs(), index));
        gid.type = mentions(type, "v2") ? GidType::roce_v2 : GidType::roce_v1;
    }
    return gid;
}

}  // namespace

std::vector<Gid> GidTables::read(const Port& port) {
    std::vector<Gid> gids;
    while (auto gid = read_gid(root_, port, static_cast<int>(gids.size())))
        gids.push_back(std::move(*gid));
    if (is_whole_soft_roce_table(port, gids)) return gids;

    const auto first_hole = std::ssize(gids);
    for (const auto& name : root_.list(port.sysfs() + "/gids"))
        if (const auto index = parse_int<int>(name); index > first_hole)
            if (auto gid = read_gid(root_, port, *index)) gids.push_back(std::move(*gid));
    std::ranges::sort(gids, {}, &Gid::index);
    return gids;
}

// Soft-RoCE's table has 1,024 entries, and reading them takes longer than all the rest of `status`.
// After the default GID it has one for each address of its interface and of those stacked on that,
// so once all of these are found there is no other that it could use.
bool GidTables::is_whole_soft_roce_table(const Port& port, const std::vector<Gid>& gids) {
    if (gids.empty() || !root_.is_live()) return false;
    const auto parent = root_.attribute(strf("/sys/class/infiniband/{}/parent", port.device));
    if (parent.empty()) return false;
    if (!addresses_) addresses_ = read_addresses().value_or(std::vector<InterfaceAddress>{});

    Strings netdevs{parent};
    for (size_t i = 0; i < netdevs.size(); ++i)
        add_all_new(netdevs, upper_interfaces(root_, netdevs[i]));
    // With no address at all, they could not be read or are in another network namespace.
    bool has_address = false;
    for (const auto& address : *addresses_) {
        if (!contains(netdevs, address.netdev)) continue;
        has_address = true;
        if (std::ranges::none_of(gids, [&address](const Gid& gid) {
                return gid.netdev == address.netdev && Ip::parse(gid.gid) == address.subnet.address;
            }))
            return false;
    }
    return has_address;
}

}  // namespace rdmactl::host
