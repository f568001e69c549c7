#include "host/devices.hpp"

#include <fnmatch.h>

#include <algorithm>

#include "config/config.hpp"
#include "host/firmware.hpp"
#include "host/gids.hpp"
#include "host/roles.hpp"

namespace rdmactl::host {
namespace {

constexpr std::string_view class_directory = "/sys/class/infiniband";
constexpr uint32_t capability_sm_disabled = 1U << 10;

// "4: ACTIVE" gives "ACTIVE".
std::string after_colon(std::string_view text) {
    return std::string(trim(text.substr(text.find(':') + 1)));
}

std::vector<int> numbered_entries(const Root& root, const std::string& directory) {
    std::vector<int> numbers;
    for (const auto& name : root.list(directory))
        if (const auto number = parse_int<int>(name)) numbers.push_back(*number);
    std::ranges::sort(numbers);
    return numbers;
}

std::string normal_guid(std::string_view text) {
    const auto guid = parse_guid(text);
    return guid ? format_guid(*guid) : "";
}

std::string netdev_by_mac(const Root& root, const Port& port) {
    const auto digits = [](std::string_view text) {
        return join(split(text, ":"), "").substr(0, 12);
    };
    const auto mac = digits(root.attribute(port.sysfs() + "/gids/0"));
    std::string found;
    for (const auto& name : root.list("/sys/class/net")) {
        // VLANs and bonds share an address, so prefer the interface that the device is named after.
        if (port.device == "siw_" + name) return name;
        if (found.empty() && digits(root.attribute(strf("/sys/class/net/{}/address", name))) == mac)
            found = name;
    }
    return found;
}

std::string find_netdev(const Root& root, const std::string& base, const Port& port,
                        bool software) {
    if (auto parent = root.attribute(base + "/parent"); !parent.empty()) return parent;
    for (const auto& gid : port.gids)
        if (!gid.netdev.empty()) return gid.netdev;
    // A software iWARP device tells only its interface's MAC address, at the start of its GID.
    if (software && port.transport == Transport::iwarp) return netdev_by_mac(root, port);
    for (const auto& name : root.list(base + "/device/net")) {
        const auto index = root.attribute(strf("{}/device/net/{}/dev_port", base, name));
        if (parse_int<int>(index).value_or(0) == port.port - 1) return name;
    }
    return "";
}

std::string refusal_note(const Port& port) {
    return "/run/rdmactl/no-smi/" + port.guid;
}

SmpAccess read_smp_access(const Root& root, const Device& device, const Port& port) {
    if (device.driver == "hfi1") return SmpAccess::omni_path;
    // Only NVIDIA's own driver has this file. It is 0 for a multi-plane port too, which roles.cpp
    // pairs with its SMI device.
    const bool lacks_smi = root.attribute(port.sysfs() + "/has_smi") == "0" && !port.sm_disabled;
    return lacks_smi || (!port.guid.empty() && root.exists(refusal_note(port)))
               ? SmpAccess::refused
               : SmpAccess::allowed;
}

void read_port_attributes(const Root& root, Port& port) {
    const auto attribute = [&](std::string_view name) {
        return root.attribute(strf("{}/{}", port.sysfs(), name));
    };
    const auto state = to_lower(after_colon(attribute("state")));
    port.state = enum_from<PortState>(state == "active_defer" ? "active" : state)
                     .value_or(PortState::unknown);
    port.physical_state = after_colon(attribute("phys_state"));
    if (const auto rate = split(attribute("rate")); !rate.empty())
        port.rate_gbps = parse_decimal(rate[0]).value_or(0);
    if (port.transport != Transport::infiniband) return;
    port.lid = parse_int<int>(attribute("lid"), 16).value_or(0);
    port.sm_lid = parse_int<int>(attribute("sm_lid"), 16).value_or(0);
    const auto capabilities = parse_int<uint32_t>(attribute("cap_mask"), 16).value_or(0);
    port.sm_disabled = (capabilities & capability_sm_disabled) != 0;
}

void read_port_link(const Root& root, const Device& device, Port& port) {
    const auto netdev = "/sys/class/net/" + port.netdev;
    if (has_state_in_firmware(device, port)) {
        const PendingRead pending(root, device.sysfs());
        read_port_attributes(root, port);
    } else if (port.link_layer == LinkLayer::ethernet &&
               root.attribute(netdev + "/carrier") == "0") {
        // On Linux 6.1 a software device would say that it is active, and irdma would log a line.
        port.state = PortState::down;
        port.physical_state = "Disabled";
    } else {
        read_port_attributes(root, port);
        // The kernel rounds the speed to one of InfiniBand's, and Linux 6.1 to at most 100 Gb/s.
        // A bond's speed is the sum of its members'.
        const bool is_own = !device.software && !root.exists(netdev + "/bonding");
        if (const auto mbps = is_own ? parse_decimal(root.attribute(netdev + "/speed")) : 0;
            mbps > 0 && *mbps / 1000 != port.rate_gbps)
            port.rounded_rate_gbps = std::exchange(port.rate_gbps, *mbps / 1000);
    }
    if (port.transport == Transport::infiniband)
        port.smp_access = read_smp_access(root, device, port);
}

Port list_port(const Root& root, const Device& device, int number, GidTables& gid_tables) {
    const auto base = device.sysfs();
    Port port{.device = device.name, .port = number};
    // Go by the link layer, since some RoCE adapters report a LID. ibsim has no such file.
    if (const auto layer = root.attribute(port.sysfs() + "/link_layer"); layer == "Unknown") {
        port.link_layer = LinkLayer::unspecified;
        port.transport = Transport::efa;
    } else if (layer != "Ethernet") {
        port.link_layer = LinkLayer::infiniband;
        port.transport = Transport::infiniband;
    } else if (mentions(root.attribute(base + "/node_type"), "RNIC")) {
        port.transport = Transport::iwarp;
    }

    port.gids = gid_tables.read(port);
    port.raw_only = port.transport == Transport::roce && port.gids.empty() &&
                    root.entries(port.sysfs() + "/gids") == Strings{};
    port.guid = device.node_guid;
    if (port.transport != Transport::iwarp && !port.gids.empty() && port.gids[0].index == 0 &&
        !port.gids[0].is_ipv4())
        port.guid = normal_guid(port.gids[0].gid.substr(port.gids[0].gid.size() / 2 + 1));
    port.netdev = find_netdev(root, base, port, device.software);
    return port;
}

Device list_device(const Root& root, const std::string& name, GidTables& gid_tables) {
    const auto base = strf("{}/{}", class_directory, name);
    Device device{.name = name,
                  .node_guid = normal_guid(root.attribute(base + "/node_guid")),
                  .firmware = root.attribute(base + "/fw_ver")};
    const auto description = root.attribute(base + "/node_desc");
    if (!root.attribute(base + "/parent").empty() || description == "rxe") {
        device.driver = "rdma_rxe";
        device.software = true;
    } else if (description.starts_with("Software iWARP")) {
        device.driver = "siw";
        device.software = true;
    } else if (const auto function = root.link(base + "/device")) {
        device.pci = base_name(*function);
        device.driver = base_name(root.link(base + "/device/driver").value_or(""));
        device.board_id = root.attribute(base + "/board_id");
        device.virtual_function = root.link(base + "/device/physfn").has_value();
    }
    for (const int number : numbered_entries(root, base + "/ports"))
        device.ports.push_back(list_port(root, device, number, gid_tables));
    return device;
}

}  // namespace

bool Port::is_named(std::string_view name) const {
    return name == device || name == label() ||
           (!guid.empty() && guid != zero_guid && normal_guid(name) == guid);
}

bool Port::matches(const std::string& pattern) const {
    return is_named(pattern) ||
           std::ranges::any_of(Strings{device, label(), netdev}, [&](auto& name) {
               return !name.empty() && fnmatch(pattern.c_str(), name.c_str(), 0) == 0;
           });
}

std::vector<Device> list_devices(const Root& root) {
    std::vector<Device> devices;
    GidTables gid_tables(root);
    for (const auto& name : root.list(class_directory))
        devices.push_back(list_device(root, name, gid_tables));
    std::ranges::sort(devices, [](const Device& a, const Device& b) {
        if (a.software != b.software) return b.software;
        return a.pci != b.pci ? a.pci < b.pci : natural_less(a.name, b.name);
    });
    return devices;
}

std::vector<Device> read_devices(const Root& root, const Strings& ignored) {
    auto devices = list_devices(root);
    const auto silent = find_silent_devices(root, devices);
    std::optional<bool> can_ask_interfaces;
    const auto is_blocked = [&](const Device& device, const Port& port) {
        if (silent.empty() || port.link_layer != LinkLayer::ethernet ||
            has_state_in_firmware(device, port))
            return false;
        if (!can_ask_interfaces) can_ask_interfaces = check_network_lock(root).has_value();
        return !*can_ask_interfaces;
    };
    for (auto& device : devices)
        for (auto& port : device.ports)
            if (silent.contains(device.name))
                port.silence = silent.at(device.name);
            else if (is_blocked(device, port))
                port.silence = Silence::blocked;
            else
                read_port_link(root, device, port);
    assign_roles(root, devices, ignored);
    return devices;
}

void add_interfaces(std::vector<Device>& devices, const std::vector<NetLink>& links) {
    for (auto& device : devices)
        for (auto& port : device.ports) {
            Strings named{port.netdev};
            for (const auto& gid : port.gids) add_new(named, gid.netdev);
            port.interfaces = port.link_layer == LinkLayer::infiniband
                                  ? ipoib_interfaces_of(links, port.guid)
                                  : ethernet_interfaces_of(links, named);
        }
}

std::vector<Port> ports_of(const std::vector<Device>& devices) {
    std::vector<Port> ports;
    for (const auto& device : devices)
        ports.insert(ports.end(), device.ports.begin(), device.ports.end());
    return ports;
}

std::vector<Port> read_ports(const Root& root) {
    return ports_of(read_devices(root, config::Config::load(root).list(config::Key::ignore_ports)));
}

const Device* find_soft_device(const std::vector<Device>& devices, std::string_view driver,
                               std::string_view netdev) {
    for (const auto& device : devices)
        if (device.driver == driver && !device.ports.empty() && device.ports[0].netdev == netdev)
            return &device;
    return nullptr;
}

Strings virtual_functions_of(const Root& root, const Device& device) {
    Strings addresses;
    while (const auto link = root.link(
               strf("{}/{}/device/virtfn{}", class_directory, device.name, addresses.size())))
        addresses.push_back(base_name(*link));
    return addresses;
}

void note_refused_smps(const Root& root, const Port& port) {
    if (!port.guid.empty()) std::ignore = root.replace(refusal_note(port), "");
}

std::string forced_class_file(const Port& port) {
    return strf("{}/tc/{}/traffic_class", port.device_sysfs(), port.port);
}

std::optional<int> read_forced_class(const Root& root, const Port& port) {
    // It reads "Global tclass=106", and may go on with classes for single addresses.
    const auto words = split(root.attribute(forced_class_file(port)), " =\n");
    if (words.size() < 3 || words[0] != "Global") return std::nullopt;
    return parse_int<uint8_t>(words[2]);
}

std::vector<uint16_t> read_pkeys(const Root& root, const Port& port) {
    std::vector<uint16_t> pkeys;
    if (port.is_silent()) return pkeys;
    for (const int index : numbered_entries(root, port.sysfs() + "/pkeys")) {
        const auto text = root.attribute(strf("{}/pkeys/{}", port.sysfs(), index));
        pkeys.push_back(parse_int<uint16_t>(text, 16).value_or(0));
    }
    return pkeys;
}

std::string format_guid(uint64_t guid) {
    return strf("{:#018x}", guid);
}

std::optional<uint64_t> parse_guid(std::string_view text) {
    if (text.starts_with("0x") || text.starts_with("0X")) return parse_int<uint64_t>(text, 16);
    const auto digits = join(split(text, ":"), "");
    return digits.size() == 16 ? parse_int<uint64_t>(digits, 16) : std::nullopt;
}

}  // namespace rdmactl::host
