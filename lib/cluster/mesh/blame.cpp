#include "cluster/mesh/blame.hpp"

#include <algorithm>
#include <cmath>
#include <set>

#include "base/nodeset.hpp"

namespace rdmactl::mesh {
namespace {

// How often a whole test may blame a host whose failures are only the cluster's usual share.
constexpr double false_alarm_rate = 1e-4;
constexpr double least_failure_rate = 1e-3;

std::optional<HostId> end_named_by(const Finding& finding, HostPair pair) {
    if (finding.where == Where::path) return std::nullopt;
    return finding.where == Where::local ? pair.from : pair.to;
}

struct Share {
    int bad = 0;
    int of = 0;
    double ratio() const { return bad < 2 ? 0 : static_cast<double>(bad) / of; }
};

// A host's pairs. The first three members count only those that nothing has explained yet.
struct HostTally {
    Share as_caller;
    Share as_responder;
    int confirmed = 0;
    HostPairs bad;
    HostPairs recovered;  // failed at first, and passed a retest
    int tested = 0;
    bool blamed = false;

    Share all() const { return {as_caller.bad + as_responder.bad, as_caller.of + as_responder.of}; }
};

// Each step explains some of the bad pairs, and the next sees only the rest.
class SuspectFinder {
  public:
    explicit SuspectFinder(const Results& results)
        : results_(results), hosts_(results.size()), group_(results.size(), -1) {
        results.for_each([this](HostPair pair, const Cell& cell) {
            auto& counts = reply_.counts;
            ++(cell.verdict() == PairState::passed ? counts.passed
               : cell.verdict() == PairState::slow ? counts.slow
                                                   : counts.failed);
            counts.recovered += cell.recovered() && !cell.has_failing_flows ? 1 : 0;
            any_pair_works_ = any_pair_works_ || cell.state != PairState::failed;
            tally(pair, cell, 1);
            for (const HostId host : {pair.from, pair.to}) {
                ++hosts_[host].tested;
                if (cell.is_bad()) hosts_[host].bad.push_back(pair);
                if (cell.recovered()) hosts_[host].recovered.push_back(pair);
            }
            if (cell.is_bad()) bad_.push_back(pair);
        });
    }

    api::MeshReply run(const fabric::Routes& routes) && {
        blame_absent();
        blame_own_faults();
        blame_links(routes);
        find_groups();
        // When nothing passes, each host fails with all others and counting singles nobody out.
        if (!any_pair_works_) {
            blame_by_finding();
        } else {
            blame_by_count();
            blame_intermittent();
        }
        blame_pairs();
        blame_flows(reply_, results_);
        add_warnings();
        return finish();
    }

  private:
    void tally(HostPair pair, const Cell& cell, int step) {
        for (auto* share : {&hosts_[pair.from].as_caller, &hosts_[pair.to].as_responder}) {
            share->of += step;
            share->bad += cell.is_bad() ? step : 0;
        }
        for (const HostId host : {pair.from, pair.to})
            hosts_[host].confirmed += cell.is_confirmed() ? step : 0;
    }

    bool crosses_groups(HostPair pair) const {
        return group_[pair.from] != group_[pair.to] &&
               std::min(group_[pair.from], group_[pair.to]) >= 0;
    }

    bool is_unexplained(HostPair pair) const {
        return !hosts_[pair.from].blamed && !hosts_[pair.to].blamed && !crosses_groups(pair) &&
               !in_fabric_.contains(std::minmax(pair.from, pair.to));
    }

    HostPairs unexplained(HostPairs pairs) const {
        std::erase_if(pairs, [this](HostPair pair) { return !is_unexplained(pair); });
        return pairs;
    }

    void exclude(HostId host) {
        for (HostId peer = 0; peer < results_.size(); ++peer) {
            if (peer == host || !is_unexplained({host, peer})) continue;
            const auto& cell = results_.cell({host, peer});
            const auto pair =
                cell.reversed == (host > peer) ? HostPair{host, peer} : HostPair{peer, host};
            if (cell.state != PairState::untested) tally(pair, cell, -1);
        }
        hosts_[host].blamed = true;
    }

    api::Suspect suspect(api::SuspectKind kind, HostId host, HostPair example) const {
        return {.kind = kind,
                .host = results_.name(host),
                .finding = results_.finding(example),
                .from = results_.name(example.from),
                .to = results_.name(example.to)};
    }

    // The host's ports that are weak in most of these pairs, while its other ports do well.
    std::map<std::string, HostPairs> weak_ports(HostId host, const HostPairs& pairs) const {
        std::map<std::string, HostPairs> ports;
        for (const auto pair : pairs)
            for (const auto& weak : results_.weak_ports(pair))
                if (auto& seen = ports[pair.from == host ? weak.from : weak.to];
                    seen.empty() || seen.back() != pair)
                    seen.push_back(pair);
        std::erase_if(ports, [&pairs](const auto& port) {
            return port.first.empty() || port.second.size() * 2 <= pairs.size();
        });
        return ports;
    }

    // The pair to quote: a confirmed one, and if possible one whose finding names this host.
    HostPair best_example(HostId host, const HostPairs& pairs) const {
        return *std::ranges::max_element(pairs, {}, [&](HostPair pair) {
            const auto& cell = results_.cell(pair);
            const bool names_it =
                cell.state != PairState::slow && end_named_by(results_.finding(pair), pair) == host;
            return std::tuple(cell.is_confirmed(), names_it, pair.from == host);
        });
    }

    void blame_host(HostId host, const HostPairs& pairs, std::string_view verb = {}) {
        const auto add = [&](const HostPairs& own, std::optional<std::string> port) {
            const auto example = best_example(host, own);
            const bool slow = results_.cell(example).state == PairState::slow;
            auto found =
                suspect(port ? api::SuspectKind::port : api::SuspectKind::host, host, example);
            found.message = strf("{}{} with {} of {}; from {} to {}: {}", port ? *port + " " : "",
                                 !verb.empty() ? verb
                                 : slow        ? "is slow"
                                               : "fails",
                                 own.size(), count_of(hosts_[host].tested, "peer"), found.from,
                                 found.to, found.finding.message);
            found.port = std::move(port);
            reply_.suspects.push_back(std::move(found));
        };
        const auto ports = weak_ports(host, pairs);
        for (const auto& [port, own] : ports) add(own, port);
        if (ports.empty()) add(pairs, std::nullopt);
        exclude(host);
    }

    void blame_absent() {
        for (const auto& [host, why] : results_.absent) {
            reply_.suspects.push_back(
                {.host = results_.name(host), .message = why.message, .finding = why});
            exclude(host);
        }
    }

    void blame_own_faults() {
        for (const auto pair : bad_) {
            const auto faulty = host_at_fault(results_, pair);
            if (!faulty || hosts_[*faulty].blamed) continue;
            auto pairs = unexplained(hosts_[*faulty].bad);
            blame_host(*faulty, pairs.empty() ? HostPairs{pair} : pairs);
        }
    }

    void blame_links(const fabric::Routes& routes) {
        for (auto& [suspect, pairs] : blame_fabric(results_, routes)) {
            for (const auto pair : unexplained(pairs)) {
                tally(pair, results_.cell(pair), -1);
                in_fabric_.insert(std::minmax(pair.from, pair.to));
            }
            reply_.suspects.push_back(std::move(suspect));
        }
        std::erase_if(bad_, [this](HostPair pair) {
            return in_fabric_.contains(std::minmax(pair.from, pair.to));
        });
    }

    void find_groups() {
        HostGroups groups(results_);
        std::map<HostId, std::vector<HostId>> members;
        for (HostId host = 0; host < results_.size(); ++host)
            if (!hosts_[host].blamed) members[groups.find(host)].push_back(host);
        std::erase_if(members, [](const auto& group) { return group.second.size() < 2; });
        for (const auto& [group, hosts] : members)
            for (const HostId host : hosts) group_[host] = group;

        // Sampling alone can leave groups unconnected, so a split needs a failure between two.
        const auto crossing = std::ranges::find_if(bad_, [this](HostPair pair) {
            return crosses_groups(pair) && results_.cell(pair).is_confirmed();
        });
        if (crossing == bad_.end()) return group_.assign(group_.size(), -1);
        for (const auto pair : bad_)
            if (crosses_groups(pair)) tally(pair, results_.cell(pair), -1);
        for (const auto& [group, hosts] : members) {
            const auto names = results_.names(hosts);
            reply_.groups.push_back({fold_nodeset(names), names});
        }
        std::ranges::stable_sort(reply_.groups, std::greater<>(),
                                 [](const api::Group& group) { return group.hosts.size(); });
        report(*crossing, strf("the fabric is split into {} groups", members.size()),
               "Check the links, VLANs and partitions between the groups' switches.");
    }

    void blame_by_finding() {
        std::map<HostId, HostPairs> named;
        for (const auto pair : bad_)
            if (const auto host = end_named_by(results_.finding(pair), pair))
                if (!hosts_[*host].blamed) named[*host].push_back(pair);
        for (const auto& [host, pairs] : named) blame_host(host, pairs);
    }

    // A greedy vertex cover, in which a host qualifies only if it is bad with half of its peers in
    // some role. A few bad pairs among many good ones point at the fabric between them instead.
    void blame_by_count() {
        const auto rank = [this](HostId host) {
            const auto& one = hosts_[host];
            const double worst =
                std::max({one.all().ratio(), one.as_caller.ratio(), one.as_responder.ratio()});
            const bool qualifies = !one.blamed && one.confirmed > 0 &&
                                   (worst >= 0.5 || (results_.set_aside[host] && worst > 0));
            return std::tuple(qualifies, one.all().ratio(), one.all().bad);
        };
        while (true) {
            HostId worst = 0;
            for (HostId host = 1; host < results_.size(); ++host)
                if (rank(host) > rank(worst)) worst = host;
            if (!std::get<0>(rank(worst))) return;
            blame_host(worst, unexplained(hosts_[worst].bad));
        }
    }

    // A host that fails far more often than chance allows, although its retests pass.
    void blame_intermittent() {
        std::vector<std::pair<HostId, HostPairs>> candidates;
        double failures = 0;
        double tests = 0;
        for (HostId host = 0; host < results_.size(); ++host) {
            const auto& one = hosts_[host];
            if (one.blamed) continue;
            auto pairs = unexplained(one.recovered);
            const bool mostly_recovers = std::ssize(pairs) > one.confirmed;
            for (const auto pair : unexplained(one.bad))
                if (results_.cell(pair).state == PairState::failed) pairs.push_back(pair);
            failures += static_cast<double>(pairs.size());
            tests += one.all().of;
            if (mostly_recovers) candidates.emplace_back(host, std::move(pairs));
        }
        std::ranges::stable_sort(candidates, std::greater<>(),
                                 [](const auto& one) { return one.second.size(); });
        for (const auto& [host, all] : candidates) {
            const auto pairs = unexplained(all);
            const auto seen = static_cast<double>(pairs.size());
            const double tested = hosts_[host].all().of;
            const double others = std::max(1.0, tests - 2 * tested);
            const double expected =
                tested * std::max(least_failure_rate, (failures - 2 * seen) / others);
            if (seen < 3 || seen <= expected) continue;
            // Chernoff's bound on the tail of a Poisson distribution.
            const double log_chance = seen - expected + seen * std::log(expected / seen);
            if (log_chance < std::log(false_alarm_rate / results_.size()))
                blame_host(host, pairs, "fails now and then");
        }
    }

    void blame_pairs() {
        const auto pairs = unexplained(bad_);
        if (pairs.size() > 1 && !any_pair_works_)
            return report(pairs[0],
                          "no pair passes, so the cause is in the fabric or common to the hosts");
        HostPairs unconfirmed;
        for (const auto pair : pairs) {
            const auto& cell = results_.cell(pair);
            if (!cell.is_confirmed()) {
                unconfirmed.push_back(pair);
                continue;
            }
            auto found = suspect(api::SuspectKind::pair, pair.from, pair);
            found.peer = found.to;
            found.message =
                strf("{} with {}: {}", cell.state == PairState::slow ? "is slow" : "fails",
                     found.to, found.finding.message);
            reply_.suspects.push_back(std::move(found));
        }
        if (unconfirmed.empty() || results_.interrupted) return;
        const auto worst = std::ranges::max(
            unconfirmed, {}, [this](HostPair pair) { return results_.cell(pair).state; });
        report(worst,
               strf("there were too many bad pairs to retest {} of them", unconfirmed.size()));
    }

    void report(HostPair example, std::string_view what, const Remedy& remedy = {}) {
        auto finding = results_.finding(example);
        finding.message = strf("{}; from {} to {}: {}", what, results_.name(example.from),
                               results_.name(example.to), finding.message);
        if (!remedy.empty()) finding.remedy = remedy;
        reply_.findings.push_back(std::move(finding));
    }

    void add_warnings() {
        for (const auto& [code, warning] : results_.warnings()) {
            Strings common;
            for (const auto& [host, probes] : warning.by_host)
                if (probes == warning.probes) common.push_back(results_.name(host));
            auto finding = warning.finding;
            finding.severity = Severity::warning;
            finding.message =
                strf("in {} that passed{}; from {} to {}: {}", count_of(warning.probes, "probe"),
                     common.size() == 1 ? ", all with " + common[0] : "",
                     results_.name(warning.first.from), results_.name(warning.first.to),
                     finding.message);
            reply_.findings.push_back(std::move(finding));
        }
    }

    api::MeshReply finish() {
        std::ranges::stable_sort(reply_.suspects, [](const auto& a, const auto& b) {
            const bool a_is_pair = a.kind == api::SuspectKind::pair;
            const bool b_is_pair = b.kind == api::SuspectKind::pair;
            return a_is_pair != b_is_pair ? b_is_pair : natural_less(a.host, b.host);
        });
        Strings blamed;
        for (HostId host = 0; host < results_.size(); ++host)
            if (hosts_[host].blamed) blamed.push_back(results_.name(host));
        reply_.suspect_nodeset = fold_nodeset(blamed);
        reply_.ok = reply_.suspects.empty() && !has_error(reply_.findings);
        reply_.nodeset = fold_nodeset(results_.names());
        reply_.hosts = results_.size();
        reply_.flows = results_.flows.counts;
        reply_.rounds = results_.rounds;
        reply_.retest_rounds = results_.retest_rounds;
        auto& counts = reply_.counts;
        counts.untested =
            reply_.hosts * (reply_.hosts - 1) / 2 - counts.passed - counts.slow - counts.failed;
        reply_.typical_rtt_us = figure(results_.baseline().rtt_us);
        reply_.typical_bandwidth_gbps = figure(results_.baseline().gbps);
        return std::move(reply_);
    }

    const Results& results_;
    std::vector<HostTally> hosts_;
    std::vector<HostId> group_;  // -1 unless the host is in a group of a split fabric
    HostPairs bad_;
    bool any_pair_works_ = false;
    std::set<std::pair<HostId, HostId>> in_fabric_;  // the pairs that a link or a switch explains
    api::MeshReply reply_;
};

}  // namespace

std::optional<HostId> host_at_fault(const Results& results, HostPair pair) {
    const auto& cell = results.cell(pair);
    if (cell.state != PairState::failed || !cell.is_confirmed()) return std::nullopt;
    const auto finding = results.finding(pair);
    return has_property(finding.code, Property::seen_on_host) ? end_named_by(finding, pair)
                                                              : std::nullopt;
}

api::MeshReply blame(const Results& results, const fabric::Routes& routes) {
    return SuspectFinder(results).run(routes);
}

}  // namespace rdmactl::mesh
