#include <algorithm>
#include <array>

#include "base/nodeset.hpp"
#include "cluster/mesh/blame.hpp"

namespace rdmactl::mesh {
namespace {

constexpr const char* cable_remedy = "Reseat or replace its cable, and check the switch port.";

std::optional<Finding> counted_errors(const RailHistory& rail, host::CounterKind kind,
                                      const char* remedy) {
    const auto rises =
        host::judge_counters(host::of_kind(rail.record.counters, kind), {host::Per::test})
            .excessive;
    if (rises.empty()) return std::nullopt;
    return error_finding(Code::link_degraded,
                         "counted errors during the run: " + host::describe_rises(rises), remedy);
}

// A fault that the port's own state or counters prove, whatever its probes showed.
std::optional<Finding> own_fault(const RailHistory& rail) {
    if (rail.has_left)
        return error_finding(Code::no_device, "vanished during the run", "journalctl -k");
    if (rail.record.link_drops > 0)
        return error_finding(
            Code::link_flapping,
            strf("lost its link {} during the run", count_of(rail.record.link_drops, "time")),
            cable_remedy);
    if (host::may_be_passed_on(rail.record.counters)) return std::nullopt;
    return counted_errors(rail, host::CounterKind::link_error, cable_remedy);
}

std::optional<Finding> transport_errors(const RailHistory& rail) {
    if (host::may_be_passed_on(rail.record.counters))
        return counted_errors(rail, host::CounterKind::link_error, host::passed_on_remedy);
    return counted_errors(rail, host::CounterKind::transport_error,
                          "Check the switches on its paths, and the senders.");
}

class RailSuspectFinder {
  public:
    RailSuspectFinder(api::MeshReply& reply, const Results& results, RailLog log)
        : reply_(reply), results_(results), log_(std::move(log)) {
        std::map<std::string, HostId> ids;
        for (HostId host = 0; host < results.size(); ++host) ids[results.name(host)] = host;
        for (const auto& suspect : reply.suspects)
            if (suspect.kind == api::SuspectKind::host || suspect.kind == api::SuspectKind::port)
                blamed_.insert({ids.at(suspect.host), suspect.port.value_or("")});
    }

    void run_without_counters(const std::string& device) {
        for (auto [host, findings] : results_.lost_rails) {
            std::erase_if(findings, [&, &id = host](const Finding& one) {
                const auto port = one.port.value_or("");
                return has_suspect(id) ||
                       !(device.empty() || port == device || port.starts_with(device + "/"));
            });
            log_.hosts[host].findings = std::move(findings);
        }
        blame_dead_ports();
        sum_up();
    }

    void run(const RoundOptions& options) {
        // In a burn-in a flow that has failed counts, even if it passes later.
        for (auto& finding : reply_.findings)
            if (finding.code == Code::flows_failing && results_.flows.errors > 0)
                finding.severity = Severity::error;
        // A fault in the fabric slows down many ports, which must not be blamed for it.
        const bool is_in_fabric =
            has_error(reply_.findings) || std::ranges::any_of(reply_.suspects, [](auto& suspect) {
                return !suspect.ends.empty();
            });
        blame_counters(own_fault);
        if (!report_common_miss() && !is_in_fabric) {
            add_slow_runs(options);
            if (blame_by_peers()) blame_the_rest();
        }
        // Transport errors may be the effect of a fault elsewhere, so they count only without one.
        if (reply_.suspects.empty() && !has_error(reply_.findings))
            blame_counters(transport_errors);
        blame_dead_ports();
        report_gaps();
        finish();
    }

  private:
    bool has_suspect(HostId host) const {
        const auto first = blamed_.lower_bound({host});
        return first != blamed_.end() && first->host == host;
    }

    bool are_too_many_to_blame(size_t hosts) const {
        return std::cmp_greater(hosts, std::max(2, results_.size() / 4));
    }

    // A port that is down also fails the probes that reach its host by another.
    bool is_explained(const ThresholdMiss& miss) const {
        return std::ranges::any_of(std::array{&miss.from, &miss.to}, [&](const HostPort* end) {
            return miss.failed ? has_suspect(end->host)
                               : blamed_.contains(*end) || blamed_.contains({end->host});
        });
    }

    bool is_dead(const HostPort& end) const {
        const auto host = log_.hosts.find(end.host);
        return host != log_.hosts.end() &&
               std::ranges::count(host->second.findings, end.port, &Finding::port) > 0;
    }

    std::string title(const HostPort& end) const {
        return std::string(trim(results_.name(end.host) + " " + end.port));
    }

    api::Suspect& blame(const HostPort& end, const Finding& finding, const std::string& message) {
        blamed_.insert(end);
        const auto port = end.port.empty() ? std::nullopt : std::optional(end.port);
        std::erase_if(reply_.suspects, [&](const api::Suspect& earlier) {
            const auto& name = results_.name(end.host);
            return earlier.kind == api::SuspectKind::pair
                       ? earlier.host == name || earlier.peer == name
                       : earlier.host == name && earlier.port == port;
        });
        return reply_.suspects.emplace_back(
            api::Suspect{.kind = port ? api::SuspectKind::port : api::SuspectKind::host,
                         .host = results_.name(end.host),
                         .port = port,
                         .message = std::string(trim(end.port + " " + message)),
                         .finding = finding});
    }

    Finding finding_of(const ThresholdMiss& miss) const {
        if (miss.failed)
            return results_.with_host_in_remedy(miss.finding, {miss.from.host, miss.to.host});
        auto finding = miss.finding;
        finding.remedy = strf("rdmactl probe {} --bandwidth", results_.name(miss.to.host));
        return on_host(miss.from.host, finding);
    }

    std::string describe(const ThresholdMiss& miss, const std::string& peers) const {
        return strf("{} with {} during the run; from {} to {}: {}",
                    miss.failed ? "failed" : "was slow", peers, title(miss.from), title(miss.to),
                    miss.finding.message);
    }

    void blame_for(const HostPort& end, const ThresholdMiss& example, size_t peers) {
        auto& suspect = blame(end, finding_of(example), describe(example, count_of(peers, "peer")));
        suspect.from = results_.name(example.from.host);
        suspect.to = results_.name(example.to.host);
    }

    void blame_counters(std::optional<Finding> (*fault_of)(const RailHistory&)) {
        for (const auto& [end, rail] : log_.rails)
            if (auto fault = fault_of(rail)) {
                fault->port = end.port;
                if (has_property(fault->code, Property::about_a_cable))
                    for (const auto& one : rail.record.neighbours)
                        fault->message += one.cable_clause();
                blame(end, *fault, fault->message);
            }
    }

    // True if most ports never met the thresholds, which is reported as a fault of the cluster.
    bool report_common_miss() {
        size_t measured = 0;
        std::vector<const RailHistory*> never;
        for (const auto& [end, rail] : log_.rails) {
            measured += rail.record.probes > 0 ? 1 : 0;
            if (rail.below_floor > 0 && rail.below_floor == rail.record.probes)
                never.push_back(&rail);
        }
        if (never.size() * 2 <= measured) return false;
        const auto& misses = never[0]->misses;
        const auto slow =
            std::ranges::find_if(misses, [](const auto& entry) { return !entry.second.failed; });
        report_common((slow == misses.end() ? misses.begin() : slow)->second.finding,
                      strf("{} of {} rails never met the thresholds", never.size(), measured));
        return true;
    }

    // The median of the means of the ports of one kind.
    std::map<RailKind, double> usual(double RailHistory::* sum) const {
        std::map<RailKind, std::vector<double>> means;
        for (const auto& [end, rail] : log_.rails)
            if (rail.record.probes > 0)
                means[{end.port, rail.record.model}].push_back(
                    rail.*sum / static_cast<double>(rail.record.probes));
        std::map<RailKind, double> medians;
        for (auto& [kind, values] : means) {
            std::ranges::sort(values);
            medians[kind] = values[values.size() / 2];
        }
        return medians;
    }

    void add_slow_runs(const RoundOptions& options) {
        auto rtt_us = usual(&RailHistory::sum_rtt_us);
        auto gbps = usual(&RailHistory::sum_gbps);
        for (const auto& [end, rail] : log_.rails) {
            if (rail.slowest.empty()) continue;
            const RailKind kind{end.port, rail.record.model};
            if (best_gbps(rail.narrowest) < options.least_share * gbps[kind])
                for (const auto& one : rail.narrowest)
                    log_.add_miss(one.low_bandwidth(strf("the usual is {:.3g}", gbps[kind])));
            if (best_rtt_us(rail.slowest) > options.slow_factor * rtt_us[kind])
                for (const auto& one : rail.slowest)
                    log_.add_miss(one.high_latency(strf("the usual is {:.1f}", rtt_us[kind])));
        }
    }

    std::vector<const ThresholdMiss*> unexplained(const RailHistory& rail) const {
        std::vector<const ThresholdMiss*> found;
        for (const auto& [other, miss] : rail.misses)
            if (!is_explained(miss)) found.push_back(&miss);
        return found;
    }

    // Blames each port that went wrong with several peers, the worst first. If that takes too many
    // hosts, as after a fault of a spine, it blames none and gives false.
    bool blame_by_peers() {
        std::vector<std::pair<HostPort, uint64_t>> order;
        order.reserve(log_.rails.size());
        for (const auto& [end, rail] : log_.rails) order.emplace_back(end, rail.miss_count);
        std::ranges::stable_sort(order, std::greater{}, &decltype(order)::value_type::second);
        const auto before = std::pair(blamed_, reply_.suspects);
        std::set<HostId> hosts;
        const ThresholdMiss* example = nullptr;
        for (const auto& [end, count] : order)
            if (const auto misses = unexplained(log_.rails[end]); misses.size() > 1) {
                example = misses[0];
                blame_for(end, *example, misses.size());
                hosts.insert(end.host);
            }
        if (!are_too_many_to_blame(hosts.size())) return true;
        std::tie(blamed_, reply_.suspects) = before;
        report_common(example->finding, "too many rails went wrong during the run to blame them");
        return false;
    }

    void report_common(Finding finding, std::string_view what) {
        finding.where = Where::fabric;
        finding.message =
            strf("{}, so the cause is common to the hosts or in the fabric; for example, {}", what,
                 finding.message);
        finding.remedy =
            "Look for what they share: `rdmactl doctor` on one host and, on InfiniBand, `rdmactl "
            "fabric scan`.";
        reply_.findings.push_back(std::move(finding));
    }

    void blame_the_rest() {
        for (const auto& [end, rail] : log_.rails)
            for (const auto* miss : unexplained(rail))
                if (miss->finding.where == (end == miss->from ? Where::local : Where::peer))
                    blame_for(end, *miss, 1);
        std::set<std::pair<std::string, std::string>> listed;
        for (const auto& suspect : reply_.suspects)
            if (suspect.peer) listed.insert(std::minmax(suspect.host, *suspect.peer));
        for (const auto& [end, rail] : log_.rails)
            for (const auto* miss : unexplained(rail)) {
                const auto& from = results_.name(miss->from.host);
                const auto& to = results_.name(miss->to.host);
                if (listed.insert(std::minmax(from, to)).second)
                    reply_.suspects.push_back({.kind = api::SuspectKind::pair,
                                               .host = from,
                                               .peer = to,
                                               .message = describe(*miss, to),
                                               .finding = finding_of(*miss),
                                               .from = from,
                                               .to = to});
            }
    }

    // Probes skip a rail that is dead at both ends, so this goes by what each host says of itself.
    void blame_dead_ports() {
        std::map<std::string, std::map<HostId, Finding>> by_port;  // unnamed for a missing one
        for (const auto& [host, record] : log_.hosts)
            for (const auto& finding : record.findings) {
                const auto port = finding.port.value_or("");
                const bool is_known =
                    port.empty() ? has_suspect(host) : blamed_.contains({host, port});
                if (finding.code != Code::unknown && !is_known)
                    by_port[port].emplace(host, finding);
            }
        for (const auto& [port, faults] : by_port) {
            const auto& [first, example] = *faults.begin();
            if (example.where == Where::local && faults.size() < log_.hosts.size() &&
                !are_too_many_to_blame(faults.size())) {
                for (const auto& [host, fault] : faults)
                    blame({host, port}, on_host(host, fault), "should work, but " + fault.message);
                continue;
            }
            Strings names;
            for (const auto& [host, fault] : faults) names.push_back(results_.name(host));
            auto finding = example;
            finding.message = strf("on {}: {}", results_.name(first), example.message);
            report_common(finding,
                          strf("a rail is dead, slow or missing on {}", fold_nodeset(names)));
        }
    }

    Finding on_host(HostId host, Finding finding) const {
        finding.remedy = finding.remedy.on_host(results_.name(host));
        return finding;
    }

    // A host that could not read what it should have may lack a port without knowing it.
    void report_unread() {
        Strings names;
        Finding example;
        for (const auto& [host, record] : log_.hosts) {
            const auto unread = std::ranges::find(record.findings, Code::unknown, &Finding::code);
            if (unread == record.findings.end()) continue;
            if (names.empty()) example = on_host(host, *unread);
            names.push_back(results_.name(host));
        }
        if (names.empty()) return;
        example.message = strf("the ports of {} cannot be vouched for; on {}: {}",
                               fold_nodeset(names), names[0], example.message);
        reply_.findings.push_back(std::move(example));
    }

    // Reports whatever went untested or unread.
    void report_gaps() {
        report_unread();
        if (!log_.uninspected.empty())
            reply_.findings.push_back(error_finding(
                Code::unknown,
                strf("the counters of {} could not be read",
                     fold_nodeset(
                         results_.names({log_.uninspected.begin(), log_.uninspected.end()}))),
                "Run `rdmactl doctor` there."));
        if (const auto& full = log_.full_counters; !full.empty())
            reply_.findings.push_back(error_finding(
                Code::link_degraded,
                strf("{}, such as {}, had a full error counter, which can show no more errors",
                     count_of(full.size(), "port"), title(*full.begin())),
                "Clear the counters with `perfquery -R`, and run the burn-in again."));
        Strings untested;
        for (const auto& [end, rail] : log_.rails)
            if (rail.counters && rail.record.probes == 0 && rail.miss_count == 0 &&
                !has_suspect(end.host) && !is_dead(end))
                untested.push_back(title(end));
        // A rail on which some flows fail gives no figures.
        if (!untested.empty() && results_.flows.errors == 0)
            reply_.findings.push_back(
                warning_finding(Code::unknown,
                                strf("{}, such as {}, had a link but carried no probe",
                                     count_of(untested.size(), "port"), untested[0]),
                                "Give each an address on the fabric, or name it in IGNORE_PORTS."));
        if (const auto& spare = log_.spare_ports; !spare.empty())
            reply_.findings.push_back(warning_finding(
                Code::port_down,
                strf("{}, such as {}, had no link and went untested",
                     count_of(spare.size(), "port"), title(*spare.begin())),
                "Check their cables, or name them in IGNORE_PORTS if they are spare."));
        if (log_.failure) reply_.findings.push_back(to_finding(*log_.failure));
    }

    void sum_up() {
        Strings names;
        for (const auto& end : blamed_) names.push_back(results_.name(end.host));
        names.erase(std::unique(names.begin(), names.end()), names.end());
        reply_.suspect_nodeset = fold_nodeset(names);
        reply_.ok = reply_.suspects.empty() && !has_error(reply_.findings) && !results_.interrupted;
    }

    void finish() {
        sum_up();
        for (auto& [end, rail] : log_.rails) {
            if (end.port.empty()) continue;
            auto& record = log_.hosts[end.host].rails.emplace_back(std::move(rail.record));
            record.port = end.port;
            record.ok = !blamed_.contains(end) && !blamed_.contains({end.host}) && !is_dead(end) &&
                        unexplained(rail).empty();
        }
        reply_.acceptance = {.interrupted = results_.interrupted, .thresholds = log_.thresholds};
        for (auto& [host, record] : log_.hosts)
            reply_.acceptance->hosts.emplace_back(std::move(record)).host = results_.name(host);
    }

    api::MeshReply& reply_;
    const Results& results_;
    RailLog log_;
    std::set<HostPort> blamed_;
};

}  // namespace

void blame_lost_rails(api::MeshReply& reply, const Results& results, const std::string& device) {
    RailSuspectFinder(reply, results, RailLog({})).run_without_counters(device);
}

void blame_rails(api::MeshReply& reply, const Results& results, RailLog log,
                 const RoundOptions& options) {
    RailSuspectFinder(reply, results, std::move(log)).run(options);
}

}  // namespace rdmactl::mesh
