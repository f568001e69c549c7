// RDMA devices and their ports, from sysfs alone: unlike netlink and libibverbs, reading sysfs
// never loads a module.
#pragma once

#include "base/files.hpp"
#include "host/interfaces.hpp"
#include "host/lldp.hpp"
#include "host/transceiver.hpp"

namespace rdmactl::host {

RDMACTL_ENUM(PortState, unknown, down, init, armed, active)
RDMACTL_ENUM(LinkLayer, ethernet, infiniband, unspecified)
RDMACTL_ENUM(Transport, roce, infiniband, iwarp, efa)
// Only a port of the fabric is checked and probed. roles.hpp explains the others.
RDMACTL_ENUM(PortRole, fabric, ignored, nvlink, switchdev, smi)
RDMACTL_ENUM(GidType, ib, roce_v1, roce_v2)
// Of the firmware, and firmware.hpp has the times. A port is `blocked` if its state would come from
// its interface, which cannot be asked because of another adapter's silence.
RDMACTL_ENUM(Silence, none, blocked, brief, lasting)
// Whether a port may send InfiniBand's subnet management packets. mlx5 refuses those of a virtual
// function and of the second half of a Socket Direct card, and Omni-Path has packets of its own.
RDMACTL_ENUM(SmpAccess, allowed, refused, omni_path)

struct Gid {
    int index = 0;
    std::string gid;      // as sysfs prints it: eight groups of four hex digits
    std::string address;  // the same as an IP address; dotted if it is IPv4-mapped
    GidType type = GidType::ib;
    std::string netdev;
    RDMACTL_FIELDS(Gid, index, gid, address, type, netdev)

    bool is_ipv4() const { return !mentions(address, ":"); }
    bool is_link_local() const { return gid.starts_with("fe80:"); }
};

struct Port {
    std::string device;
    int port = 0;
    PortState state = PortState::unknown;
    std::string physical_state;  // "LinkUp", "Polling", "Disabled", ...
    LinkLayer link_layer = LinkLayer::ethernet;
    Transport transport = Transport::roce;
    double rate_gbps = 0;
    std::string guid;  // "0x" and 16 hex digits; it survives a rename of the device
    int lid = 0;
    int sm_lid = 0;
    std::string netdev;
    std::vector<Gid> gids;  // without the table's holes
    PortRole role = PortRole::fabric;
    bool raw_only = false;     // it has no GID table, and so carries raw packets but no RDMA
    bool sm_disabled = false;  // it may not send subnet management packets itself
    std::string smi_device;    // with smi_port, what sends them in its place
    int smi_port = 0;
    SmpAccess smp_access = SmpAccess::allowed;
    // While it is silent its state, rate and LID are unknown, and nothing may be asked of it.
    Silence silence = Silence::none;
    std::optional<double> rounded_rate_gbps;   // what sysfs says, where the interface knows better
    std::optional<Cable> cable;                // only in the reply of `status -v`
    std::optional<LldpNeighbour> neighbour;    // only in the reply of `status`
    std::optional<PortInterfaces> interfaces;  // absent if they were not read
    RDMACTL_FIELDS(Port, device, port, state, physical_state, link_layer, transport, rate_gbps,
                   guid, lid, sm_lid, netdev, gids, role, raw_only, sm_disabled, smi_device,
                   smi_port, smp_access, silence, rounded_rate_gbps, cable, neighbour, interfaces)

    std::string label() const { return strf("{}/{}", device, port); }
    std::string device_sysfs() const { return "/sys/class/infiniband/" + device; }
    std::string sysfs() const { return strf("{}/ports/{}", device_sysfs(), port); }
    bool is_silent() const { return silence != Silence::none; }
    bool is_active() const { return state == PortState::active; }
    bool has_rc() const { return transport != Transport::efa; }
    // Whether the text is this port's DEV/N, its GUID, or the name of its device.
    bool is_named(std::string_view name) const;
    // The same, or the name of its interface, with the shell's wildcards.
    bool matches(const std::string& pattern) const;
};

struct Device {
    std::string name;
    std::string node_guid;
    std::string driver;  // of the PCI function; rdma_rxe or siw for a software device
    std::string pci;     // the bus address, or empty
    std::string firmware;
    bool software = false;
    std::vector<Port> ports;
    std::string board_id;
    bool virtual_function = false;
    RDMACTL_FIELDS(Device, name, node_guid, driver, pci, firmware, software, ports, board_id,
                   virtual_function)

    std::string sysfs() const { return "/sys/class/infiniband/" + name; }
};

// A virtual function has it until its owner sets one, so it identifies nothing.
inline constexpr std::string_view zero_guid = "0x0000000000000000";

// In PCI order, then by name. It asks no firmware, so the ports lack their links and roles.
std::vector<Device> list_devices(const Root& root);
// With those. `ignored` has the patterns of IGNORE_PORTS.
std::vector<Device> read_devices(const Root& root, const Strings& ignored = {});
// With the roles that rdma.conf gives them.
std::vector<Port> read_ports(const Root& root);
std::vector<Port> ports_of(const std::vector<Device>& devices);
// Gives each port its interfaces.
void add_interfaces(std::vector<Device>& devices, const std::vector<NetLink>& links);

// The software device that `driver` has made on an interface, whatever its name.
const Device* find_soft_device(const std::vector<Device>& devices, std::string_view driver,
                               std::string_view netdev);

// Their PCI addresses.
Strings virtual_functions_of(const Root& root, const Device& device);

// sysfs does not show it, so whoever has been refused leaves a note until the next boot. Each
// refusal puts a line in the kernel's log.
void note_refused_smps(const Root& root, const Port& port);

// The class that NVIDIA's own driver forces on the port's traffic, whatever programs ask for.
std::string forced_class_file(const Port& port);
std::optional<int> read_forced_class(const Root& root, const Port& port);

// The P_Key table by index, zeros included.
std::vector<uint16_t> read_pkeys(const Root& root, const Port& port);

std::string format_guid(uint64_t guid);
// Takes 0x0002c90300001234 and 0002:c903:0000:1234.
std::optional<uint64_t> parse_guid(std::string_view text);

}  // namespace rdmactl::host
