// IP addresses and routes. Unlike RDMA netlink, route netlink loads no module.
#pragma once

#include <netinet/in.h>

#include <array>
#include <span>

#include "base/files.hpp"

namespace rdmactl::host {

// IPv4 is held in its mapped form, so the bytes are also a GID.
struct Ip {
    std::array<uint8_t, 16> bytes{};

    static std::optional<Ip> parse(const std::string& text);
    static Ip of(const sockaddr_storage& address);
    static Ip of(std::span<const uint8_t> raw);  // unspecified unless it has 4 or 16 bytes

    bool operator==(const Ip&) const = default;
    bool is_unspecified() const { return *this == Ip{}; }
    bool is_ipv4() const;
    bool is_link_local() const { return bytes[0] == 0xfe && (bytes[1] & 0xc0) == 0x80; }
    bool is_globally_routable() const;

    std::span<const uint8_t> own_bytes() const;  // 4 or 16
    std::string text() const;
    std::string gid_text() const;  // as sysfs prints a GID
    // `netdev` is the scope of a link-local address.
    sockaddr_storage with_port(uint16_t port, const std::string& netdev = {}) const;
};

struct Subnet {
    Ip address;
    int prefix = 0;  // counted within the address's own family

    // "10.0.0.0/8", or one address.
    static std::optional<Subnet> parse(const std::string& text);
    bool contains(const Ip& other) const;
    bool contains(const Subnet& other) const {
        return prefix <= other.prefix && contains(other.address);
    }
    std::string text() const;  // without the host's bits
};

struct InterfaceAddress {
    std::string netdev;
    Subnet subnet;
    bool is_static = true;  // and not leased
};

// Empty if no interface has this index.
std::string interface_name(uint32_t index);

Result<std::vector<InterfaceAddress>> read_addresses();

struct Route {
    std::string netdev;
    Ip gateway;
    Ip source;    // that the kernel chooses for a sender that has none
    int mtu = 0;  // if the route has its own
    bool is_local = false;
};

// How the kernel sends to `to`, or nothing if there is no route. An unspecified `from` leaves the
// source to the kernel; `through` admits only routes by that interface.
std::optional<Route> find_route(const Ip& from, const Ip& to, const std::string& through = {});
// That route's interface.
std::optional<std::string> route_interface(const Ip& from, const Ip& to,
                                           const std::string& through = {});
// Whether the routing rules and rp_filter let in a packet for `own` that arrives on the interface.
bool accepts_packets(const Ip& from, const Ip& own, const std::string& netdev);

// An entry of the ARP or neighbour discovery table that has a hardware address.
struct Neighbour {
    Ip address;
    std::string mac;
    bool is_static = false;
};

std::vector<Neighbour> read_neighbours(const std::string& netdev);
// The first octet of an IPoIB address changes with the mode, and does not tell whose it is.
std::string without_ipoib_flags(std::string mac);

// A queueing discipline that somebody has added. That of the kind clsact counts for tc's filters.
struct Qdisc {
    std::string netdev;
    uint32_t handle = 0;
    std::string kind;
    uint32_t drops = 0;
    uint32_t queued = 0;  // packets
};

std::vector<Qdisc> read_qdiscs();

// Empty unless the interface is a bond.
Strings bond_members(const Root& root, std::string_view netdev);
// Those, or else the interface itself.
Strings physical_interfaces(const Root& root, const std::string& netdev);
// The VLANs, bridges and the like that are stacked right on the interface.
Strings upper_interfaces(const Root& root, std::string_view netdev);
Strings vlans_on(const Root& root, std::string_view netdev);

}  // namespace rdmactl::host
