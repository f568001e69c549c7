// How well a link that is up does its work.

#include "health/drops.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

Finding link_finding(Code code, Severity severity, const std::string& port, std::string message) {
    return {code,
            severity,
            Where::local,
            std::move(message),
            strf("Check the cable, transceiver and switch port of {}.", port),
            port};
}

// Half of the lanes may be by design, as with an HDR100 adapter. So may a lower speed, since a
// whole site may have older cables. SDR is what a link falls back to.
bool is_surely_faulty(const mad::Link& link) {
    return 2 * link.active.lanes < link.possible.lanes ||
           (link.active.speed == mad::Speed::sdr && link.possible.speed > mad::Speed::ddr);
}

std::optional<Finding> below_both_ends(const Facts& facts, const host::Port& port) {
    const auto subnet = facts.subnets.find(port.label());
    if (subnet == facts.subnets.end() || !subnet->second.link) return std::nullopt;
    const auto& link = *subnet->second.link;
    // sysfs knows of speeds that are newer than the fields that we read.
    if (!link.is_slow() || port.rate_gbps >= link.possible.gbps()) return std::nullopt;
    return Finding{
        Code::link_degraded,
        is_surely_faulty(link) ? Severity::error : Severity::warning,
        Where::local,
        strf("{} runs at {} ({} Gb/s), though both ends of its cable enable {} ({} Gb/s)",
             port.label(), link.active.text(), port.rate_gbps, link.possible.text(),
             link.possible.gbps()),
        "Reseat or replace the cable. If this rate is meant, set it as EXPECT_RATE.",
        port.label()};
}

// For a key that has a value for every port, and then exceptions.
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
            findings.push_back({Code::mtu_mismatch, Severity::error, Where::local,
                                strf("{}, the interface of {}, has MTU {}, and EXPECT_MTU is {}",
                                     netdev, port.label(), mtu, *expected),
                                (parent_too ? set_on(port.netdev) + " && " : "") + set_on(netdev),
                                port.label(),
                                std::string(config::info(config::Key::expect_mtu).name)});
        }
    }
    return findings;
}

Findings slow_links(const Facts& facts) {
    auto rates_before = baseline_rates(facts);
    Findings findings;
    for (const auto& port : facts.ports()) {
        if (port_fault(facts, port)) continue;
        const auto least = expected_rate(facts.settings(), port);
        if (port.rate_gbps < least)
            findings.push_back(
                about(port.label(),
                      error_finding(
                          Code::link_degraded,
                          strf("{} runs at {} Gb/s, and EXPECT_RATE is {}", port.label(),
                               port.rate_gbps, *least),
                          "Reseat or replace the cable, and check the speed of the switch port.")));
        else if (const double before = rates_before[port.label()]; port.rate_gbps < before)
            findings.push_back(about(
                port.label(), error_finding(Code::link_degraded,
                                            strf("{} runs at {} Gb/s, and the baseline has {}",
                                                 port.label(), port.rate_gbps, before),
                                            "Reseat or replace the cable. If this rate is meant, "
                                            "run `rdmactl baseline save`.")));
        else if (auto slow = below_both_ends(facts, port); slow && !least)
            findings.push_back(std::move(*slow));
    }
    return findings;
}

// The port of a bond stays active, at the same rate, until its last member is down.
Findings weakened_bonds(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports())
        for (const auto& [member, has_link] : facts.hardware->interface(port.netdev).members)
            if (!has_link && port.is_active())
                findings.push_back(about(
                    port.label(),
                    warning_finding(Code::link_degraded,
                                    strf("{} has lost a link: {}, a member of {}, is down",
                                         port.label(), member, port.netdev),
                                    strf("Check the cable and the switch port of {}.", member))));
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
        for (const auto& [name, value] : counters->second)
            if (const auto* const known = host::find_counter(name);
                known != nullptr && known->kind != host::CounterKind::discard && value > 0 &&
                value == known->maximum)
                full.push_back(strf("{} at {}", name, value));
        if (!full.empty())
            findings.push_back(
                about(port.label(),
                      warning_finding(
                          Code::link_degraded,
                          strf("{} has counted so many errors that it can show no more: {}",
                               port.label(), join(full)),
                          strf("perfquery -C {} -P {} -R", shell_quote(port.device), port.port))));
    }
    return findings;
}

Findings rising_errors(const Facts& facts) {
    Findings findings;
    for (const auto& [port, rises] : facts.counter_rises) {
        Strings risen;
        auto severity = Severity::warning;
        for (const auto& [name, rise] : rises) {
            const auto* const known = host::find_counter(name);
            if (known == nullptr || known->too_many == 0) continue;
            risen.push_back(strf("{} +{}", name, rise));
            // Packets that the transport misses may have been lost anywhere, so only these convict
            // the link.
            if (known->kind == host::CounterKind::link_error && rise >= known->too_many)
                severity = Severity::error;
        }
        if (!risen.empty())
            findings.push_back(link_finding(
                Code::link_degraded, severity, port,
                strf("errors are rising on {}: {} within a second", port, join(risen))));
    }
    return findings;
}

Findings earlier_flaps(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto drops = facts.drops_in_a_day.find(port.label());
        if (drops == facts.drops_in_a_day.end() || drops->second < drops_that_flap) continue;
        if (facts.is_monitored() && facts.history->ports.contains(port.label()) &&
            facts.history->ports.at(port.label()).is_flapping())
            continue;
        auto& finding = findings.emplace_back(link_finding(
            Code::link_flapping, Severity::warning, port.label(),
            strf("{} has lost its link {} times within a day", port.label(), drops->second)));
        finding.remedy.text += strf(" Once that is mended, remove {}.", drops_file);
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
    for (const auto& [port, past] : facts.history->ports) {
        if (past.is_flapping())
            findings.push_back(link_finding(Code::link_flapping, Severity::error, port,
                                            strf("{} lost its link {} times within {} minutes",
                                                 port, past.recent_drops.total(), minutes)));
        if (const auto risen = past.excessive_errors(); !risen.empty())
            findings.push_back(link_finding(
                Code::link_degraded, Severity::warning, port,
                strf("errors are rising on {}: {} within {} minutes", port, join(risen), minutes)));
    }
    return findings;
}

Rules link_rules() {
    return {
        {has<&Facts::hardware>, slow_links},    {has<&Facts::hardware>, weakened_bonds},
        {has<&Facts::hardware>, full_counters}, {has<&Facts::hardware>, rising_errors},
        {is_monitored, unsteady_links},         {has<&Facts::hardware>, earlier_flaps},
        {has<&Facts::hardware>, wrong_mtus},
    };
}

}  // namespace rdmactl::health
