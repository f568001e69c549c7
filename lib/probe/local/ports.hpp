// What one end knows about its own ports, before a probe and after it. Nothing here opens a device.
#pragma once

#include "api/probe.hpp"
#include "health/facts.hpp"
#include "host/network.hpp"

namespace rdmactl::probe {

// The top bit of a P_Key marks a full member, and the others name the partition.
inline constexpr uint16_t partition_bits = 0x7fff;

// A GID, or an IP address of the port's interface, or both at once.
struct Address {
    std::string text;
    int prefix = 64;
    int gid_index = -1;  // -1 on iWARP, and for an address that has no GID at present
    host::GidType type = host::GidType::ib;
    std::string netdev;
    bool unassigned = false;  // it is a GID on Ethernet, and no interface has it as an address
    RDMACTL_FIELDS(Address, text, prefix, gid_index, type, netdev, unassigned)

    host::Ip ip() const { return host::Ip::parse(text).value_or(host::Ip{}); }
    host::Subnet subnet() const { return {ip(), prefix}; }
};

// An IPoIB interface of a port. rdma_cm uses the partition of the one whose address it is given.
struct IpoibAdvert {
    std::string netdev;
    uint16_t pkey = 0;
    bool up = false;
    bool carrier = false;
    bool enslaved = false;
    Strings addresses;  // ADDRESS/PREFIX
    RDMACTL_FIELDS(IpoibAdvert, netdev, pkey, up, carrier, enslaved, addresses)
};

// A port, as it is described to the other end.
struct PortAdvert {
    std::string device;
    int port = 0;
    host::Transport transport = host::Transport::roce;
    bool software = false;
    bool active = false;
    int lid = 0;
    int sm_lid = 0;
    std::string netdev;
    int netdev_mtu = 0;
    std::vector<Address> addresses;
    std::vector<uint16_t> pkeys;  // by index, up to the last that is in use
    Findings problems;            // what keeps it from carrying traffic
    bool spare = false;           // it has a problem, and no sign of being meant for use
    bool ignored = false;         // by IGNORE_PORTS or a sandbox, so that only -d chooses it
    bool takes_rdma_cm = true;    // a 0.2.0 caller asks to `listen` only if it is told so
    std::string ipoib;  // ADDRESS/PREFIX of `netdev`, which is all that 0.2.0 knows of IPoIB
    std::optional<std::vector<IpoibAdvert>> ipoib_interfaces;  // absent if they are not known
    RDMACTL_FIELDS(PortAdvert, device, port, transport, software, active, lid, sm_lid, netdev,
                   netdev_mtu, addresses, pkeys, problems, spare, ignored, takes_rdma_cm, ipoib,
                   ipoib_interfaces)

    std::string label() const { return strf("{}/{}", device, port); }
    bool is_usable() const { return problems.empty(); }
    bool can_send_from(const Address& address) const {
        return active && (address.gid_index >= 0 || transport == host::Transport::iwarp);
    }
};

struct PortList {
    std::vector<PortAdvert> ports;  // in PCI order
    Findings findings;              // why there are none
    std::optional<double> reached_others_s_ago;
    RDMACTL_FIELDS(PortList, ports, findings, reached_others_s_ago)
};

std::vector<PortAdvert> adverts_of(const Root& root, const health::Facts& facts);
PortList list_ports();

// The ports that -d, -i and IGNORE_PORTS leave. It is an error if there are none.
Result<Strings> chosen_ports(const std::vector<PortAdvert>& ports, const api::Tuning& tuning);

// What one end saw of an attempt.
struct Evidence {
    host::Counters counters;  // those that changed, and by how much
    uint64_t received = 0;    // messages
    std::string failure;      // the error of a work request, or of connecting
    bool no_neighbour = false;
    bool firewall_refuses = false;
    bool has_route = true;  // through the port's own interface
    std::string routed_by;  // the interface that the routing tables choose
    // rp_filter or arp_filter, if it makes the port's interface ignore hosts routed by another.
    std::string strict_filter;
    std::string neighbour;  // the MAC address that this end has for the other
    bool neighbour_is_static = false;
    bool neighbour_is_proxy = false;  // several other addresses have it too
    std::string mac;                  // of the port's interface
    std::string holder;               // an interface here that has the other end's address
    std::map<std::string, std::string> other_interfaces;  // their MAC addresses, by name
    Findings problems;                                    // of the port, by now
    RDMACTL_FIELDS(Evidence, counters, received, failure, no_neighbour, firewall_refuses, has_route,
                   routed_by, strict_filter, neighbour, other_interfaces, problems,
                   neighbour_is_static, neighbour_is_proxy, mac, holder)
};

// Measures how a port's counters move while it lives.
class CounterWatch {
  public:
    explicit CounterWatch(const PortAdvert& advert);
    host::Counters changes() const;

  private:
    host::Port port_;
    host::Counters before_;
    Deadline fresh_;
};

// Adds the port's present state, and the routes from `own` to `other`.
void investigate(const PortAdvert& advert, const Address& own, const host::Ip& other,
                 Evidence& evidence);

// The cause behind a failure to open a device or to create something on it.
Findings explain(const Error& error, const std::string& device);

}  // namespace rdmactl::probe
