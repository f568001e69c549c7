#include "stack/restore_ipoib.hpp"

#include <linux/if_link.h>
#include <net/if.h>

#include <algorithm>

#include "stack/ipoib_settings.hpp"
#include "stack/kernel_users.hpp"
#include "stack/observe.hpp"

namespace rdmactl::stack {
namespace {

using host::IpEntry;
using host::IpoibInterface;

constexpr Duration poll_interval = 200ms;
constexpr Duration interface_timeout = 15s;  // for the driver to make it, and udev to name it
constexpr Duration manager_reaction = 2s;
// A carrier takes a sweep by the subnet manager, and opensm's come every 10 s.
constexpr Duration carrier_timeout = 25s;

bool has_entry(const std::vector<IpEntry>& entries, const IpEntry& entry) {
    return std::ranges::find(entries, entry.text, &IpEntry::text) != entries.end();
}

bool has_address(const IpoibInterface& interface) {
    return !std::ranges::all_of(interface.addresses, is_link_local);
}

// What no step tries to bring back.
Strings never_restored(const IpoibInterface& saved, const IpoibInterface* now) {
    Strings lost;
    for (const auto& kind : saved.qdiscs)
        if (now == nullptr || !contains(now->qdiscs, kind))
            lost.push_back("the queueing discipline " + kind);
    if (saved.has_more_routes)
        lost.push_back(
            strf("some routes or neighbours (only {} are saved)", host::max_ipoib_routes));
    return lost;
}

class IpoibRestorer {
  public:
    IpoibRestorer(const host::IpoibInterfaces& saved, const Call& call)
        : saved_(saved), call_(call) {}

    std::map<std::string, Strings> run() {
        wait(interface_timeout, [this](const IpoibInterface& saved, const IpoibInterface* now) {
            return !saved.parent.empty() || (now != nullptr && is_udev_idle(call_.root));
        });
        let_network_manager_go_first();
        // Some things take several rounds: a route needs its gateway's route, or a source address
        // that has passed duplicate address detection.
        wait(carrier_timeout, [this](const IpoibInterface& saved, const IpoibInterface* now) {
            const bool hopeless = now != nullptr ? was_readdressed(saved, *now)
                                                 : std::ranges::count(present_, saved.parent,
                                                                      &IpoibInterface::name) == 0;
            return hopeless || mend(saved, now).empty();
        });
        out_of_time_ = true;
        std::map<std::string, Strings> missing;
        for (const auto& saved : saved_) {
            const auto* const now = find_successor(saved, present_);
            missing[saved.name] = mend(saved, now);
            append(missing[saved.name], never_restored(saved, now));
        }
        return missing;
    }

  private:
    // Until the condition holds for every saved interface. Each round visits them all.
    template <class Condition>
    void wait(Duration timeout, Condition holds) {
        const auto holds_for_all = [&] {
            read();
            bool all = true;
            for (const auto& saved : saved_)
                if (!holds(saved, find_successor(saved, present_))) all = false;
            return all;
        };
        wait_until(call_.deadline.within(timeout), holds_for_all, poll_interval);
        read();
    }

    void read() {
        if (auto present = host::read_ipoib_interfaces(call_.root)) present_ = std::move(*present);
    }

    // A network manager shows itself by setting a new interface up. NetworkManager would not apply
    // its profile to one that already has an address, and ifup would fail.
    void let_network_manager_go_first() {
        const auto is_done = [](const IpoibInterface& saved, const IpoibInterface* now) {
            return !saved.up || (now != nullptr && (now->up || now->index == saved.index));
        };
        wait(manager_reaction, is_done);
        bool managed = false;
        wait(carrier_timeout, [&managed](const IpoibInterface& saved, const IpoibInterface* now) {
            if (now == nullptr || now->index == saved.index || !now->up) return true;
            managed = true;
            return (now->carrier || !saved.carrier) && (has_address(*now) || !has_address(saved));
        });
        if (managed) wait(manager_reaction, is_done);  // its children follow their parents
    }

    std::map<uint32_t, uint32_t> new_indexes() const {
        std::map<uint32_t, uint32_t> indexes;
        for (const auto& saved : saved_) {
            const auto* const now = find_successor(saved, present_);
            if (now == nullptr) continue;
            indexes[saved.index] = now->index;
            for (const auto index : saved.other_indexes) indexes[index] = now->index;
        }
        return indexes;
    }

    // Sets what differs, and returns what is not back yet.
    Strings mend(const IpoibInterface& saved, const IpoibInterface* now) const {
        if (now != nullptr)
            return set_up(with_live_settings(saved, *now), *now, was_readdressed(saved, *now));
        const auto made = saved.parent.empty() || out_of_time_
                              ? Result<>{}
                              : host::add_ipoib_child(host::as_init_sees(call_.root), saved);
        Strings missing{made ? "the interface" : strf("the interface ({})", made.error().message)};
        for (const auto& address : saved.addresses) missing.push_back("address " + address.text);
        return missing;
    }

    Strings set_up(const IpoibInterface& wanted, const IpoibInterface& now,
                   bool readdressed) const {
        Strings missing;
        const auto restore = [&](bool differs, const std::string& what, auto set) {
            if (!differs) return;
            const Result<> done = readdressed ? fail(Code::refused, "it has a new address") : set();
            if (!done) missing.push_back(strf("{} ({})", what, done.error().message));
        };
        const auto index = now.index;
        restore(now.name != wanted.name, "its name",
                [&] { return host::set_link(index, IFLA_IFNAME, wanted.name); });
        const bool mode_differs = now.connected != wanted.connected || now.umcast != wanted.umcast;
        restore(mode_differs, wanted.connected ? "connected mode" : "datagram mode",
                [&] { return host::set_ipoib_mode(index, wanted.connected, wanted.umcast); });
        restore(now.master != wanted.master && !wanted.master.empty(),
                "its place in " + wanted.master,
                [&] { return host::set_link_master(index, wanted.master); });
        restore(wanted.queue_length && now.queue_length != wanted.queue_length,
                strf("txqueuelen {}", wanted.queue_length.value_or(0)),
                [&] { return host::set_link(index, IFLA_TXQLEN, *wanted.queue_length); });
        restore(now.group != wanted.group, strf("group {}", wanted.group),
                [&] { return host::set_link(index, IFLA_GROUP, wanted.group); });
        restore(now.flags != wanted.flags, "its arp, promisc or allmulticast flag",
                [&] { return host::set_link_flags(index, wanted.flags, wanted.flags); });
        restore(now.alias != wanted.alias, "its alias",
                [&] { return host::set_link(index, IFLA_IFALIAS, wanted.alias); });
        for (const auto& name : wanted.altnames)
            restore(!contains(now.altnames, name), "altname " + name,
                    [&] { return host::add_link_altname(index, name); });
        // Before it is up, since some of them decide what happens then.
        const auto sysctls = host::as_init_sees(call_.root);
        for (const auto& sysctl : wanted.sysctls)
            restore(host::custom_sysctl(sysctls, wanted.name, sysctl.first) != sysctl.second,
                    strf("{}={}", sysctl.first, sysctl.second), [&] {
                        return host::write_sysctl(sysctls, wanted.name, sysctl.first,
                                                  sysctl.second);
                    });
        restore(wanted.up && !now.up, "the up state",
                [&] { return host::set_link_flags(index, IFF_UP, IFF_UP); });
        // The MTU follows the mode, and in datagram mode the broadcast group's, which is known with
        // the carrier. Setting it sooner would cap it for good.
        const bool mtu_may_move = mode_differs || (now.mtu != wanted.mtu && !wanted.connected &&
                                                   wanted.carrier && !now.carrier);
        if (mtu_may_move && !out_of_time_)
            missing.emplace_back("the MTU");
        else
            restore(now.mtu != wanted.mtu, strf("MTU {}", wanted.mtu),
                    [&] { return host::set_link(index, IFLA_MTU, wanted.mtu); });
        for (const auto& address : wanted.addresses)
            restore(!has_entry(now.addresses, address), "address " + address.text, [&] {
                return address.message.empty() ? fail(Code::timeout, "its lease was not renewed")
                                               : host::add_address(index, address);
            });
        for (const auto& neighbour : wanted.neighbours)
            restore(!has_entry(now.neighbours, neighbour), "neighbour " + neighbour.text,
                    [&] { return host::add_neighbour(index, neighbour); });
        const auto indexes = new_indexes();
        for (const auto& route : wanted.routes)
            restore(!has_entry(now.routes, route), "route " + route.text,
                    [&] { return host::add_route(indexes, route); });
        return missing;
    }

    const host::IpoibInterfaces& saved_;
    const Call& call_;
    host::IpoibInterfaces present_;
    bool out_of_time_ = false;
};

}  // namespace

std::map<std::string, Strings> restore_ipoib(const host::IpoibInterfaces& saved, const Call& call) {
    return IpoibRestorer(saved, call).run();
}

}  // namespace rdmactl::stack
