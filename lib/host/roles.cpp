#include "host/roles.hpp"

#include <algorithm>
#include <set>

#include "base/json.hpp"
#include "host/vpd.hpp"

namespace rdmactl::host {
namespace {

struct Bridges {
    int format = 1;
    std::map<std::string, bool> marked;  // by the PCI address and node GUID of a function
    RDMACTL_FIELDS(Bridges, format, marked)
};

bool may_be_bridge(const Device& device) {
    return device.driver == "mlx5_core" && !device.virtual_function && !device.ports.empty() &&
           device.ports[0].transport == Transport::infiniband;
}

std::string pci_slot(const Device& device) {
    return device.pci.substr(0, device.pci.rfind('.'));
}

// Some functions of a bridge say so in their vital product data. It is slow to read, so each
// function is asked once in a boot.
std::set<std::string> slots_of_bridges(const Root& root, const std::vector<Device>& devices) {
    if (std::ranges::none_of(devices, may_be_bridge)) return {};
    auto known = from_json<Bridges>(root.read(bridges_file).value_or("")).value_or(Bridges{});
    if (known.format != Bridges{}.format) known = {};
    const size_t known_before = known.marked.size();
    std::set<std::string> slots;
    for (const auto& device : devices) {
        if (!may_be_bridge(device)) continue;
        const auto key = strf("{} {}", device.pci, device.node_guid);
        if (!known.marked.contains(key)) {
            if (device.ports[0].is_silent()) continue;
            const auto vpd = read_vpd(root, device);
            if (!vpd) continue;
            known.marked[key] = mentions(*vpd, "SMDL=SW_MNG");
        }
        if (known.marked[key]) slots.insert(pci_slot(device));
    }
    // If this fails, root only has to ask again.
    if (known.marked.size() > known_before)
        std::ignore = root.replace(bridges_file, to_json(known));
    return slots;
}

bool has_verbs(const Root& root, const Device& device) {
    return std::ranges::any_of(root.list("/sys/class/infiniband_verbs"), [&](const auto& node) {
        return root.attribute(strf("/sys/class/infiniband_verbs/{}/ibdev", node)) == device.name;
    });
}

// An SMI device has a port for each plane, all with the GUID of the port that they serve.
void pair_with_smi(const Root& root, Port& port, std::vector<Device>& devices) {
    for (auto& device : devices) {
        if (device.name == port.device || device.ports.empty() || device.ports[0].sm_disabled ||
            port.guid == zero_guid || device.ports[0].guid != port.guid || has_verbs(root, device))
            continue;
        for (auto& plane : device.ports) plane.role = PortRole::smi;
        port.smi_device = device.name;
        port.smi_port = std::ranges::max_element(device.ports, {}, &Port::state)->port;
    }
}

}  // namespace

void assign_roles(const Root& root, std::vector<Device>& devices, const Strings& ignored) {
    const auto bridges = slots_of_bridges(root, devices);
    for (auto& device : devices) {
        for (auto& port : device.ports) {
            if (port.sm_disabled) pair_with_smi(root, port, devices);
            if (port.role != PortRole::fabric) continue;
            if (bridges.contains(pci_slot(device)))
                port.role = PortRole::nvlink;
            else if (port.raw_only && device.ports.size() > 1)
                port.role = PortRole::switchdev;
            else if (contains(ignored, device.pci) ||
                     std::ranges::any_of(ignored, [&](auto& one) { return port.matches(one); }))
                port.role = PortRole::ignored;
        }
    }
}

}  // namespace rdmactl::host
