// What the monitor has seen of its peers and of itself.

#include "base/nodeset.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// When the whole fabric fails, every host reaches none of its peers. So this host is to blame only
// if two of them have reached somebody since it lost them.
Findings isolation(const Facts& facts) {
    Strings witnesses;
    Finding cause;
    for (const auto& [host, peer] : facts.history->peers) {
        if (peer.was_reached() || peer.latest.checked_at == 0) return {};
        if (!peer.failing_s || !(peer.reached_others_s > peer.failing_s) ||
            cause_of(peer.latest).where == Where::peer)
            continue;
        cause = cause_of(peer.latest);
        witnesses.push_back(host);
    }
    // A port that is at fault has a finding of its own.
    if (witnesses.size() < 2 || cause.port) return {};
    return {{cause.code == Code::unknown ? Code::rdma_traffic_blocked : cause.code, Severity::error,
             Where::local,
             strf("this host reaches none of its peers, although {} reach others: {}",
                  fold_nodeset(witnesses), cause.message),
             cause.remedy, std::nullopt,
             std::string(config::info(config::Key::monitor_peers).name)}};
}

// One warning for each cause, however many peers share it.
Findings failing_peers(const Facts& facts) {
    if (!isolation(facts).empty()) return {};
    std::map<Code, std::pair<Finding, Strings>> by_cause;
    for (const auto& peer : facts.history->checked_peers()) {
        if (peer.ok) continue;
        const auto cause = cause_of(peer);
        // The rules for this host's own modules, adapters and ports have newer facts than a probe.
        const auto check = check_of(cause.code);
        if (cause.where == Where::local &&
            (check == Check::modules || check == Check::adapter || check == Check::ports))
            continue;
        by_cause.try_emplace(cause.code, cause, Strings{})
            .first->second.second.push_back(peer.host);
    }
    Findings findings;
    for (auto& [code, group] : by_cause) {
        auto& [finding, hosts] = group;
        finding.severity = Severity::warning;
        finding.port.reset();
        finding.message =
            strf("the monitor's probe of {} fails: {}", fold_nodeset(hosts), finding.message);
        if (finding.remedy.empty()) finding.remedy = "rdmactl doctor " + shell_quote(hosts[0]);
        findings.push_back(finding);
    }
    return findings;
}

// A fault of the fabric is shared by every host, so it is only a warning on each.
Findings fabric_faults(const Facts& facts) {
    const auto& scan = facts.history->fabric;
    if (!scan || scan->findings.empty()) return {};
    const auto& first = scan->findings[0];
    const auto more = scan->findings.size() - 1;
    return {{first.code, Severity::warning, Where::fabric,
             strf("the monitor's scan finds that {}{}", first.message,
                  more > 0 ? strf(" (and {} more)", more) : ""),
             "rdmactl fabric scan"}};
}

Findings monitor_trouble(const Facts& facts) {
    const auto& history = *facts.history;
    Findings findings;
    if (history.trouble) findings.push_back(*history.trouble);
    if (const double age = facts.now->uptime_s - history.checked.uptime_s;
        age > 3 * history.interval_s + 300)
        findings.push_back(warning_finding(Code::timeout,
                                           strf("the monitor has not run for {:.0f} s", age),
                                           "journalctl -u rdmactld -n 20"));
    return findings;
}

}  // namespace

Rules monitor_rules() {
    return {
        {is_monitored, isolation, Check::monitor},
        {is_monitored, failing_peers, Check::monitor},
        {is_monitored, monitor_trouble, Check::monitor},
        {is_monitored, fabric_faults, Check::monitor},
    };
}

}  // namespace rdmactl::health
