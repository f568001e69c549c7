#include "cluster/history/history.hpp"

#include "base/nodeset.hpp"
#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {
namespace {

constexpr size_t max_merged_events = 50'000;
constexpr size_t max_gaps_of_a_host = 200;

}  // namespace

Result<std::string> encode_history(api::HistoryRequest request, const AskHistory& ask) {
    while (true) {
        auto reply = TRY(ask(request));
        // The older ones become one, which claims less than was recorded and never more.
        if (auto& gaps = reply.gaps; gaps.size() > max_gaps_of_a_host) {
            const auto kept = gaps.end() - max_gaps_of_a_host;
            kept->began = gaps[0].began;
            gaps.erase(gaps.begin(), kept);
        }
        const auto json = to_json(reply);
        if (json.size() < max_message_size || reply.events.empty()) return in_pieces(json);
        request.limit = reply.events.size() * max_message_size / json.size() * 3 / 4;
    }
}

HostHistories::HostHistories(Strings names, const api::HistoryRequest& request)
    : names_(std::move(names)), has_since_(request.since.has_value()) {
    merged_.until = std::min<int64_t>(request.until.value_or(INT64_MAX), time(nullptr));
    merged_.since = request.since.value_or(merged_.until);
    merged_.nodeset = fold_nodeset(names_);
}

void HostHistories::add(HostId host, const std::string& json) {
    auto reply = from_json<api::HistoryReply>(json);
    if (!reply || reply->until == 0) {
        incompatible_[host] = {HostFailure::Cause::other_version, "this one cannot understand"};
        return;
    }
    if (!has_since_) merged_.since = std::min(merged_.since, reply->since);
    // By the name in the nodeset, whatever the host calls itself.
    for (auto& event : reply->events)
        merged_.events.emplace_back(std::move(event)).host = names_[host];
    for (auto& gap : reply->gaps) merged_.gaps.emplace_back(std::move(gap)).host = names_[host];
    merged_.omitted += reply->omitted;
    for (auto& finding : as_warnings(std::move(reply->findings))) {
        finding.message.insert(0, "says that ");
        finding.remedy.fix.reset();
        findings_.emplace_back(host, std::move(finding));
    }
}

api::HistoryReply HostHistories::merge(HostFailures failures) && {
    failures.merge(incompatible_);
    for (const auto& [host, why] : failures)
        merged_.gaps.push_back({merged_.since, merged_.until, names_[host]});
    const auto is_earlier = [](const auto& a, const auto& b) {
        return a.began != b.began ? a.began < b.began : natural_less(a.host, b.host);
    };
    std::ranges::stable_sort(merged_.events, is_earlier);
    std::ranges::stable_sort(merged_.gaps, is_earlier);
    merged_.findings = fold_failures(names_, failures);
    append(merged_.findings, fold_findings(names_, findings_));
    merged_.ok = failures.empty();
    return std::move(merged_);
}

Result<api::HistoryReply> gather_histories(const Targets& targets, api::HistoryRequest request,
                                           Duration timeout, const Progress& progress) {
    // All hosts answer for the same span.
    if (!request.since && !request.job)
        request.since = std::max<int64_t>(
            0, std::min<int64_t>(request.until.value_or(INT64_MAX), time(nullptr)) -
                   api::default_span_s);
    request.limit = std::min<uint64_t>(request.limit, max_merged_events / targets.names.size());
    HostHistories histories(targets.names, request);
    const auto add = [&histories](HostId host, const std::string& json) {
        histories.add(host, json);
    };
    const auto command = strf("{} {}", history_agent_command, single_quote(to_json(request)));
    auto failures = TRY(ask_hosts(targets, command, timeout, add, progress));
    return std::move(histories).merge(std::move(failures));
}

}  // namespace rdmactl::cluster
