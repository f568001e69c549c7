#include "health/facts.hpp"

#include <algorithm>

namespace rdmactl::health {
namespace {

template <class Member>
void add_member(Member& known, Member& more) {
    if constexpr (is_a<Member, std::map>)
        known.merge(more);
    else if constexpr (is_a<Member, std::vector>)
        append(known, std::move(more));
    else if (more)
        known = std::move(more);
}

}  // namespace

void Facts::add(Facts more) {
    std::apply(
        [&more](auto&... known) {
            std::apply([&known...](auto&... member) { (add_member(known, member), ...); },
                       more.fields());
        },
        fields());
}

const host::Device& DeviceFacts::device(std::string_view name) const {
    static const host::Device none;
    const auto found = std::ranges::find(devices, name, &host::Device::name);
    return found == devices.end() ? none : *found;
}

const InterfaceFacts& DeviceFacts::interface(const std::string& name) const {
    static const InterfaceFacts none;
    const auto found = interfaces.find(name);
    return found == interfaces.end() ? none : found->second;
}

bool AccessFacts::withholds(std::string_view device) const {
    const auto node = std::ranges::find(nodes, device, &NodeFacts::device);
    return node != nodes.end() && !node->is_rdma_cm() &&
           (node->masked || node->open_errno == EPERM) && std::ranges::any_of(nodes, [](auto& one) {
               return one.is_usable() && !one.is_rdma_cm();
           });
}

const config::Config& Facts::settings() const {
    static const config::Config defaults;
    return config ? *config : defaults;
}

std::vector<host::Port> Facts::ports() const {
    auto all = hardware ? host::ports_of(hardware->devices) : std::vector<host::Port>{};
    std::erase_if(all, [](const host::Port& port) { return port.role != host::PortRole::fabric; });
    return all;
}

Strings Facts::netdevs_of(const host::Port& port) const {
    Strings netdevs;
    for (const auto& gid : port.gids)
        if (!gid.is_link_local() && !gid.netdev.empty() && !contains(netdevs, gid.netdev))
            netdevs.push_back(gid.netdev);
    if (hardware) append(netdevs, hardware->interface(port.netdev).vlans);
    if (netdevs.empty() && !port.netdev.empty()) netdevs.push_back(port.netdev);
    return netdevs;
}

bool Facts::leaves_out(std::string_view device) const {
    if (access && access->withholds(device)) return true;
    if (!hardware) return false;
    const auto& its_ports = hardware->device(device).ports;
    return !its_ports.empty() &&
           std::ranges::count(its_ports, host::PortRole::fabric, &host::Port::role) == 0;
}

host::LldpNeighbours Facts::neighbours_of(const host::Port& port) const {
    auto own = neighbours;
    std::erase_if(own, [&](const host::LldpNeighbour& one) {
        return one.netdev != port.netdev &&
               !hardware->interface(port.netdev).members.contains(one.netdev);
    });
    return own;
}

}  // namespace rdmactl::health
