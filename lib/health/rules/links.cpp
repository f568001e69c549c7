// Rules for a link that is up: its rate, MTU, error counters and drops.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* once_mended =
    " Once that is mended, `rdmactl baseline save` or `forget` clears the count.";

Finding link_finding(Code code, Severity severity, const std::string& port, std::string message,
                     Remedy remedy = {}) {
    if (remedy.empty()) remedy = strf("Check the cable, transceiver and switch port of {}.", port);
    return {code, severity, Where::local, std::move(message), std::move(remedy), port};
}

std::optional<Finding> below_both_ends(const Facts& facts, const host::Port& port) {
    const auto subnet = facts.subnets.find(port.label());
    if (subnet == facts.subnets.end() || !subnet->second.link) return std::nullopt;
    const auto& link = *subnet->second.link;
    const auto slow = mad::judge_rate(link);
    // sysfs knows of speeds that are newer than the fields that we read.
    if (!slow || port.rate_gbps >= link.possible.gbps()) return std::nullopt;
    return link_finding(
        Code::link_degraded, slow->severity, port.label(),
        strf("{} runs at {} ({} Gb/s), though both ends of its cable enable {} ({} Gb/s)",
             port.label(), link.active.text(), port.rate_gbps, link.possible.text(),
             link.possible.gbps()),
        "Reseat or replace the cable. If this rate is meant, set it as EXPECT_RATE.");
}

// Than its two ends allow, or than its `best_gbps` in the past.
std::optional<Finding> slower_by_itself(const Facts& facts, const host::Port& port,
                                        double best_gbps) {
    auto slow = below_both_ends(facts, port);
    if ((slow && slow->is_error()) || port.rate_gbps <= 0 || port.rate_gbps >= best_gbps)
        return slow;
    auto fault = link_finding(
        Code::link_degraded, Severity::error, port.label(),
        strf("{}, and has run at {}",
             slow ? slow->message : strf("{} runs at {} Gb/s", port.label(), port.rate_gbps),
             best_gbps),
        "Reseat or replace the cable.");
    add_acceptance(fault, port.label(), ExpectedBy::past_alone);
    return fault;
}

// The port's value in a list such as "400 mlx5_8=200". The last item that applies to it wins.
std::optional<double> expected_value(const config::Config& config, config::Key key,
                                     const host::Port& port) {
    const ExpectedPorts expected(config);
    std::optional<double> value;
    for (const auto& item : config.list(key)) {
        const auto equals = item.find('=');
        if (equals == std::string::npos ? expected.names.empty() || expected.names_port(port)
                                        : port.matches(item.substr(0, equals)))
            value = parse_decimal(item.substr(equals + 1));
    }
    return value;
}

Findings wrong_mtus(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto expected = expected_value(facts.settings(), config::Key::expect_mtu, port);
        if (!expected || port_fault(facts, port)) continue;
        for (const auto& netdev : facts.netdevs_of(port)) {
            const int mtu = facts.hardware->interface(netdev).mtu;
            if (mtu == 0 || mtu == *expected) continue;
            const auto set_on = [&expected](const std::string& name) {
                return strf("ip link set {} mtu {}", shell_quote(name), *expected);
            };
            // A VLAN can have no more than the interface below it.
            const bool parent_too = netdev != port.netdev && !port.netdev.empty() &&
                                    facts.hardware->interface(port.netdev).mtu < *expected;
            const auto command = (parent_too ? set_on(port.netdev) + " && " : "") + set_on(netdev);
            // ROCE_MTU has one value for all the ports that it touches.
            const bool key_serves =
                port.transport == host::Transport::roce &&
                !mentions(facts.settings().text(config::Key::expect_mtu), "=") &&
                *expected >= 1280 && !facts.settings().number(config::Key::roce_mtu);
            const auto remedy = key_serves
                                    ? fix_by_keys({strf("ROCE_MTU={}", *expected)}, Jobs::disturbed)
                                    : fix_until_reboot(command, Jobs::disturbed);
            auto& finding = findings.emplace_back(
                link_finding(Code::mtu_mismatch, Severity::error, port.label(),
                             strf("{}, the interface of {}, has MTU {}, and EXPECT_MTU is {}",
                                  netdev, port.label(), mtu, *expected),
                             remedy));
            finding.key = config::info(config::Key::expect_mtu).name;
        }
    }
    return findings;
}

Findings slow_links(const Facts& facts) {
    auto rates_before = baseline_rates(facts);
    auto worked = present_worked_ports(facts);
    Findings findings;
    for (const auto& port : facts.ports()) {
        if (port_fault(facts, port)) continue;
        const auto least = expected_rate(facts.settings(), port);
        const auto add = [&](std::string_view source, double gbps, const char* remedy) {
            findings.push_back(link_finding(
                Code::link_degraded, Severity::error, port.label(),
                strf("{} runs at {} Gb/s, and {} {}", port.label(), port.rate_gbps, source, gbps),
                remedy));
        };
        if (port.rate_gbps < least) {
            add("EXPECT_RATE is", *least,
                "Reseat or replace the cable, and check the speed of the switch port.");
        } else if (const double before = rates_before[port.label()]; port.rate_gbps < before) {
            add("the baseline has", before,
                "Reseat or replace the cable. If this rate is meant, run `rdmactl baseline save`.");
        } else if (auto slow = slower_by_itself(facts, port, worked[port.label()].rate_gbps);
                   slow && !least) {
            findings.push_back(std::move(*slow));
        }
    }
    return findings;
}

// The port of a bond stays active, at the same rate, until its last member is down.
Findings weakened_bonds(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        if (!port.is_active()) continue;
        const auto add = [&](const std::string& member, std::string_view cause, Remedy remedy) {
            findings.push_back(link_finding(Code::link_degraded, Severity::warning, port.label(),
                                            strf("{} has lost a link: {}, a member of {}, {}",
                                                 port.label(), member, port.netdev, cause),
                                            std::move(remedy)));
        };
        const auto& bond = facts.hardware->interface(port.netdev);
        for (const auto& [member, has_link] : bond.members)
            if (const auto [cause, remedy] = why_no_carrier(facts, member); !has_link)
                add(member, cause, remedy);
        for (const auto& member : bond.idle_members)
            add(member, "is up and carries nothing, because LACP has left it out",
                "Put its switch port in the same port channel as the others, at the same speed.");
    }
    return findings;
}

// A full counter may be years old, so it proves no fault. But it hides any new one.
Findings full_counters(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto counters = facts.counters.find(port.label());
        if (port.transport != host::Transport::infiniband || counters == facts.counters.end())
            continue;
        Strings full;
        for (const auto& [name, value] : host::full_counters(counters->second))
            full.push_back(strf("{} at {}", name, value));
        if (!full.empty())
            findings.push_back(
                link_finding(Code::link_degraded, Severity::warning, port.label(),
                             strf("{} has counted so many errors that it can show no more: {}",
                                  port.label(), join(full)),
                             persistent_fix(strf("perfquery -C {} -P {} -R",
                                                 shell_quote(port.device), port.port))));
    }
    return findings;
}

// One finding for each cause that the counters point to.
Findings explain_rises(const std::string& port, const host::Counters& rises, host::Per window,
                       bool counts_fec) {
    using enum host::CounterKind;
    const auto within =
        window == host::Per::second ? "a second" : strf("{} minutes", trouble_window_s / 60);
    Findings findings;
    auto left = rises;
    const auto add = [&](const host::Counters& some, Code code, std::string_view what,
                         const std::string& remedy) {
        for (const auto& [name, rise] : some) left.erase(name);
        const auto [risen, severity] = host::judge_counters(some, {window});
        if (risen.empty()) return false;
        findings.push_back(link_finding(
            code, severity, port,
            strf("{} {}: {} within {}", what, port, host::describe_rises(risen), within), remedy));
        return true;
    };
    auto damage = host::of_kind(rises, link_error);
    damage.merge(host::of_kind(rises, member_drop));
    std::erase_if(damage, [](const auto& rise) { return rise.second == 0; });
    const bool is_damaged = add(damage, Code::link_degraded, "errors are rising on", "");
    if (is_damaged && damage.size() == 1 && host::may_be_passed_on(damage)) {
        auto& finding = findings.back();
        finding.where = Where::path;
        finding.message += strf("; {}they may have come that way from the switch",
                                counts_fec ? "its FEC has seen no damage, so " : "");
        finding.remedy = host::passed_on_remedy;
    }
    add(host::of_kind(rises, pause_storm), Code::pause_storm, "a pause storm comes from",
        "The adapter cannot hand its packets to this host. Look for PCIe errors and stalls of "
        "memory in `journalctl -k`.");
    add(host::of_kind(rises, pcie_error), Code::pcie_errors,
        "errors are rising on the PCIe link of", "Reseat the card and its riser.");
    if (is_damaged) return findings;  // which explains any losses
    add(host::Counters(left), Code::link_degraded, "errors are rising on",
        "They may come from anywhere on the path. Find it with `rdmactl mesh`, and check the "
        "switches' counters.");
    return findings;
}

Findings rising_errors(const Facts& facts) {
    Findings findings;
    for (const auto& [port, rises] : facts.counter_rises)
        append(findings, explain_rises(port, rises, host::Per::second,
                                       rises.contains(host::uncorrectable_blocks)));
    return findings;
}

Findings earlier_flaps(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto drops = facts.drops_in_a_day.find(port.label());
        if (drops == facts.drops_in_a_day.end() || drops->second < drops_that_flap) continue;
        if (facts.recording && facts.recording->ports.contains(port.label()) &&
            facts.recording->ports.at(port.label()).is_flapping())
            continue;
        auto& finding = findings.emplace_back(link_finding(
            Code::link_flapping, Severity::warning, port.label(),
            strf("{} has lost its link {} times within a day", port.label(), drops->second)));
        finding.remedy.text += once_mended;
    }
    return findings;
}

}  // namespace

std::optional<double> expected_rate(const config::Config& config, const host::Port& port) {
    return expected_value(config, config::Key::expect_rate, port);
}

Findings unsteady_links(const Facts& facts) {
    constexpr int64_t minutes = trouble_window_s / 60;
    Findings findings;
    if (!facts.recording) return findings;
    const auto rising = rising_errors(facts);
    for (const auto& [port, past] : facts.recording->ports) {
        // The recorder may not have heard of IGNORE_PORTS yet.
        const auto is_left_out = [&label = port](const host::Port& one) {
            return one.label() == label && one.role != host::PortRole::fabric;
        };
        if (facts.hardware &&
            std::ranges::any_of(facts.hardware->device(past.device).ports, is_left_out))
            continue;
        if (past.is_flapping()) {
            findings.push_back(link_finding(Code::link_flapping, Severity::error, port,
                                            strf("{} lost its link {} times within {} minutes",
                                                 port, past.recent_drops.total(), minutes)));
            findings.back().remedy.text += once_mended;
        }
        for (auto& earlier :
             explain_rises(port, past.recent_rises(), host::Per::quarter_hour, past.counts_fec))
            // That they are rising right now says more.
            if (std::ranges::none_of(rising, [&earlier](const Finding& now) {
                    return now.code == earlier.code && now.port == earlier.port;
                }))
                findings.push_back(std::move(earlier));
    }
    return findings;
}

Rules link_rules() {
    return {
        {has<&Facts::hardware>, slow_links},
        {has<&Facts::hardware>, weakened_bonds},
        {has<&Facts::hardware>, full_counters},
        {has<&Facts::hardware>, rising_errors},
        {always, unsteady_links},
        {has<&Facts::hardware>, earlier_flaps},
        {has<&Facts::hardware>, wrong_mtus},
    };
}

}  // namespace rdmactl::health
