#include "cluster/launch/ask.hpp"

#include <set>

#include "base/json.hpp"
#include "base/nodeset.hpp"
#include "cluster/launch/launcher.hpp"

namespace rdmactl::cluster {
namespace {

// Longer than any agent's own deadlines together.
constexpr Duration longest_heartbeat = 15min;

// Groups the entries by `key_of` their values, and makes one finding of each group.
template <class Value, class KeyOf, class FindingOf>
api::HostsFindings group_alike(const Strings& names,
                               const std::vector<std::pair<HostId, Value>>& entries, KeyOf key_of,
                               FindingOf finding_of) {
    api::HostsFindings groups;
    for (const auto& alike :
         grouped(entries, [&](const auto& one) { return key_of(one.second); })) {
        std::set<HostId> hosts;
        for (const auto& one : alike) hosts.insert(one.first);
        const auto nodeset = fold_nodeset(names_of(names, hosts));
        auto& finding = groups.emplace_back(
            api::HostsFinding{finding_of(alike[0].second, nodeset), nodeset, hosts.size()});
        finding.where = Where::peer;
        if (finding.remedy.fix) finding.remedy.fix = finding.remedy.on_host(nodeset).fix;
    }
    return groups;
}

Findings with_nodesets(const api::HostsFindings& groups) {
    Findings findings(groups.begin(), groups.end());
    for (size_t i = 0; i < groups.size(); ++i)
        findings[i].message.insert(0, groups[i].nodeset + " ");
    return findings;
}

}  // namespace

Result<HostFailures> ask_hosts(const Targets& targets, std::string_view command, Duration timeout,
                               const TakeAnswer& take, const Progress& progress) {
    auto failures = targets.ruled_out;
    std::set<HostId> awaited;
    for (HostId host = 0; host < std::ssize(targets.names); ++host)
        if (!failures.contains(host)) awaited.insert(host);
    AgentOutput output(targets);
    const Deadline patience(longest_heartbeat);
    for (int launches = 1; !awaited.empty(); ++launches) {
        Launcher launcher;
        output.restart();
        TRY(launcher.start(targets, names_of(targets.names, awaited), timeout, command));
        bool step_failed = false;
        for (Deadline deadline(timeout);
             !awaited.empty() && launcher.runs() && !deadline.passed();) {
            progress(strf("{} of {} hosts have answered", targets.names.size() - awaited.size(),
                          targets.names.size()));
            for (const auto& line : TRY(launcher.exchange("", deadline))) {
                const auto event = output.take(line);
                if (!event || !awaited.contains(event->host)) continue;
                if (!event->is_heartbeat || !patience.passed()) deadline = Deadline(timeout);
                if (event->is_heartbeat) continue;
                awaited.erase(event->host);
                if (event->failure)
                    failures[event->host] = *event->failure;
                else
                    take(event->host, event->json);
                step_failed = step_failed || event->fails_step;
            }
        }
        if (step_failed && launches < max_launches) continue;
        auto why = launcher.runs() ? strf("it gave no answer within {} s", to_seconds(timeout))
                                   : strf("{} ended without its answer", name_of(targets.via));
        if (!output.complaints().empty()) why += "; " + output.complaints().back();
        for (const HostId host : std::exchange(awaited, {}))
            failures[host] = {HostFailure::Cause::unreachable, why};
    }
    return failures;
}

Findings fold_findings(const Strings& names, const HostFindings& findings) {
    return with_nodesets(group_alike(
        names, findings, [](const Finding& one) { return to_json(one); },
        [](const Finding& one, const std::string& /*nodeset*/) { return one; }));
}

api::HostsFindings group_failures(const Strings& names, const HostFailures& failures) {
    return group_alike<HostFailure>(
        names, {failures.begin(), failures.end()}, [](const HostFailure& one) { return one; },
        std::mem_fn(&HostFailure::finding));
}

Findings fold_failures(const Strings& names, const HostFailures& failures) {
    return with_nodesets(group_failures(names, failures));
}

}  // namespace rdmactl::cluster
