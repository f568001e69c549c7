#include "stack/restore_ipoib.hpp"

#include <algorithm>

#include "stack/kernel_users.hpp"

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

// An address that is new means that the network's settings were changed on purpose.
bool was_readdressed(const IpoibInterface& saved, const IpoibInterface& now) {
    return std::ranges::any_of(now.addresses, [&saved](const IpEntry& address) {
        return !address.message.empty() && !has_entry(saved.addresses, address);
    });
}

class IpoibRestorer {
  public:
    IpoibRestorer(const host::IpoibInterfaces& saved, const Call& call)
        : saved_(saved), call_(call) {}

    std::map<std::string, Strings> run() {
        wait(interface_timeout, [this](const IpoibInterface& saved, const IpoibInterface* now) {
            return !saved.parent.empty() ||
                   (now != nullptr && !call_.root.exists("/run/udev/queue"));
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
            missing[saved.name] = mend(saved, find_successor(saved, present_));
            if (saved.has_more_routes)
                missing[saved.name].push_back(
                    strf("some routes (only {} are saved)", host::max_ipoib_routes));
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

    // Every manager shows itself by bringing a new interface up. NetworkManager would not apply its
    // profile to one that already has an address, and ifup would fail.
    void let_network_manager_go_first() {
        const auto is_done = [](const IpoibInterface& saved, const IpoibInterface* now) {
            return !saved.up || (now != nullptr && (now->up || now->index == saved.index));
        };
        wait(manager_reaction, is_done);
        bool managed = false;
        wait(carrier_timeout, [&managed](const IpoibInterface& saved, const IpoibInterface* now) {
            if (now == nullptr || now->index == saved.index || !now->up) return true;
            managed = true;
            return (now->carrier || !saved.carrier) &&
                   (!now->addresses.empty() || saved.addresses.empty());
        });
        if (managed) wait(manager_reaction, is_done);  // its children follow their parents
    }

    std::map<uint32_t, uint32_t> new_indexes() const {
        std::map<uint32_t, uint32_t> indexes;
        for (const auto& saved : saved_)
            if (const auto* now = find_successor(saved, present_))
                indexes[saved.index] = now->index;
        return indexes;
    }

    // Sets what differs, and returns what is not back yet.
    Strings mend(const IpoibInterface& saved, const IpoibInterface* now) const {
        Strings missing;
        const bool readdressed = now != nullptr && was_readdressed(saved, *now);
        const auto restore = [&](bool differs, const std::string& what, auto set) {
            if (!differs) return;
            const Result<> done = readdressed ? fail(Code::refused, "it has a new address") : set();
            if (!done) missing.push_back(strf("{} ({})", what, done.error().message));
        };
        if (now == nullptr) {
            const auto made = saved.parent.empty() || out_of_time_
                                  ? Result<>{}
                                  : host::add_ipoib_child(as_init_sees(call_.root), saved);
            missing.push_back(made ? "the interface"
                                   : strf("the interface ({})", made.error().message));
            for (const auto& address : saved.addresses)
                missing.push_back("address " + address.text);
            return missing;
        }
        const auto index = now->index;
        restore(now->name != saved.name, "its name",
                [&] { return host::set_link_name(index, saved.name); });
        const bool mode_differs = now->connected != saved.connected || now->umcast != saved.umcast;
        restore(mode_differs, saved.connected ? "connected mode" : "datagram mode",
                [&] { return host::set_ipoib_mode(index, saved.connected, saved.umcast); });
        restore(now->master != saved.master && !saved.master.empty(),
                "its place in " + saved.master,
                [&] { return host::set_link_master(index, saved.master); });
        restore(saved.up && !now->up, "the up state",
                [&] { return host::set_link_up(index, true); });
        // The MTU follows the mode, and in datagram mode the broadcast group's, which is known with
        // the carrier. Setting it sooner would cap it for good.
        const bool mtu_may_move = mode_differs || (now->mtu != saved.mtu && !saved.connected &&
                                                   saved.carrier && !now->carrier);
        if (mtu_may_move && !out_of_time_)
            missing.emplace_back("the MTU");
        else
            restore(now->mtu != saved.mtu, strf("MTU {}", saved.mtu),
                    [&] { return host::set_link_mtu(index, saved.mtu); });
        for (const auto& address : saved.addresses)
            restore(!has_entry(now->addresses, address), "address " + address.text, [&] {
                return address.message.empty() ? fail(Code::timeout, "its lease was not renewed")
                                               : host::add_address(index, address);
            });
        const auto indexes = new_indexes();
        for (const auto& route : saved.routes)
            restore(!has_entry(now->routes, route), "route " + route.text,
                    [&] { return host::add_route(indexes, route); });
        return missing;
    }

    const host::IpoibInterfaces& saved_;
    const Call& call_;
    host::IpoibInterfaces present_;
    bool out_of_time_ = false;
};

}  // namespace

bool is_configured(const IpoibInterface& interface) {
    return interface.up || interface.connected || !interface.parent.empty() ||
           !interface.master.empty() || !interface.addresses.empty();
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

std::map<std::string, Strings> restore_ipoib(const host::IpoibInterfaces& saved, const Call& call) {
    return IpoibRestorer(saved, call).run();
}

}  // namespace rdmactl::stack
