// How well a link that is up does its work.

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

// Half of the possible rate may be by design, as with an HDR100 adapter or a cable of the previous
// generation. Less than that is not.
std::optional<Finding> below_both_ends(const Facts& facts, const host::Port& port) {
    const auto subnet = facts.subnets.find(port.label());
    if (subnet == facts.subnets.end() || !subnet->second.link) return std::nullopt;
    const auto& link = *subnet->second.link;
    // sysfs knows of speeds that are newer than the fields that we read.
    if (!link.is_slow() || port.rate_gbps >= link.possible.gbps()) return std::nullopt;
    return Finding{
        Code::link_degraded,
        port.rate_gbps < link.possible.gbps() / 2 ? Severity::error : Severity::warning,
        Where::local,
        strf("{} runs at {} ({} Gb/s), though both ends of its cable enable {} ({} Gb/s)",
             port.label(), link.active.text(), port.rate_gbps, link.possible.text(),
             link.possible.gbps()),
        "Reseat or replace the cable. If this rate is meant, set it as EXPECT_RATE.",
        port.label()};
}

}  // namespace

std::optional<double> expected_rate(const config::Config& config, const host::Port& port) {
    const ExpectedPorts expected(config);
    std::optional<double> gbps;
    for (const auto& item : config.list(config::Key::expect_rate)) {
        const auto equals = item.find('=');
        if (equals == std::string::npos ? expected.names.empty() || expected.names_port(port)
                                        : port.matches(item.substr(0, equals)))
            gbps = parse_decimal(item.substr(equals + 1));
    }
    return gbps;
}

Findings slow_links(const Facts& facts) {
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

}  // namespace rdmactl::health
