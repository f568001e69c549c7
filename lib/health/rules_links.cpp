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

}  // namespace

Findings slow_links(const Facts& facts) {
    const ExpectedPorts expected(facts.settings());
    const auto least = parse_decimal(facts.settings().text(config::Key::expect_rate)).value_or(0);
    Findings findings;
    for (const auto& port : facts.ports())
        if (!port_fault(facts, port) && port.rate_gbps < least &&
            (expected.names.empty() || expected.names_port(port)))
            findings.push_back(
                about(port.label(),
                      error_finding(
                          Code::link_degraded,
                          strf("{} runs at {} Gb/s, and EXPECT_RATE is {}", port.label(),
                               port.rate_gbps, least),
                          "Reseat or replace the cable, and check the speed of the switch port.")));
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
