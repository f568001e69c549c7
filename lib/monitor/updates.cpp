#include "monitor/updates.hpp"

#include <algorithm>
#include <set>

#include "health/verdict.hpp"

namespace rdmactl::monitor {
namespace {

using namespace health;

bool has_like(const Findings& findings, const Finding& wanted) {
    return std::ranges::any_of(findings, [&wanted](const Finding& one) {
        return one.code == wanted.code && one.port == wanted.port &&
               one.severity == wanted.severity;
    });
}

// The peers, and the monitor itself, have their own announcements.
Findings findings_to_announce(const Facts& facts) {
    auto findings = evaluate(facts);
    for (const auto& other : assess(facts).of(Check::monitor))
        if (!other.port && !other.is_error()) std::erase(findings, other);
    return findings;
}

constexpr uint32_t flows_in_a_turn = 4;

void add_path(PeerHistory& peer, const api::Path& path) {
    if (path.flows)
        for (const auto& flow : path.flows->failing)
            if (peer.failing_flows.size() < flows_in_a_turn)
                add_new(peer.failing_flows, flow.label);
    auto known = std::ranges::find_if(peer.paths, [&path](const PathHistory& other) {
        return other.device == path.local.device && other.port == path.local.port;
    });
    if (known == peer.paths.end())
        known = peer.paths.insert(known, {path.local.device, path.local.port, true});
    known->ok = known->ok && path.ok;
    if (path.iterations == 0) return;
    known->rtt_us = std::max(known->rtt_us.value_or(0), path.rtt_us.p50);
    peer.latest.rtt_us = std::max(peer.latest.rtt_us.value_or(0), path.rtt_us.p50);
}

void add_round_trips(RttHistogram& histogram, const api::Path& path) {
    histogram.device = path.local.device;
    histogram.port = path.local.port;
    histogram.counts.resize(std::size(rtt_bounds_s) + 1);
    for (const auto& bucket : path.histogram) {
        const double middle_s = (bucket.from_us + bucket.to_us) / 2e6;
        histogram.counts[std::ranges::lower_bound(rtt_bounds_s, middle_s) - rtt_bounds_s] +=
            bucket.count;
        histogram.sum_s += middle_s * static_cast<double>(bucket.count);
    }
}

}  // namespace

Changes observe_host(History& history, Facts facts) {
    facts.history = history;
    const auto findings = findings_to_announce(facts);
    Changes changes;
    for (const auto& finding : findings)
        if (!has_like(history.announced, finding))
            changes.push_back({"", finding.port.value_or(""), finding.message, finding});
    // What could not be looked at has not mended, and what has changed its severity has not ended.
    auto announced = findings;
    for (const auto& old : history.announced) {
        const auto is_same = [&old](const Finding& one) {
            return one.code == old.code && one.port == old.port;
        };
        if (std::ranges::any_of(findings, is_same)) continue;
        if (facts.unread.empty())
            changes.push_back({"", old.port.value_or(""), "no longer so: " + old.message});
        else
            announced.push_back(old);
    }
    history.announced = std::move(announced);
    return changes;
}

std::vector<uint32_t> flows_to_try(const History& history, const Strings& hosts) {
    uint64_t turn = 0;
    std::vector<uint32_t> failing;
    for (const auto& host : hosts)
        if (const auto peer = history.peers.find(host); peer != history.peers.end()) {
            turn = std::max(turn, peer->second.probes);
            add_all_new(failing, peer->second.failing_flows);
        }
    auto labels = api::flow_labels(flows_in_a_turn, turn * flows_in_a_turn);
    add_all_new(labels, failing);
    return labels;
}

Strings need_all_flows(const History& history, const api::ProbeReply& reply) {
    Strings hosts;
    for (const auto& path : reply.paths) {
        if (path.ok || !path.flows) continue;
        const auto& before = history.peers.at(path.host);
        const bool was_cut_off = before.latest.checked_at != 0 && !before.was_reached();
        if (path.flows->failed > 0
                ? before.latest.ok || !has_code(before.latest.findings, Code::flows_failing)
                : !was_cut_off)
            add_new(hosts, path.host);
    }
    return hosts;
}

Changes observe_probe(History& history, const api::ProbeReply& reply, Moment now) {
    Changes changes;
    for (const auto& verdict : reply.hosts) {
        auto& peer = history.peers[verdict.host];
        peer.tried_s = now.uptime_s;
        // A responder that is busy says nothing about the fabric.
        if (!verdict.ok && has_code(verdict.findings, Code::responder_busy)) continue;

        const auto before = std::exchange(
            peer.latest, {verdict.host, verdict.ok, now.unix_s, now.unix_s, {}, verdict.findings});
        // The first finding is from all flows, and so has their share and the link.
        if (!verdict.ok && !before.ok && has_code(verdict.findings, Code::flows_failing))
            if (const auto first =
                    std::ranges::find(before.findings, Code::flows_failing, &Finding::code);
                first != before.findings.end())
                std::ranges::replace_if(
                    peer.latest.findings, [](auto& one) { return one.code == Code::flows_failing; },
                    *first);
        ++peer.probes;
        if (!verdict.ok) ++peer.failures;
        peer.paths.clear();
        // A probe that got nowhere has not shown them to be well.
        if (verdict.ok || has_code(verdict.findings, Code::flows_failing))
            peer.failing_flows.clear();
        for (const auto& path : reply.paths) {
            if (path.host != verdict.host || path.local.device.empty()) continue;
            add_path(peer, path);
            add_round_trips(history.round_trips[strf("{}/{}", path.local.device, path.local.port)],
                            path);
        }

        const bool was_failing = before.checked_at != 0 && !before.ok;
        // `now` is from before this probe, so only a second failure gives a time that is sure.
        if (verdict.ok) peer.failing_s.reset();
        if (!verdict.ok && was_failing && !peer.failing_s) peer.failing_s = now.uptime_s;
        peer.reached_others_s.reset();
        if (verdict.reached_others_s_ago)
            peer.reached_others_s = now.uptime_s - *verdict.reached_others_s_ago;
        const auto cause = cause_of(peer.latest);
        if (verdict.ok && was_failing)
            changes.push_back({verdict.host, "", strf("peer {} is healthy again", verdict.host)});
        else if (!verdict.ok && (!was_failing || cause_of(before).code != cause.code))
            changes.push_back(
                {verdict.host, "", strf("peer {} fails: {}", verdict.host, cause.message), cause});
        else if (before.checked_at != 0)
            peer.latest.since = before.since;
    }
    return changes;
}

Strings due_peers(History& history, const Strings& hosts, double before_s) {
    auto& peers = history.peers;
    const std::set<std::string> wanted(hosts.begin(), hosts.end());
    std::erase_if(peers, [&wanted](const auto& entry) { return !wanted.contains(entry.first); });
    Strings order;
    for (const auto& host : hosts)
        if (peers[host].tried_s <= std::max(before_s, 0.0)) order.push_back(host);
    std::ranges::stable_sort(order, {}, [&peers](const auto& host) { return peers[host].tried_s; });
    return order;
}

Troubles troubles_of(const History& history, bool are_private) {
    constexpr size_t max_troubles = 32;
    Troubles troubles;
    const auto add = [&](const std::string& name, const Finding& cause, const std::string& what) {
        if (troubles.size() >= max_troubles) return;
        troubles[strf("{} {}", name_of(cause.code), name)] = {
            .code = cause.code,
            .port = cause.where == Where::local ? cause.port.value_or("") : "",
            .message = are_private ? "the monitor found a fault" : what,
            .confidential = are_private ? what : ""};
    };
    // The recorder sees these for itself, and sooner.
    constexpr Check recorded[] = {Check::adapter, Check::ports, Check::addresses, Check::ipoib,
                                  Check::link_quality};
    for (const auto& one : history.announced)
        if (one.code != Code::unknown && !contains(recorded, check_of(one.code)))
            add(one.port.value_or(""), one, one.message);
    for (const auto& one : history.fabric.value_or(api::FabricReply{}).findings) {
        Strings ends;
        for (const auto& end : one.ends)
            ends.push_back(strf("{}/{}", end.guid, end.port.value_or(0)));
        add(join(ends), one, "the monitor's scan found that " + one.message);
    }
    for (const auto& peer : history.checked_peers())
        if (const auto cause = cause_of(peer); !peer.ok)
            add(peer.host, cause,
                strf("the monitor's probe of {} failed: {}", peer.host, cause.message));
    return troubles;
}

Changes observe_fabric(History& history, api::FabricReply scan) {
    constexpr size_t max_findings = 200;
    scan.findings.resize(std::min(scan.findings.size(), max_findings));
    const auto before = history.fabric.value_or(api::FabricReply{}).findings;
    const auto lacks = [](const api::FabricFindings& findings, const api::FabricFinding& wanted) {
        return std::ranges::none_of(findings,
                                    [&wanted](const auto& one) { return one.is_like(wanted); });
    };
    Changes changes;
    for (const auto& one : scan.findings)
        if (lacks(before, one)) changes.push_back({.message = one.message, .cause = Finding(one)});
    for (const auto& one : before)
        if (scan.complete && lacks(scan.findings, one))
            changes.push_back({.message = "no longer so: " + one.message});
    history.fabric = std::move(scan);
    return changes;
}

}  // namespace rdmactl::monitor
