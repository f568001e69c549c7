// Routing tables, and the rules that choose them.
#pragma once

#include <linux/rtnetlink.h>

#include "base/reflect.hpp"
#include "host/netlink.hpp"
#include "host/network.hpp"

namespace rdmactl::host {

// The next hops of a route that has several, in place.
std::vector<rtnexthop*> next_hops(const Attributes& route);

// A route of the main table. One that has several next hops is listed once for each.
struct MainRoute {
    Subnet destination;
    std::string netdev;
    Ip gateway;  // unspecified if the destination is on the link
    uint32_t metric = 0;
    uint32_t mtu = 0;
};

struct RailRoute {
    std::string destination;
    std::string gateway;
    bool is_onlink = false;  // the gateway is in no subnet of the interface
    uint32_t mtu = 0;
    bool is_throw = false;  // the search goes on in the main table
    RDMACTL_FIELDS(RailRoute, destination, gateway, is_onlink, mtu, is_throw)

    auto operator<=>(const RailRoute&) const = default;
};

// A table of ours for one interface. Both lists are sorted.
struct RailTable {
    Strings sources;  // the addresses whose packets a rule sends to it
    std::vector<RailRoute> routes;
    RDMACTL_FIELDS(RailTable, sources, routes)
};

// The number of our table for an interface. It begins with RoCE's UDP port, and is far above those
// that people, VRFs and container networks use.
inline uint32_t rail_table_of(uint32_t index) {
    return 479'100'000 + index;
}

struct Routing {
    std::vector<MainRoute> main;
    // The default routes of other tables than the main one and ours, as a VRF has them.
    std::vector<MainRoute> other_defaults;
    std::map<uint32_t, RailTable> rail_tables;  // by the index of the interface, which may be gone
};

Result<Routing> read_routing();

// The interfaces of the best default route of each family. If the main table has none, those of a
// VRF count, since a host may be managed through one.
Strings default_interfaces(const Routing& routing, const Strings& in_vrfs);

// Changes only what differs.
Result<> write_rail_table(uint32_t index, const RailTable& wanted);

}  // namespace rdmactl::host
