#include "health/verdict.hpp"

#include "host/firmware.hpp"

namespace rdmactl::health {
namespace {

using config::Key;

// The keys that can make or excuse an error of the check.
std::vector<Key> keys_of(Check check) {
    switch (check) {
    case Check::modules:
    case Check::adapter:
        return {Key::soft_roce, Key::soft_iwarp, Key::expect_ports, Key::ignore_ports};
    case Check::ports:
    case Check::addresses:
    case Check::subnet_manager: return {Key::expect_ports, Key::ignore_ports};
    case Check::link_quality:
        return {Key::expect_ports, Key::ignore_ports, Key::expect_rate, Key::expect_mtu};
    case Check::memlock: return {Key::memlock_need};
    case Check::loopback:
    case Check::path: return {Key::ignore_ports, Key::roce_tclass, Key::ib_sl};
    case Check::monitor: return {Key::monitor_peers};
    case Check::rdma_conf:
    case Check::sandbox:
    case Check::storage:
    case Check::responder: return {};
    default: return {Key::ignore_ports};
    }
}

// Without management packets, nothing shows a dead master or a link that could be faster. An
// inactive port has a finding of its own.
std::optional<Unread> unread_subnet(const Facts& facts, const host::Port& port) {
    if (!port.is_active()) return std::nullopt;
    // A virtual function may never ask, so there is nothing to mend.
    if (const auto failure = facts.subnet_errors.find(port.label());
        failure != facts.subnet_errors.end() && failure->second.code != Code::unsupported)
        return Unread{"the subnet of " + port.label(), Check::subnet_manager, false,
                      failure->second};
    const auto subnet = facts.subnets.find(port.label());
    if (subnet == facts.subnets.end() || !subnet->second.neighbour_is_silent ||
        expected_rate(facts.settings(), port) || baseline_rates(facts).contains(port.label()))
        return std::nullopt;
    return Unread{
        "the rate of " + port.label(),
        Check::link_quality,
        false,
        {Code::node_silent,
         "it is below the best of this port, and the other end does not say what it allows",
         "If the fabric has an M_Key, set m_key in opensm.conf, or else set EXPECT_RATE."}};
}

// A master that does not answer at all has a finding of its own.
std::optional<Unread> unread_groups(const Facts& facts, const host::Port& port) {
    const auto partitions = facts.partitions.find(port.label());
    const auto subnet = facts.subnets.find(port.label());
    if (partitions == facts.partitions.end() || subnet == facts.subnets.end() ||
        !subnet->second.master || std::ranges::none_of(partitions->second, [](auto& one) {
            return one.was_asked && !one.group;
        }))
        return std::nullopt;
    return Unread{"the broadcast groups of " + port.label(),
                  Check::ipoib,
                  false,
                  {Code::timeout, "the subnet administrator does not answer",
                   "Try `saquery -g`, and read the subnet manager's log."}};
}

std::optional<Unread> unread_settings(const Facts& facts) {
    Strings keys;
    for (size_t check = 0; check < enum_size<Check>; ++check)
        for (const auto& key : doubtful_keys(facts, static_cast<Check>(check)))
            if (!contains(keys, key)) keys.push_back(key);
    if (keys.empty()) return std::nullopt;
    return Unread{.source = "against " + join(keys),
                  .check = Check::rdma_conf,
                  .error = {Code::bad_config,
                            strf("a part of rdma.conf that cannot be read may set {}",
                                 keys.size() == 1 ? "it" : "them"),
                            "rdmactl config check"}};
}

// The sources that failed, and what the others could not find out.
std::vector<Unread> all_unread(const Facts& facts) {
    auto unread = facts.unread;
    for (const auto& port : facts.ports()) {
        if (port.is_silent() && port.silence != host::Silence::lasting)
            unread.push_back({port.label(), Check::adapter, false, host::silence_error(port)});
        if (auto subnet = unread_subnet(facts, port)) unread.push_back(std::move(*subnet));
        if (auto groups = unread_groups(facts, port)) unread.push_back(std::move(*groups));
    }
    if (auto settings = unread_settings(facts)) unread.push_back(std::move(*settings));
    return unread;
}

Graded finding_for(const Unread& unread) {
    // A busy responder leaves the path untested, and is nobody's fault.
    const bool is_error = unread.vital && unread.error.code != Code::responder_busy;
    return {
        {Code::unknown, is_error ? Severity::error : Severity::warning, Where::local,
         strf("could not check {}: {}", unread.source, unread.error.message), unread.error.remedy},
        unread.check};
}

// Probes and later checks run into the faults that an earlier check has named.
bool explains(const Graded& earlier, const Graded& later) {
    const bool lowers_limit =
        earlier.is_error() && earlier.check == Check::memlock && later.code == Code::memlock_low;
    const bool same_cause =
        earlier.code == later.code && (!earlier.port || !later.port || earlier.port == later.port);
    return later.check >= Check::loopback && earlier.check < later.check &&
           earlier.code != Code::unknown && earlier.where == later.where &&
           earlier.severity <= later.severity && (same_cause || lowers_limit);
}

}  // namespace

Strings doubtful_keys(const Facts& facts, Check check) {
    Strings names;
    for (const auto key : keys_of(check))
        if (facts.settings().is_in_doubt(key)) names.emplace_back(config::info(key).name);
    return names;
}

Assessment assess(const Facts& facts) {
    const auto by_rules = apply_rules(facts);
    Assessment assessment{.graded = by_rules};
    auto& graded = assessment.graded;
    for (const auto& unread : all_unread(facts)) graded.push_back(finding_for(unread));
    std::ranges::stable_sort(graded, {}, &Graded::check);

    for (const auto& one : graded) {
        // That the monitor cannot name a peer's trouble says nothing about this host.
        const bool is_of_a_peer =
            one.check == Check::monitor && (one.where != Where::local || one.code == Code::unknown);
        if (one.leaves_doubt || (drains(one.code) == Drains::undecided && !is_of_a_peer))
            assessment.complete = false;
        if (std::ranges::any_of(graded, [&one](auto& other) { return explains(other, one); }))
            continue;
        assessment.findings.push_back(one);
        if (one.is_error() && contains(by_rules, one) && doubtful_keys(facts, one.check).empty())
            assessment.proven.push_back(one);
    }
    put_errors_first(assessment.findings);
    return assessment;
}

Verdict Assessment::verdict() const {
    if (!proven.empty()) return Verdict::unhealthy;
    return complete && !has_error(findings) ? Verdict::healthy : Verdict::undecided;
}

Findings Assessment::of(Check check) const {
    Findings found;
    for (const auto& one : graded)
        if (one.check == check) found.push_back(one);
    put_errors_first(found);
    return found;
}

std::vector<Graded> Assessment::draining() const {
    auto faults = proven;
    // The monitor's one error is that this host alone is cut off, whatever the code of its probes.
    std::erase_if(faults, [](const Graded& one) {
        return one.where != Where::local ||
               (drains(one.code) != Drains::yes && one.check != Check::monitor);
    });
    return faults;
}

}  // namespace rdmactl::health
