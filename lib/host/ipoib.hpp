// IPoIB interfaces with their settings, addresses and routes, read and set over route netlink.
#pragma once

#include "host/sysctls.hpp"

namespace rdmactl::host {

// An address, a route or a neighbour. Sending the kernel's own message back, as `ip route restore`
// does, keeps every attribute.
struct IpEntry {
    std::string text;     // as `ip` takes it: "10.1.0.1/24", "10.9.0.0/16 via 10.1.0.2"
    std::string message;  // in hex; empty for a leased address, which only its client may add
    RDMACTL_FIELDS(IpEntry, text, message)
};

struct IpoibInterface {
    std::string name;
    uint32_t index = 0;
    std::string port_guid;
    std::string parent;          // empty unless it is a child
    bool made_in_sysfs = false;  // only such a child has the files `pkey`, `mode` and `parent`
    uint16_t pkey = 0;
    bool connected = false;  // the mode; otherwise datagram
    bool umcast = false;
    uint32_t mtu = 0;
    bool up = false;
    bool carrier = false;
    std::string master;                    // its bond or VRF
    std::optional<uint32_t> queue_length;  // txqueuelen, which 0.2.0 did not save
    uint32_t group = 0;
    uint32_t flags = 0;  // of IFF_NOARP, IFF_PROMISC and IFF_ALLMULTI
    std::string alias;
    Strings altnames;
    Strings qdiscs;                   // the kinds of those that somebody has added
    std::vector<IpEntry> addresses;   // without those that the kernel makes itself
    std::vector<IpEntry> routes;      // static ones; the kernel and daemons make the others again
    std::vector<IpEntry> neighbours;  // permanent ones
    bool has_more_routes = false;     // or neighbours, than max_ipoib_routes left room for
    // read_ipoib_interfaces() leaves these two empty.
    Sysctls sysctls;
    std::vector<uint32_t> other_indexes;  // that it has had, and that saved routes may name
    RDMACTL_FIELDS(IpoibInterface, name, index, port_guid, parent, made_in_sysfs, pkey, connected,
                   umcast, mtu, up, carrier, master, queue_length, group, flags, alias, altnames,
                   qdiscs, addresses, routes, neighbours, has_more_routes, sysctls, other_indexes)
};
using IpoibInterfaces = std::vector<IpoibInterface>;

inline constexpr size_t max_ipoib_routes = 4096;

// Those of this network namespace, each parent before its children.
Result<IpoibInterfaces> read_ipoib_interfaces(const Root& root);

// `root` must have a writable /sys. A child that is made there gets the kernel's name, PARENT.PKEY.
Result<> add_ipoib_child(const Root& root, const IpoibInterface& child);
Result<> set_ipoib_mode(uint32_t index, bool connected, bool umcast);
// `attribute` is one of the IFLA_ constants.
Result<> set_link(uint32_t index, uint16_t attribute, uint32_t value);
Result<> set_link(uint32_t index, uint16_t attribute, const std::string& text);
Result<> set_link_master(uint32_t index, const std::string& master);
Result<> add_link_altname(uint32_t index, const std::string& name);
// Changes only the IFF_ flags in `mask`.
Result<> set_link_flags(uint32_t index, uint32_t mask, uint32_t flags);
Result<> add_address(uint32_t index, const IpEntry& address);
Result<> add_neighbour(uint32_t index, const IpEntry& neighbour);
// `indexes` maps the interface indexes of the time when the route was read to the present ones.
Result<> add_route(const std::map<uint32_t, uint32_t>& indexes, const IpEntry& route);

}  // namespace rdmactl::host
