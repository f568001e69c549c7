#include "health/setup/differences.hpp"

#include <linux/dcbnl.h>

#include <bit>

#include "base/json.hpp"
#include "health/setup/rail_tables.hpp"

namespace rdmactl::health {
namespace {

// For each subnet. The kernel's own limit is 1,024 for the whole host.
constexpr int most_neighbours_bits = 13;

// Unlike mlx5, bnxt makes whole traffic classes lossless, so the priority needs one of its own. The
// shares matter only while both classes have more to send than the link takes.
host::Ets with_own_class(host::Ets ets, int priority) {
    if (ets.classes.size() != host::priority_count ||
        std::ranges::count(ets.classes, ets.classes[0]) < host::priority_count)
        return ets;
    const std::vector<int> zeros(host::priority_count);
    ets = {zeros, zeros, zeros};
    ets.classes[priority] = 1;
    ets.algorithms[0] = ets.algorithms[1] = IEEE_8021QAZ_TSA_ETS;
    ets.percent[0] = ets.percent[1] = 50;
    return ets;
}

class DifferenceFinder {
  public:
    DifferenceFinder(const NetworkState& state, const SetupKeys& keys, const Ledger& ledger,
                     Occasion occasion)
        : state_(state), keys_(keys), ledger_(ledger), occasion_(occasion) {}

    Differences find() && {
        find_uplinks();
        for (const auto& device : state_.devices)
            for (const auto& port : device.ports)
                if (!keys_.empty() && is_chosen(port)) want_for(device, port);
        if (keys_.rail_routing) want_routing();
        take_back();
        return std::move(found_);
    }

  private:
    // A command may find that somebody has taken the route away on purpose.
    bool may_get_its_route_back(const std::string& netdev) const {
        const auto& own = state_.interface(netdev).link.interface;
        return std::ranges::none_of(state_.routing.main,
                                    [&netdev](const host::MainRoute& route) {
                                        return route.netdev == netdev &&
                                               route.destination.prefix == 0;
                                    }) &&
               (occasion_ != Occasion::command || !own.carrier || own.addresses.empty());
    }

    // A link that flaps takes its default route along, and a rail's spare one is then the best.
    // Neither may make us set up the one, or take the other's settings back.
    void find_uplinks() {
        for (const auto& name : ledger_.uplinks)
            if (may_get_its_route_back(name)) found_.uplinks.push_back(name);
        const bool has_lost_one = !found_.uplinks.empty();
        if (occasion_ != Occasion::command || has_lost_one) found_.admitted = ledger_.admitted;
        for (const auto& name : state_.default_interfaces)
            if (!has_lost_one || !contains(found_.admitted, name)) add_new(found_.uplinks, name);
    }

    bool carries_uplink(const std::string& netdev) const {
        return std::ranges::any_of(
            state_.interface(netdev).carried,
            [this](const std::string& name) { return contains(found_.uplinks, name); });
    }

    bool is_chosen(const host::Port& port) {
        const bool is_named = std::ranges::any_of(
            keys_.ports, [&port](const auto& pattern) { return port.matches(pattern); });
        if (port.role != host::PortRole::fabric &&
            (!is_named || port.role != host::PortRole::ignored))
            return false;
        if (!keys_.ports.empty()) return is_named;
        if (std::ranges::none_of(*port.interfaces,
                                 [this](const auto& one) { return carries_uplink(one.name); }))
            return true;
        found_.uplink_ports.push_back(port.label());
        return false;
    }

    // Before DHCP has answered, the port that manages the host looks like any other.
    bool may_become_uplink(const host::Port& port) const {
        return occasion_ != Occasion::command && keys_.ports.empty() && found_.uplinks.empty() &&
               !contains(found_.admitted, port.netdev) &&
               std::ranges::all_of(*port.interfaces,
                                   [](const auto& one) { return one.addresses.empty(); });
    }

    void want_for(const host::Device& device, const host::Port& port) {
        const auto label = port.label();
        found_.ports.push_back(label);
        auto interfaces = *port.interfaces;
        // ROCE_PORTS has named the port, and not this VLAN of it.
        std::erase_if(interfaces, [&](const auto& one) {
            return one.name != port.netdev && contains(found_.uplinks, one.name);
        });
        // A VRF has a table of its own, and a member's addresses are its master's.
        for (const auto& one : interfaces)
            if (one.master.empty() && rail_ports_.emplace(one.name, label).second)
                rails_.push_back(one);
        const bool is_roce = port.transport == host::Transport::roce && !port.raw_only;
        if (is_roce && keys_.traffic_class)
            want({.kind = SettingKind::cm_class, .port = label}, *keys_.traffic_class);
        if (may_become_uplink(port)) {
            if (is_roce && (keys_.pfc_mask || keys_.mtu)) found_.waiting_ports.push_back(label);
            return;
        }
        for (const auto& one : interfaces) add_new(found_.admitted, one.name);
        if (!is_roce) return;
        // A virtual function has the QoS of its host.
        if (keys_.pfc_mask && !device.virtual_function)
            for (const auto& netdev : state_.interface(port.netdev).physical)
                want_pfc(netdev, label, device.driver);
        if (keys_.mtu)
            for (const auto& one : interfaces)
                want({.kind = SettingKind::mtu, .netdev = one.name, .port = label}, *keys_.mtu);
    }

    void want_pfc(const std::string& netdev, const std::string& port, const std::string& driver) {
        const auto& own = state_.interface(netdev);
        const auto setting = [&](SettingKind kind, int number = 0) {
            return Setting{.kind = kind, .netdev = netdev, .number = number, .port = port};
        };
        const int mask = *keys_.pfc_mask;
        if (mask == 0 && !own.dcb.pfc_mask) return;
        if (mask != 0 && own.dcb.pfc_mask) {
            const int priority = std::countr_zero(static_cast<unsigned>(mask));
            const bool is_ours_to_set = !own.dcb.is_negotiated();
            if (is_ours_to_set && own.dcb.dcbx != 0)
                want(setting(SettingKind::dcbx), (own.dcb.dcbx & DCB_CAP_DCBX_VER_IEEE) != 0
                                                     ? own.dcb.dcbx
                                                     : DCB_CAP_DCBX_HOST | DCB_CAP_DCBX_VER_IEEE);
            if (own.pause)
                want(setting(SettingKind::pause), host::Pause{.autoneg = own.pause->autoneg});
            if (const auto ets = from_json<host::Ets>(value_before_ours(setting(SettingKind::ets)));
                ets && is_ours_to_set && driver != "mlx5_core")
                want(setting(SettingKind::ets), with_own_class(*ets, priority));
            // Without a class, the usual DSCP of the priority makes the adapter trust DSCP.
            want(
                setting(SettingKind::dscp, keys_.traffic_class ? host::dscp_of(*keys_.traffic_class)
                                                               : 8 * priority + 2),
                std::vector{priority});
        }
        want(setting(SettingKind::pfc), mask);
    }

    void want_routing() {
        const auto tables = rail_tables(rails_, state_.routing.main);
        std::map<bool, std::map<std::string, int>> neighbours;  // by family, and by interface
        for (const auto& rail : rails_) {
            const auto& port = rail_ports_.at(rail.name);
            // The kernel takes the higher of the interface's own value and that of "all".
            const auto want_sysctl = [&](const char* name, int value, auto is_good) {
                const auto path = interface_sysctl(rail.name, name);
                const int own = state_.sysctl(path);
                if (state_.sysctls.contains(path))
                    want({.kind = SettingKind::sysctl,
                          .netdev = rail.name,
                          .path = path,
                          .port = port},
                         is_good(std::max(own, state_.sysctl(interface_sysctl("all", name))))
                             ? own
                             : value);
            };
            want_sysctl("arp_ignore", 1, [](int now) { return now != 0; });
            want_sysctl("arp_announce", 2, [](int now) { return now == 2; });
            want_sysctl("rp_filter", 2, [](int now) { return now != 1; });
            want({.kind = SettingKind::routes,
                  .netdev = rail.name,
                  .number = static_cast<int>(state_.interface(rail.name).link.index),
                  .port = port},
                 tables.at(rail.name));
            for (const auto& [address, prefix] : subnets_of(rail)) {
                auto& most = neighbours[address.is_ipv4()][rail.name];
                most = std::max(most, 1 << std::min((address.is_ipv4() ? 32 : 128) - prefix,
                                                    most_neighbours_bits));
            }
        }
        for (const bool is_ipv4 : {true, false}) {
            int needed = 0;
            for (const auto& [netdev, count] : neighbours[is_ipv4]) needed += count;
            // The first is a soft limit, which only makes the kernel forget sooner.
            for (const auto& [name, least] :
                 {std::pair("gc_thresh2", needed / 2), std::pair("gc_thresh3", needed)})
                if (const auto path = neighbour_sysctl(is_ipv4, name);
                    state_.sysctls.contains(path))
                    want({.kind = SettingKind::sysctl, .path = path},
                         std::max(least, state_.sysctl(path)));
        }
    }

    std::string value_before_ours(const Setting& setting) const {
        const auto* const entry = ledger_.find(setting);
        auto value = state_.value_of(setting);
        return entry != nullptr && contains(entry->ours, value) ? entry->before : value;
    }

    bool is_wanted(const Setting& setting) const {
        return std::ranges::any_of(found_.wanted,
                                   [&setting](const Setting& one) { return one.is(setting); });
    }

    template <class T>
    void want(const Setting& setting, const T& value) {
        if (is_wanted(setting)) return;  // two devices may share an interface
        found_.wanted.push_back(setting);
        change(setting, to_json(value), false);
    }

    void change(const Setting& setting, std::string to, bool takes_back) {
        auto from = state_.value_of(setting);
        if (from == to) return;
        auto obstacle = Obstacle::none;
        if (from.empty())
            obstacle = Obstacle::unsupported;
        else if (setting.kind == SettingKind::pfc &&
                 state_.interface(setting.netdev).dcb.is_negotiated())
            obstacle = Obstacle::negotiated;
        else if (const auto* entry = ledger_.find(setting);
                 entry != nullptr && entry->tried == to &&
                 entry->instance == state_.instance_of(setting))
            obstacle = entry->obstacle;
        found_.changes.push_back({setting, std::move(from), std::move(to), takes_back, obstacle});
    }

    // Whether it is meant that no key asks for the setting. Its device may only be away, and a bond
    // that has lost its links is no longer among its ports' interfaces.
    bool may_take_back(const Setting& setting) const {
        return !is_wanted(setting) &&
               (occasion_ != Occasion::upkeep || contains(found_.uplink_ports, setting.port) ||
                contains(found_.uplinks, setting.netdev) ||
                (!setting.disturbs() && contains(found_.ports, setting.port)));
    }

    // mlx5 gives priority 0 to a DSCP that loses its entry. It lists all of them if it was loaded
    // while the firmware trusted DSCP, and the gap would then be in effect.
    std::string value_to_restore(const LedgerEntry& entry) const {
        const bool leaves_gap =
            entry.setting.kind == SettingKind::dscp &&
            entry.before == to_json(std::vector<int>{}) &&
            state_.interface(entry.setting.netdev).dcb.priorities.size() == host::dscp_count;
        return leaves_gap ? to_json(std::vector{host::default_priority(entry.setting.number)})
                          : entry.before;
    }

    void take_back() {
        auto entries = ledger_.entries;
        // The last first. Only an MTU goes in the same order both ways: a VLAN's after its
        // parent's.
        std::ranges::stable_sort(entries, std::greater{},
                                 [](const LedgerEntry& one) { return one.setting.kind; });
        for (const auto& entry : entries)
            if (entry.setting.kind != SettingKind::routes && may_take_back(entry.setting) &&
                contains(entry.ours, state_.value_of(entry.setting)))
                change(entry.setting, value_to_restore(entry), true);
        // A table's number shows that it is ours, even if the ledger is lost.
        for (const auto& [index, table] : state_.routing.rail_tables) {
            Setting setting{.kind = SettingKind::routes, .number = static_cast<int>(index)};
            if (const auto* entry = ledger_.find(setting)) setting = entry->setting;
            const bool is_gone = state_.interface(setting.netdev).link.index != index;
            if (may_take_back(setting) || (is_gone && !is_wanted(setting)))
                change(setting, to_json(host::RailTable{}), true);
        }
    }

    const NetworkState& state_;
    const SetupKeys& keys_;
    const Ledger& ledger_;
    Occasion occasion_;
    host::PortInterfaces rails_;
    std::map<std::string, std::string> rail_ports_;  // by interface
    Differences found_;
};

}  // namespace

Differences find_differences(const NetworkState& state, const SetupKeys& keys, const Ledger& ledger,
                             Occasion occasion) {
    return DifferenceFinder(state, keys, ledger, occasion).find();
}

SetupFacts describe_differences(const Differences& differences, const NetworkState& state,
                                const SetupKeys& keys, const Ledger& ledger) {
    SetupFacts facts{.ports = differences.ports};
    for (const auto& [setting, from, to, takes_back, obstacle] : differences.changes) {
        const bool is_applied = keys.agrees_with(ledger.keys, setting.key());
        if (setting.disturbs() && obstacle != Obstacle::unsupported &&
            obstacle != Obstacle::negotiated && (obstacle != Obstacle::none || !is_applied))
            facts.reload_disturbs = true;
        // Without a link, the firmware has nobody to negotiate with.
        const auto& own = state.interface(setting.netdev);
        if (takes_back || (setting.key() == config::Key::roce_pfc && own.dcb.is_negotiated() &&
                           !own.link.interface.carrier))
            continue;
        auto& unmet = facts.unmet.emplace_back(
            UnmetSetting{setting, setting.describe(from), setting.describe(to), obstacle});
        if (const auto* entry = ledger.find(setting)) unmet.cause = entry->cause;
        if (!is_applied) unmet.obstacle = Obstacle::not_applied;
        for (const auto& device : state.devices)
            if (setting.port.starts_with(device.name + "/")) unmet.driver = device.driver;
    }
    return facts;
}

}  // namespace rdmactl::health
