#include "health/verdict.hpp"

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using config::Key;

// Those that can make an error, or excuse one.
std::vector<Key> keys_of(Check check) {
    switch (check) {
    case Check::modules:
    case Check::adapter:
        return {Key::soft_roce, Key::soft_iwarp, Key::expect_ports, Key::ignore_ports};
    case Check::device_nodes:
    case Check::provider:
    case Check::cgroup: return {Key::ignore_ports};
    case Check::ports:
    case Check::addresses:
    case Check::subnet_manager: return {Key::expect_ports, Key::ignore_ports};
    case Check::link_quality:
        return {Key::expect_ports, Key::ignore_ports, Key::expect_rate, Key::expect_mtu};
    case Check::memlock: return {Key::memlock_need};
    case Check::loopback:
    case Check::path: return {Key::ignore_ports, Key::roce_tclass, Key::ib_sl};
    case Check::monitor: return {Key::monitor_peers};
    default: return {};
    }
}

// Without an answer from the other end, nothing shows whether a slow link could be faster.
std::optional<Unread> unread_subnet(const Facts& facts, const host::Port& port) {
    const auto subnet = facts.subnets.find(port.label());
    if (!port.is_active() || subnet == facts.subnets.end()) return std::nullopt;
    if (!subnet->second.neighbour_is_silent || expected_rate(facts.settings(), port) ||
        baseline_rates(facts).contains(port.label()))
        return std::nullopt;
    return Unread{
        "the rate of " + port.label(),
        Check::link_quality,
        false,
        {Code::node_silent,
         "it is below the best of this port, and the other end does not say what it allows",
         "If the fabric has an M_Key, set m_key in opensm.conf, or else set EXPECT_RATE."}};
}

}  // namespace

std::vector<Unread> all_unread(const Facts& facts) {
    auto unread = facts.unread;
    for (const auto& port : facts.ports())
        if (auto subnet = unread_subnet(facts, port)) unread.push_back(std::move(*subnet));
    return unread;
}

Strings doubtful_keys(const Facts& facts, Check check) {
    Strings names;
    for (const auto key : keys_of(check))
        if (facts.settings().is_in_doubt(key)) names.emplace_back(config::info(key).name);
    return names;
}

Assessment assess(const Facts& facts) {
    Assessment assessment{.findings = evaluate(facts), .complete = all_unread(facts).empty()};
    Findings sure;
    for (size_t index = 0; index < enum_size<Check>; ++index) {
        const auto check = static_cast<Check>(index);
        if (!doubtful_keys(facts, check).empty())
            assessment.complete = false;
        else if (has_error(assessment.findings))
            append(sure, apply_rules(facts, check));
    }
    for (const auto& finding : assessment.findings) {
        if (finding.is_error() && contains(sure, finding)) assessment.proven.push_back(finding);
        // As for rails that a probe had no time for.
        if (finding.code == Code::timeout) assessment.complete = false;
    }
    return assessment;
}

}  // namespace rdmactl::health
