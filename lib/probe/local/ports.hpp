// What one end knows about its own ports. Nothing here opens a device.
#pragma once

#include "api/probe.hpp"
#include "health/facts.hpp"
#include "host/network.hpp"

namespace rdmactl::probe {

using host::partition_bits;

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

// Of a port, and of each interface, so that a host with many ports fits in a reply.
inline constexpr size_t max_told_interfaces = 16;
inline constexpr size_t max_told_addresses = 8;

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
    std::optional<host::PortInterfaces> interfaces;  // absent if they are not known
    bool lacks_ipoib_module = false;
    bool pins_flows = false;  // its driver takes the UDP source port from the flow label
    RDMACTL_FIELDS(PortAdvert, device, port, transport, software, active, lid, sm_lid, netdev,
                   netdev_mtu, addresses, pkeys, problems, spare, ignored, takes_rdma_cm, ipoib,
                   interfaces, lacks_ipoib_module, pins_flows)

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

// The cause behind a failure to open a device or to create something on it.
Findings explain(const Error& error, const std::string& device);

}  // namespace rdmactl::probe
