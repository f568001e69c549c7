#include "stack/setup/plan.hpp"

namespace rdmactl::stack {
namespace {

using health::Ledger;
using health::LedgerEntry;
using health::NetworkState;
using health::Obstacle;
using health::SettingChange;
using health::SettingKind;

struct Fight {
    int tries;
    double window_s;  // from one try to the next
};

Fight what_makes_a_fight(const health::Setting& setting) {
    // A rival may act only with each lease or each run of Puppet, and every round bounces the link.
    if (setting.disturbs()) return {3, 86400};
    // We hear of routes at once, and a network manager that is restarted a few times is no rival.
    return setting.kind == SettingKind::routes ? Fight{5, 10} : Fight{3, 300};
}

int tries_in_a_row(const LedgerEntry& entry, const SettingChange& change, const NetworkState& state,
                   double now_s) {
    return entry.tried == change.to && entry.instance == state.instance_of(change.setting) &&
                   now_s - entry.tried_s < what_makes_a_fight(change.setting).window_s
               ? entry.tries
               : 0;
}

// The firmware may keep its QoS while the driver is away.
bool is_gone_for_good(const health::Setting& setting, const NetworkState& state) {
    if (setting.kind == SettingKind::routes)
        return std::cmp_not_equal(state.interface(setting.netdev).link.index, setting.number);
    return state.value_of(setting).empty() && setting.key() != config::Key::roce_pfc;
}

}  // namespace

std::vector<ChangeGroup> group_changes(const health::Differences& differences) {
    return grouped(differences.changes, [](const SettingChange& change) {
        const auto& setting = change.setting;
        if (setting.kind == SettingKind::mtu) return std::tuple(setting.key(), setting.port, 0);
        if (setting.disturbs()) return std::tuple(setting.key(), setting.netdev, 0);
        return std::tuple(setting.key(), setting.port + setting.path, setting.number);
    });
}

void update_ledger(Ledger& ledger, const health::Differences& differences,
                   const NetworkState& state, health::Occasion occasion) {
    ledger.uplinks = differences.uplinks;
    ledger.admitted = differences.admitted;
    // A port's own interface returns with its driver, but those of containers come and go for ever.
    constexpr size_t most_absent = 256;
    if (ledger.admitted.size() > state.interfaces.size() + most_absent)
        std::erase_if(ledger.admitted,
                      [&state](const auto& name) { return !state.interfaces.contains(name); });
    ledger.cm_classes = state.cm_classes;
    const auto differs = [&differences](const LedgerEntry& entry) {
        return std::ranges::any_of(differences.changes, [&entry](const auto& one) {
            return one.setting.is(entry.setting);
        });
    };
    for (auto& entry : ledger.entries)
        if (!differs(entry)) entry.obstacle = Obstacle::none;
    std::erase_if(ledger.entries, [&](const LedgerEntry& entry) {
        if (differs(entry)) return false;
        if (std::ranges::any_of(differences.wanted,
                                [&entry](const auto& one) { return one.is(entry.setting); }))
            return entry.ours.empty();
        return occasion != health::Occasion::upkeep || is_gone_for_good(entry.setting, state);
    });
}

bool is_a_fight(const Ledger& ledger, const SettingChange& change, const NetworkState& state,
                double now_s) {
    const auto* const entry = ledger.find(change.setting);
    return entry != nullptr &&
           tries_in_a_row(*entry, change, state, now_s) >= what_makes_a_fight(change.setting).tries;
}

void note_try(Ledger& ledger, const SettingChange& change, const NetworkState& state,
              double now_s) {
    auto& entry = ledger.entry_for(change.setting);
    entry.tries = tries_in_a_row(entry, change, state, now_s) + 1;
    entry.tried_s = now_s;
    note_obstacle(ledger, change, state, Obstacle::none);
    if (change.takes_back) return;
    if (contains(entry.ours, change.from)) {
        entry.ours = {change.from, change.to};
    } else {
        entry.before = change.from;
        entry.ours = {change.to};
    }
}

void note_success(Ledger& ledger, const SettingChange& change) {
    if (change.takes_back)
        std::erase_if(ledger.entries,
                      [&change](const auto& entry) { return entry.setting.is(change.setting); });
    else
        ledger.entry_for(change.setting).ours = {change.to};
}

void note_obstacle(Ledger& ledger, const SettingChange& change, const NetworkState& state,
                   Obstacle obstacle, std::string cause) {
    auto& entry = ledger.entry_for(change.setting);
    entry.tried = change.to;
    entry.instance = state.instance_of(change.setting);
    entry.obstacle = obstacle;
    entry.cause = std::move(cause);
}

Steps plan_ports_left_alone(const health::Differences& differences, const health::SetupKeys& keys) {
    const auto kind = keys.pfc_mask       ? SettingKind::pfc
                      : keys.mtu          ? SettingKind::mtu
                      : keys.rail_routing ? SettingKind::routes
                                          : SettingKind::cm_class;
    Steps steps;
    const auto add = [&](const std::string& port, Outcome outcome, const char* why) {
        steps.push_back(
            {action::ChangeSetting{{.setting = {.kind = kind, .netdev = port}}}, outcome, why});
    };
    for (const auto& port : differences.uplink_ports)
        add(port, Outcome::kept,
            "left alone: it has the default route, and ROCE_PORTS does not name it");
    for (const auto& port : differences.waiting_ports)
        add(port, Outcome::waiting, "until it has an address, or another port the default route");
    return steps;
}

Findings doubts_about(const health::SetupKeys& keys, const NetworkState& state) {
    Findings findings;
    const auto ports = host::ports_of(state.devices);
    for (const auto& pattern : keys.empty() ? Strings{} : keys.ports)
        if (std::ranges::none_of(
                ports, [&pattern](const host::Port& port) { return port.matches(pattern); }))
            findings.push_back(warning_finding(
                Code::no_device, strf("ROCE_PORTS names {}, and there is no such port", pattern),
                "rdmactl status"));
    if (keys.pfc_mask > 1 && !keys.traffic_class)
        findings.push_back(warning_finding(
            Code::qos_mismatch,
            "ROCE_PFC is set without ROCE_TCLASS, so only programs that choose their own class get "
            "PFC",
            "Set ROCE_TCLASS to the class that the switches expect, which is 106 for DSCP 26."));
    return findings;
}

}  // namespace rdmactl::stack
