// The IP interfaces through which rdma_cm uses a port: IPoIB's, or the Ethernet one with its VLANs.
#pragma once

#include "base/reflect.hpp"
#include "host/network.hpp"

namespace rdmactl::host {

// The top bit of a P_Key marks a full member, and the others name the partition.
inline constexpr uint16_t partition_bits = 0x7fff;
// "partition 0x8042", whichever membership the key has.
std::string partition_title(int pkey);

// The largest of InfiniBand's sizes that fits a frame, with the kernel's allowance for headers.
int roce_mtu(int interface_mtu);

RDMACTL_ENUM(IpoibMode, datagram, connected)

struct PortInterface {
    std::string name;
    std::optional<uint16_t> pkey;  // this and the mode only for IPoIB, or for a bond of it
    std::optional<IpoibMode> mode;
    bool up = false;
    bool carrier = false;
    Strings addresses;  // ADDRESS/PREFIX, without the link-local ones
    int mtu = 0;
    std::optional<int> vlan;
    bool is_child = false;      // a VLAN, or the interface of a further partition
    std::string master;         // the bond, bridge or VRF that it is under
    bool is_member = false;     // of a bond or a bridge, which has the addresses in its place
    bool is_standby = false;    // a bond that sends through another port at present
    std::string broadcast_gid;  // of the group that IPoIB must join, as an IP address
    bool has_static_address = false;
    RDMACTL_FIELDS(PortInterface, name, pkey, mode, up, carrier, addresses, mtu, vlan, is_child,
                   master, is_member, is_standby, broadcast_gid, has_static_address)

    int partition() const { return pkey.value_or(0) & partition_bits; }
};
using PortInterfaces = std::vector<PortInterface>;

// Any network interface of the host.
struct NetLink {
    PortInterface interface;
    std::string parent;
    std::string port_guid;   // for IPoIB
    bool is_backup = false;  // in its bond
    std::string kind;        // "bond", "vlan" and the like; empty for hardware
    uint32_t index = 0;
    uint32_t carrier_changes = 0;
};

// It takes the lock of all network settings.
Result<std::vector<NetLink>> read_links(const std::vector<InterfaceAddress>& addresses);

// Those of the InfiniBand port with this GUID, and the bonds that they are in.
PortInterfaces ipoib_interfaces_of(const std::vector<NetLink>& links, const std::string& port_guid);
// The named ones, and the VLANs on them.
PortInterfaces ethernet_interfaces_of(const std::vector<NetLink>& links, Strings names);

}  // namespace rdmactl::host
