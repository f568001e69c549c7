#include "mesh/blame_rails.hpp"

#include <algorithm>
#include <array>

#include "base/nodeset.hpp"
#include "host/counters.hpp"

namespace rdmactl::mesh {
namespace {

constexpr const char* cable_remedy = "Reseat or replace its cable, and check the switch port.";

// A port's own counters need no other witness.
std::optional<Finding> own_fault(const RailHistory& rail) {
    if (rail.has_left)
        return error_finding(Code::no_device, "vanished during the run", "journalctl -k");
    if (rail.record.link_drops > 0)
        return error_finding(
            Code::link_flapping,
            strf("lost its link {} during the run", count_of(rail.record.link_drops, "time")),
            cable_remedy);
    Strings rises;
    for (const auto& [name, rise] : rail.record.counters)
        if (const auto* const known = host::find_counter(name);
            known != nullptr && known->kind == host::CounterKind::link_error)
            rises.push_back(strf("{} +{}", name, rise));
    if (rises.empty()) return std::nullopt;
    return error_finding(Code::link_degraded, "counted errors during the run: " + join(rises),
                         cable_remedy);
}

class RailJudge {
  public:
    RailJudge(api::MeshReply& reply, const Results& results, RailLog log)
        : reply_(reply), results_(results), log_(std::move(log)) {
        std::map<std::string, HostId> ids;
        for (HostId host = 0; host < results.size(); ++host) ids[results.name(host)] = host;
        for (const auto& suspect : reply.suspects)
            if (suspect.kind == api::SuspectKind::host || suspect.kind == api::SuspectKind::port)
                blamed_.insert({ids.at(suspect.host), suspect.port.value_or("")});
    }

    void run(const RoundOptions& options) {
        // A cause in the fabric shows on many rails, and is none of theirs.
        const bool is_in_fabric =
            has_error(reply_.findings) || std::ranges::any_of(reply_.suspects, [](auto& suspect) {
                return !suspect.ends.empty();
            });
        blame_counters();
        if (!blame_all_for_floor() && !is_in_fabric) {
            add_slow_runs(options);
            blame_by_peers();
            blame_the_rest();
        }
        finish();
    }

  private:
    bool has_suspect(HostId host) const {
        const auto first = blamed_.lower_bound({host});
        return first != blamed_.end() && first->host == host;
    }

    // A port that is down also fails the probes that reach its host by another.
    bool is_explained(const Breach& breach) const {
        return std::ranges::any_of(std::array{&breach.from, &breach.to}, [&](const RailEnd* end) {
            return breach.failed ? has_suspect(end->host)
                                 : blamed_.contains(*end) || blamed_.contains({end->host});
        });
    }

    std::string title(const RailEnd& end) const {
        return std::string(trim(results_.name(end.host) + " " + end.port));
    }

    api::Suspect& blame(const RailEnd& end, const Finding& finding, const std::string& message) {
        blamed_.insert(end);
        const auto port = end.port.empty() ? std::nullopt : std::optional(end.port);
        std::erase_if(reply_.suspects, [&](const api::Suspect& earlier) {
            const auto& name = results_.name(end.host);
            return earlier.kind == api::SuspectKind::pair
                       ? earlier.host == name || earlier.peer == name
                       : earlier.host == name && earlier.port == port;
        });
        return reply_.suspects.emplace_back(
            api::Suspect{port ? api::SuspectKind::port : api::SuspectKind::host,
                         results_.name(end.host),
                         port,
                         {},
                         std::string(trim(end.port + " " + message)),
                         finding});
    }

    Finding finding_of(const Breach& breach) const {
        auto finding = breach.finding;
        if (!breach.failed)
            finding.remedy = strf("rdmactl probe {} --bandwidth", results_.name(breach.to.host));
        if (!finding.remedy.empty() && (!breach.failed || finding.where != Where::path))
            finding.remedy = strf(
                "On {}: {}",
                results_.name(finding.where == Where::peer ? breach.to.host : breach.from.host),
                finding.remedy);
        return finding;
    }

    void blame_for(const RailEnd& end, const Breach& example, size_t peers) {
        auto& suspect =
            blame(end, finding_of(example),
                  strf("{} with {} during the run; from {} to {}: {}",
                       example.failed ? "failed" : "was slow", count_of(peers, "peer"),
                       title(example.from), title(example.to), example.finding.message));
        suspect.from = results_.name(example.from.host);
        suspect.to = results_.name(example.to.host);
    }

    void blame_counters() {
        for (const auto& [end, rail] : log_.rails)
            if (auto fault = own_fault(rail)) {
                fault->port = end.port;
                blame(end, *fault, fault->message);
            }
    }

    bool blame_all_for_floor() {
        size_t measured = 0;
        std::vector<const RailHistory*> never;
        for (const auto& [end, rail] : log_.rails) {
            measured += rail.record.probes > 0 ? 1 : 0;
            if (rail.below_floor > 0 && rail.below_floor == rail.record.probes)
                never.push_back(&rail);
        }
        if (never.size() * 2 <= measured) return false;
        const auto& breaches = never[0]->breaches;
        const auto slow =
            std::ranges::find_if(breaches, [](const auto& entry) { return !entry.second.failed; });
        auto finding = (slow == breaches.end() ? breaches.begin() : slow)->second.finding;
        finding.where = Where::fabric;
        finding.message = strf(
            "{} of {} rails never met the thresholds, so the cause is common to the hosts or in "
            "the fabric; for example, {}",
            never.size(), measured, finding.message);
        finding.remedy =
            "Look for what they share: `rdmactl doctor` on one host, and `rdmactl fabric scan`.";
        reply_.findings.push_back(std::move(finding));
        return true;
    }

    // The median of the means of the ports of one model.
    std::map<std::string, double> usual(double RailHistory::* sum) const {
        std::map<std::string, std::vector<double>> means;
        for (const auto& [end, rail] : log_.rails)
            if (rail.record.probes > 0)
                means[rail.record.model].push_back(rail.*sum /
                                                   static_cast<double>(rail.record.probes));
        std::map<std::string, double> medians;
        for (auto& [model, values] : means) {
            std::ranges::sort(values);
            medians[model] = values[values.size() / 2];
        }
        return medians;
    }

    void add_slow_runs(const RoundOptions& options) {
        auto rtt_us = usual(&RailHistory::sum_rtt_us);
        auto gbps = usual(&RailHistory::sum_gbps);
        for (const auto& [end, rail] : log_.rails) {
            if (rail.slowest.empty()) continue;
            const auto& model = rail.record.model;
            if (best_gbps(rail.narrowest) < options.least_share * gbps[model])
                for (const auto& one : rail.narrowest)
                    log_.add_breach(
                        {one.from,
                         one.to,
                         {Code::link_degraded, Severity::error, Where::path,
                          strf("the bandwidth was {:.3g} Gb/s, and the usual is {:.3g} Gb/s",
                               one.gbps, gbps[model])}});
            if (best_rtt_us(rail.slowest) > options.slow_factor * rtt_us[model])
                for (const auto& one : rail.slowest)
                    log_.add_breach(
                        {one.from,
                         one.to,
                         {Code::high_latency, Severity::error, Where::path,
                          strf("a round trip took {:.1f} µs, and the usual is {:.1f} µs",
                               one.rtt_us, rtt_us[model])}});
        }
    }

    std::vector<const Breach*> unexplained(const RailHistory& rail) const {
        std::vector<const Breach*> found;
        for (const auto& [other, breach] : rail.breaches)
            if (!is_explained(breach)) found.push_back(&breach);
        return found;
    }

    // A rail that went wrong with several peers is the cause, and they are not. The worst go first.
    void blame_by_peers() {
        size_t most = 0;
        for (const auto& [end, rail] : log_.rails) most = std::max(most, rail.breaches.size());
        for (size_t least = most; least > 1; --least)
            for (const auto& [end, rail] : log_.rails)
                if (const auto breaches = unexplained(rail); breaches.size() >= least)
                    blame_for(end, *breaches[0], breaches.size());
    }

    void blame_the_rest() {
        for (const auto& [end, rail] : log_.rails)
            for (const auto* breach : unexplained(rail))
                if (breach->finding.where == (end == breach->from ? Where::local : Where::peer))
                    blame_for(end, *breach, 1);
        std::set<std::pair<std::string, std::string>> listed;
        for (const auto& suspect : reply_.suspects)
            if (suspect.peer) listed.insert(std::minmax(suspect.host, *suspect.peer));
        for (auto& [end, rail] : log_.rails)
            for (const auto* breach : unexplained(rail)) {
                rail.record.ok = false;
                const auto& from = results_.name(breach->from.host);
                const auto& to = results_.name(breach->to.host);
                if (listed.insert(std::minmax(from, to)).second)
                    reply_.suspects.push_back(
                        {api::SuspectKind::pair,
                         from,
                         {},
                         to,
                         strf("{} with {} during the run; from {} to {}: {}",
                              breach->failed ? "failed" : "was slow", to, title(breach->from),
                              title(breach->to), breach->finding.message),
                         finding_of(*breach),
                         from,
                         to});
            }
    }

    void finish() {
        Strings names;
        for (const auto& end : blamed_) names.push_back(results_.name(end.host));
        names.erase(std::unique(names.begin(), names.end()), names.end());
        reply_.suspect_nodeset = fold_nodeset(names);
        if (!log_.uninspected.empty())
            reply_.findings.push_back(error_finding(
                Code::unknown,
                strf("the counters of {} could not be read at the end",
                     fold_nodeset(
                         results_.names({log_.uninspected.begin(), log_.uninspected.end()}))),
                "Run `rdmactl doctor` there."));
        if (log_.failure) reply_.findings.push_back(to_finding(*log_.failure));
        reply_.ok = reply_.suspects.empty() && !has_error(reply_.findings) && !results_.interrupted;

        for (auto& [end, rail] : log_.rails) {
            if (end.port.empty()) continue;
            auto& record = log_.hosts[end.host].rails.emplace_back(std::move(rail.record));
            record.port = end.port;
            if (blamed_.contains(end) || blamed_.contains({end.host}) ||
                (rail.below_floor > 0 && rail.below_floor == record.probes))
                record.ok = false;
        }
        reply_.acceptance = {.interrupted = results_.interrupted, .thresholds = log_.thresholds};
        for (auto& [host, record] : log_.hosts)
            reply_.acceptance->hosts.emplace_back(std::move(record)).host = results_.name(host);
    }

    api::MeshReply& reply_;
    const Results& results_;
    RailLog log_;
    std::set<RailEnd> blamed_;
};

}  // namespace

void blame_rails(api::MeshReply& reply, const Results& results, RailLog log,
                 const RoundOptions& options) {
    RailJudge(reply, results, std::move(log)).run(options);
}

}  // namespace rdmactl::mesh
