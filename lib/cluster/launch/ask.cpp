#include "cluster/launch/ask.hpp"

#include <set>

#include "base/json.hpp"
#include "base/nodeset.hpp"
#include "cluster/launch/launcher.hpp"

namespace rdmactl::cluster {
namespace {

// Groups the entries by `key_of` their values, and makes one finding of each group.
template <class Value, class KeyOf, class FindingOf>
Findings fold(const Strings& names, const std::vector<std::pair<HostId, Value>>& entries,
              KeyOf key_of, FindingOf finding_of) {
    Findings folded;
    for (const auto& alike :
         grouped(entries, [&](const auto& one) { return key_of(one.second); })) {
        std::set<HostId> hosts;
        for (const auto& one : alike) hosts.insert(one.first);
        const auto nodeset = fold_nodeset(names_of(names, hosts));
        auto& finding = folded.emplace_back(finding_of(alike[0].second, nodeset));
        finding.where = Where::peer;
        finding.message = strf("{} {}", nodeset, finding.message);
        if (finding.remedy.fix) finding.remedy.fix->host = nodeset;
    }
    return folded;
}

}  // namespace

Result<HostFailures> ask_hosts(const Targets& targets, std::string_view command, Duration timeout,
                               const TakeAnswer& take, const Progress& progress) {
    auto failures = targets.ruled_out;
    std::set<HostId> awaited;
    for (HostId host = 0; host < std::ssize(targets.names); ++host)
        if (!failures.contains(host)) awaited.insert(host);
    AgentOutput output(targets);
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
                if (!event || awaited.erase(event->host) == 0) continue;
                if (event->failure)
                    failures[event->host] = *event->failure;
                else
                    take(event->host, event->json);
                step_failed = step_failed || event->fails_step;
                deadline = Deadline(timeout);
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
    return fold(
        names, findings, [](const Finding& one) { return to_json(one); },
        [](const Finding& one, const std::string& /*nodeset*/) { return one; });
}

Findings fold_failures(const Strings& names, const HostFailures& failures) {
    return fold<HostFailure>(
        names, {failures.begin(), failures.end()}, [](const HostFailure& one) { return one; },
        std::mem_fn(&HostFailure::finding));
}

}  // namespace rdmactl::cluster
