#include "stack/ipoib_settings.hpp"

#include <algorithm>

#include "host/network.hpp"

namespace rdmactl::stack {
namespace {

using host::IpEntry;
using host::IpoibInterface;

// Those that the kernel sets itself: the broadcast group's less IPoIB's header, or that of
// connected mode.
constexpr uint32_t default_mtus[] = {252, 508, 1020, 2044, 4092, 65520};
// Of older and of newer kernels.
constexpr uint32_t default_queue_lengths[] = {256, 1000};

host::Ip ip_of(const IpEntry& address) {
    return host::Subnet::parse(address.text).value_or(host::Subnet{}).address;
}

bool has_own_queue_length(const IpoibInterface& interface) {
    return interface.queue_length && !contains(default_queue_lengths, *interface.queue_length);
}

// For an interface that a stop has set down, but not destroyed. That cost it its IPv6 addresses,
// its routes and its neighbours. Any other difference was made on purpose, and stays.
IpoibInterface as_before_link_down(const IpoibInterface& saved, IpoibInterface now) {
    now.up = now.up || saved.up;
    now.carrier = now.carrier || saved.carrier;
    now.has_more_routes = now.has_more_routes || saved.has_more_routes;
    auto dropped = saved.addresses;
    std::erase_if(dropped, [](const IpEntry& address) { return ip_of(address).is_ipv4(); });
    add_all_new(now.addresses, dropped, &IpEntry::text);
    add_all_new(now.routes, saved.routes, &IpEntry::text);
    add_all_new(now.neighbours, saved.neighbours, &IpEntry::text);
    now.other_indexes = saved.other_indexes;
    return now;
}

}  // namespace

bool is_configured(const IpoibInterface& interface) {
    return interface.up || interface.connected || !interface.parent.empty() ||
           !interface.master.empty() || !interface.addresses.empty();
}

bool has_settings(const IpoibInterface& interface) {
    return is_configured(interface) || interface.umcast || !contains(default_mtus, interface.mtu) ||
           has_own_queue_length(interface) || interface.group != 0 || interface.flags != 0 ||
           !interface.alias.empty() || !interface.altnames.empty() || !interface.qdiscs.empty() ||
           !interface.neighbours.empty() || !interface.sysctls.empty();
}

bool is_link_local(const IpEntry& address) {
    return ip_of(address).is_link_local();
}

const IpoibInterface* find_successor(const IpoibInterface& saved,
                                     const host::IpoibInterfaces& present) {
    std::vector<const IpoibInterface*> alike;
    for (const auto& now : present) {
        if (now.port_guid != saved.port_guid || now.parent.empty() != saved.parent.empty())
            continue;
        // A parent's P_Key is whatever the subnet manager puts first in the port's table.
        if (!saved.parent.empty() && now.pkey != saved.pkey) continue;
        if (now.name == saved.name) return &now;
        // Several children may share a P_Key, but only one of them can be made in sysfs.
        if (saved.parent.empty() || (saved.made_in_sysfs && now.made_in_sysfs))
            alike.push_back(&now);
    }
    // Virtual functions may share a GUID, and then only the name tells them apart.
    return alike.size() == 1 ? alike[0] : nullptr;
}

bool was_readdressed(const IpoibInterface& saved, const IpoibInterface& now) {
    return now.index != saved.index &&
           std::ranges::any_of(now.addresses, [&saved](const IpEntry& address) {
               return !address.message.empty() && !is_link_local(address) &&
                      std::ranges::count(saved.addresses, address.text, &IpEntry::text) == 0;
           });
}

IpoibInterface with_live_settings(IpoibInterface saved, const IpoibInterface& now) {
    if (now.index == saved.index) return as_before_link_down(saved, now);
    // On a new interface, a default value may just not have been restored yet, so the saved one
    // wins.
    if (!contains(default_mtus, now.mtu) || (now.connected && !saved.connected))
        saved.mtu = now.mtu;
    if (has_own_queue_length(now)) saved.queue_length = now.queue_length;
    if (!now.master.empty()) saved.master = now.master;
    if (!now.alias.empty()) saved.alias = now.alias;
    if (now.group != 0) saved.group = now.group;
    saved.connected = saved.connected || now.connected;
    saved.umcast = saved.umcast || now.umcast;
    saved.up = saved.up || now.up;
    saved.flags |= now.flags;
    saved.has_more_routes = saved.has_more_routes || now.has_more_routes;
    for (const auto& [name, value] : now.sysctls) saved.sysctls[name] = value;
    add_all_new(saved.altnames, now.altnames);
    add_all_new(saved.qdiscs, now.qdiscs);
    add_all_new(saved.addresses, now.addresses, &IpEntry::text);
    add_all_new(saved.routes, now.routes, &IpEntry::text);
    add_all_new(saved.neighbours, now.neighbours, &IpEntry::text);
    add_all_new(saved.other_indexes, {now.index});
    return saved;
}

host::IpoibInterfaces merged_ipoib(const host::IpoibInterfaces& earlier,
                                   const host::IpoibInterfaces& live) {
    auto all = live;
    for (const auto& saved : earlier) {
        const auto* const now = find_successor(saved, live);
        if (now == nullptr) {
            add_all_new(all, {saved}, &IpoibInterface::name);
            continue;
        }
        auto& entry = all.at(now - live.data());
        if (was_readdressed(saved, *now))
            add_all_new(entry.other_indexes = saved.other_indexes, {saved.index});
        else
            entry = with_live_settings(saved, *now);
    }
    host::IpoibInterfaces kept;
    for (const auto& one : all)
        if (has_settings(one) || std::ranges::count(all, one.name, &IpoibInterface::parent) > 0)
            kept.push_back(one);
    std::ranges::stable_partition(kept, [](const auto& one) { return one.parent.empty(); });
    return kept;
}

}  // namespace rdmactl::stack
