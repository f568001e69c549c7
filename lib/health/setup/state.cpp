#include "health/setup/state.hpp"

#include <sys/stat.h>

#include "base/json.hpp"

namespace rdmactl::health {
namespace {

// sysfs gives a directory another number each time that it is made.
std::string instance_of_device(const Root& root, const host::Device& device) {
    Strings numbers;
    for (const auto& directory : {device.sysfs(), std::string("/sys/module/rdma_cm")})
        if (struct stat status{}; stat(root.path(directory).c_str(), &status) == 0)
            numbers.push_back(std::to_string(status.st_ino));
    return join(numbers, " ");
}

void read_cm_classes(NetworkState& state, const Root& root, const Root& init, const Ledger& ledger,
                     host::CmDirectories directories) {
    for (const auto& device : state.devices)
        for (const auto& port : device.ports) {
            if (port.transport != host::Transport::roce || port.raw_only) continue;
            auto& reading = state.cm_classes[port.label()] = {
                instance_of_device(root, device), host::read_cm_class(init, port, directories)};
            if (reading.value || directories == host::CmDirectories::make_missing) continue;
            const auto last = ledger.cm_classes.find(port.label());
            const bool is_same =
                last != ledger.cm_classes.end() && last->second.instance == reading.instance;
            reading.value = is_same ? last->second.value : 0;
        }
}

Strings carried_by(const Root& root, Strings names) {
    for (size_t i = 0; i < names.size(); ++i)
        add_all_new(names, host::upper_interfaces(root, names[i]));
    return names;
}

void read_sysctls(NetworkState& state, const Root& root) {
    const auto read = [&](const std::string& path) {
        if (const auto value = parse_int<int>(root.attribute("/proc/sys/net/" + path)))
            state.sysctls[path] = *value;
    };
    for (const auto* const name : {"arp_ignore", "arp_announce", "rp_filter"}) {
        read(interface_sysctl("all", name));
        for (const auto& [netdev, interface] : state.interfaces)
            read(interface_sysctl(netdev, name));
    }
    for (const bool is_ipv4 : {true, false})
        for (const auto* const name : {"gc_thresh2", "gc_thresh3"})
            read(neighbour_sysctl(is_ipv4, name));
}

template <class T>
std::string json_or_empty(const std::optional<T>& value) {
    return value ? to_json(*value) : "";
}

template <class Map>
Map::mapped_type value_in(const Map& map, const typename Map::key_type& key) {
    const auto found = map.find(key);
    return found != map.end() ? found->second : typename Map::mapped_type{};
}

}  // namespace

std::string interface_sysctl(std::string_view netdev, std::string_view name) {
    return strf("ipv4/conf/{}/{}", netdev, name);
}

std::string neighbour_sysctl(bool is_ipv4, std::string_view name) {
    return strf("ipv{}/neigh/default/{}", is_ipv4 ? 4 : 6, name);
}

const InterfaceState& NetworkState::interface(const std::string& name) const {
    static const InterfaceState none;
    const auto found = interfaces.find(name);
    return found != interfaces.end() ? found->second : none;
}

int NetworkState::sysctl(const std::string& path) const {
    return value_in(sysctls, path);
}

std::string NetworkState::value_of(const Setting& setting) const {
    const auto& own = interface(setting.netdev);
    switch (setting.kind) {
    case SettingKind::dcbx: return own.dcb.dcbx != 0 ? to_json(own.dcb.dcbx) : "";
    case SettingKind::pause: return json_or_empty(own.pause);
    case SettingKind::ets: return json_or_empty(own.dcb.ets);
    case SettingKind::dscp:
        return own.dcb.pfc_mask ? to_json(value_in(own.dcb.priorities, setting.number)) : "";
    case SettingKind::pfc: return json_or_empty(own.dcb.pfc_mask);
    case SettingKind::mtu: return own.link.index != 0 ? to_json(own.link.interface.mtu) : "";
    case SettingKind::cm_class: return json_or_empty(value_in(cm_classes, setting.port).value);
    case SettingKind::sysctl:
        return sysctls.contains(setting.path) ? to_json(sysctl(setting.path)) : "";
    case SettingKind::routes: return to_json(value_in(routing.rail_tables, setting.number));
    }
    return "";
}

std::string NetworkState::instance_of(const Setting& setting) const {
    if (setting.kind == SettingKind::cm_class) return value_in(cm_classes, setting.port).instance;
    const auto& link = interface(setting.netdev).link;
    // A network manager sets an interface up afresh with each carrier. For a setting that itself
    // takes the carrier away, that is no excuse.
    return setting.disturbs() ? std::to_string(link.index)
                              : strf("{} {}", link.index, link.carrier_changes);
}

Result<NetworkState> read_network_state(const Root& root, const Root& init,
                                        std::vector<host::Device> devices, const SetupKeys& keys,
                                        const Ledger& ledger, host::CmDirectories directories) {
    const auto links = TRY(host::read_links(TRY(host::read_addresses())));
    host::add_interfaces(devices, links);
    NetworkState state{.devices = std::move(devices), .routing = TRY(host::read_routing())};

    Strings in_vrfs;
    for (const auto& link : links)
        if (!link.interface.master.empty() && !link.interface.is_member)
            in_vrfs.push_back(link.interface.name);
    state.default_interfaces = host::default_interfaces(state.routing, in_vrfs);
    // Open vSwitch does not show which of its bridges a port is in.
    for (const auto& link : links)
        if (link.kind == "openvswitch" && contains(state.default_interfaces, link.interface.name))
            add_new(state.default_interfaces, "ovs-system");

    auto names = ledger.uplinks;
    Strings with_qos;
    for (const auto& port : host::ports_of(state.devices)) {
        for (const auto& interface : *port.interfaces) add_new(names, interface.name);
        const auto physical = host::physical_interfaces(root, port.netdev);
        add_all_new(names, physical);
        if (keys.pfc_mask && port.transport == host::Transport::roce)
            add_all_new(with_qos, physical);
    }
    bool needs_classes = keys.traffic_class.has_value();
    for (const auto& entry : ledger.entries) {
        add_new(names, entry.setting.netdev);
        if (entry.setting.key() == config::Key::roce_pfc) add_new(with_qos, entry.setting.netdev);
        needs_classes = needs_classes || entry.setting.kind == SettingKind::cm_class;
    }
    for (const auto& link : links) {
        const auto& name = link.interface.name;
        if (!contains(names, name)) continue;
        auto& own = state.interfaces[name] = {link, host::physical_interfaces(root, name)};
        own.carried = carried_by(root, own.physical);
        if (contains(with_qos, name))
            std::tie(own.dcb, own.pause) = std::pair(host::read_dcb(name), host::read_pause(name));
    }
    read_sysctls(state, root);
    if (needs_classes) read_cm_classes(state, root, init, ledger, directories);
    return state;
}

}  // namespace rdmactl::health
