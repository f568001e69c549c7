#include "cluster/mesh/results.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "host/devices.hpp"

namespace rdmactl::mesh {
namespace {

PortPair ports_of(const api::Path& path) {
    return {strf("{}/{}", path.local.device, path.local.port),
            strf("{}/{}", path.peer.device, path.peer.port)};
}

// The lower half of the GID.
std::string guid_of(const api::PathEnd& end) {
    constexpr size_t four_groups = 19;
    const auto lower_half = end.gid.substr(end.gid.size() - std::min(four_groups, end.gid.size()));
    return host::format_guid(host::parse_guid(lower_half).value_or(0));
}

// A probe names a port only when that port can carry no traffic.
bool names_a_dead_port(const Finding& finding) {
    return finding.port && finding.where != Where::path;
}

bool names_a_port_or_device(const Findings& findings) {
    return !findings.empty() && (findings[0].port || findings[0].code == Code::no_device);
}

api::FlowCounts count_flows(const std::vector<api::Path>& paths, bool has_all_rails) {
    api::FlowCounts counts;
    bool is_complete = has_all_rails;
    for (const auto& path : paths) {
        if (!path.flows || (!path.ok && path.flows->failed == 0)) continue;
        counts.add({.flows = path.flows->tried, .pinned = path.flows->pinned});
        is_complete = is_complete && path.flows->untried.empty();
    }
    if (counts.flows > 0) (is_complete ? counts.complete : counts.incomplete) = 1;
    return counts;
}

// Takes the rails on which some flows fail out of the reply, for their figures are the fabric's.
FlowReport take_flows(api::ProbeReply& reply, const api::ProbeRequest& request) {
    FlowReport report{.is_retest = request.trace_flows,
                      .counts = count_flows(reply.paths, !has_code(reply.findings, Code::timeout))};
    std::erase_if(reply.paths, [&](const api::Path& path) {
        const auto flows = path.flows.value_or(api::Flows{});
        append(report.hops, std::vector(flows.hops_seen));
        add_all_new(report.suspects, flows.suspects);
        const auto found = std::ranges::find(path.findings, Code::flows_failing, &Finding::code);
        if (found == path.findings.end()) return false;
        auto finding = *found;
        // The load of other pairs can make flows lag and lose packets.
        if (request.bandwidth && std::ranges::all_of(flows.failing, [](auto& flow) {
                return flow.fault > api::FlowFault::drops_large;
            }))
            finding.severity = Severity::warning;
        if (!report.finding || finding.severity < report.finding->severity)
            report.finding = finding;
        return true;
    });
    if (!report.finding) return report;
    // The later rails had little time left, and may have met the same link.
    std::erase_if(reply.findings, [&report](const Finding& one) {
        return one.code == Code::flows_failing ||
               (report.finding->is_error() && one.where == Where::path &&
                one.code != Code::data_corrupt);
    });
    reply.ok = !has_error(reply.findings);
    if (reply.ok) std::erase_if(reply.paths, std::not_fn(&api::Path::ok));
    // 0.2.0 knows no flows, and shows at least this warning.
    if (reply.ok) reply.findings.push_back(as_warnings({*report.finding})[0]);
    return report;
}

// The value a third of the way from the best. Unlike the median it holds in a small cluster, where
// one bad host is in half of the pairs.
template <class Better>
double usual(std::vector<float> values, Better better) {
    if (values.empty()) return 0;
    const auto third = values.begin() + (std::ssize(values) - 1) / 3;
    std::nth_element(values.begin(), third, values.end(), better);
    return *third;
}

}  // namespace

std::optional<double> figure(double measured) {
    if (measured <= 0) return std::nullopt;
    return std::round(measured * 1e4) / 1e4;
}

ProbeSummary summarise(Result<api::ProbeReply> reply, const api::ProbeRequest& request) {
    if (!reply)
        return {.finding = to_finding(reply.error()), .flows = {.is_retest = request.trace_flows}};
    ProbeSummary outcome{.flows = take_flows(*reply, request)};
    outcome.ok = reply->ok;
    const auto& findings = reply->findings;
    if (!findings.empty())
        outcome.finding = *std::ranges::min_element(findings, {}, &Finding::severity);

    // A pair is probed in one direction, so a dead port fails it whichever end has it. It also
    // outranks the other failures: in a shared subnet its routes take the good port's replies.
    const auto dead = std::ranges::find_if(findings, names_a_dead_port);
    if (dead != findings.end()) {
        outcome.ok = false;
        outcome.finding.emplace(*dead).severity = Severity::error;
    }

    const auto& paths = reply->paths;
    if (paths.empty()) return outcome;
    for (const auto& path : paths)
        if (path.ok && path.bandwidth_gbps)
            outcome.rails.push_back({ports_of(path), path.rtt_us.p50, *path.bandwidth_gbps});

    const auto rtt = [](const api::Path& path) { return path.rtt_us.p50; };
    const auto gbps = [](const api::Path& path) { return path.bandwidth_gbps.value_or(0); };
    const auto [quickest, latest] = std::ranges::minmax_element(paths, {}, rtt);
    const auto [narrowest, widest] = std::ranges::minmax_element(paths, {}, gbps);
    outcome.rtt_us = rtt(*latest);
    outcome.gbps = gbps(*narrowest);
    auto worst = std::ranges::find(paths, false, &api::Path::ok);
    if (worst == paths.end()) worst = gbps(*narrowest) < 0.7 * gbps(*widest) ? narrowest : latest;
    if (worst->peer.lid != 0) outcome.guids = {guid_of(worst->local), guid_of(worst->peer)};
    if (outcome.ok) {
        if (rtt(*latest) > 2 * rtt(*quickest))
            outcome.weak = {ports_of(*latest)};
        else if (gbps(*narrowest) < 0.7 * gbps(*widest))
            outcome.weak = {ports_of(*narrowest)};
    } else if (dead != findings.end()) {
        for (const auto& finding : findings)
            if (names_a_dead_port(finding))
                outcome.weak.push_back(finding.where == Where::local ? PortPair{*finding.port, ""}
                                                                     : PortPair{"", *finding.port});
    } else if (std::ranges::any_of(paths, &api::Path::ok)) {
        // A missing port is in no path, or in that of the port that was tried in its place.
        for (const auto& path : paths)
            if (!path.ok && !names_a_port_or_device(path.findings))
                outcome.weak.push_back(ports_of(path));
    }
    return outcome;
}

Results::Results(Strings names)
    : set_aside(names.size()),
      names_(std::move(names)),
      cells_(names_.size() * (names_.size() - 1) / 2),
      ports_(names_.size()),
      failures_as_caller_(names_.size()),
      failures_as_responder_(names_.size()) {}

size_t Results::index(HostPair pair) const {
    const size_t low = std::min(pair.from, pair.to);
    const size_t high = std::max(pair.from, pair.to);
    return low * (2 * names_.size() - low - 1) / 2 + high - low - 1;
}

uint8_t Results::port_number(HostId host, const std::string& port) {
    auto& known = ports_[host];
    const auto at = std::ranges::find(known, port) - known.begin();
    if (at >= UINT8_MAX) return 0;
    if (at == std::ssize(known)) known.push_back(port);
    return at + 1;
}

void Results::classify(Cell& cell) const {
    if (cell.state == PairState::passed &&
        (baseline_.has_high_latency(cell) || baseline_.has_low_bandwidth(cell)))
        cell.state = PairState::slow;
    cell.bad_in_a_row = cell.is_bad() ? std::min(cell.bad_in_a_row + 1, int{UINT8_MAX}) : 0;
}

// By role, because a host whose responder is down still passes as a caller.
void Results::count_streaks(HostPair pair, bool failed) {
    const auto count = [&](HostId host, int& streak) {
        streak = failed ? streak + 1 : 0;
        if (streak >= failures_to_set_aside) set_aside[host] = true;
    };
    count(pair.from, failures_as_caller_[pair.from]);
    count(pair.to, failures_as_responder_[pair.to]);
}

void Results::forget_streaks() {
    std::ranges::fill(failures_as_caller_, 0);
    std::ranges::fill(failures_as_responder_, 0);
}

const PortPair* Results::guids(HostPair pair) const {
    const auto found = guids_.find(index(pair));
    return found == guids_.end() ? nullptr : &found->second;
}

void Results::record_flows(HostPair pair, const ProbeSummary& outcome) {
    constexpr size_t most_findings = 10'000;
    const auto& finding = outcome.flows.finding;
    flows.add(pair, outcome.flows);
    if (finding || (outcome.ok && outcome.flows.counts.incomplete == 0))
        cells_[index(pair)].has_failing_flows = finding && finding->is_error();
    if (finding && flow_findings_.size() < most_findings) flow_findings_[index(pair)] = *finding;
}

void Results::record(HostPair pair, const ProbeSummary& outcome) {
    record_flows(pair, outcome);
    if (outcome.flows.is_retest && cell(pair).state != PairState::untested) return;
    auto& cell = cells_[index(pair)];
    cell.rtt_us = static_cast<float>(outcome.rtt_us);
    cell.gbps = static_cast<float>(outcome.gbps);
    cell.state = outcome.ok ? PairState::passed : PairState::failed;
    cell.reversed = pair.from > pair.to;
    if (cell.probes < UINT8_MAX) ++cell.probes;
    // Only scheduled probes count. The retests after find_outliers() repeat the bad pairs alone.
    if (baseline_.slow_factor == 0) count_streaks(pair, !outcome.ok);
    classify(cell);
    constexpr size_t sample_size = 50'000;
    if (outcome.guids && guids_.size() < (cell.is_bad() ? 2 : 1) * sample_size)
        guids_[index(pair)] = *outcome.guids;
    if (!outcome.ok) {
        cell.has_failed = true;
        failures_[index(pair)] = outcome;
        return;
    }
    cell.weak_from = outcome.weak.empty() ? 0 : port_number(pair.from, outcome.weak[0].from);
    cell.weak_to = outcome.weak.empty() ? 0 : port_number(pair.to, outcome.weak[0].to);
    if (outcome.finding && outcome.finding->code != Code::flows_failing) {
        auto& warning = warnings_[outcome.finding->code];
        if (warning.probes++ == 0) warning = {pair, with_host_in_remedy(*outcome.finding, pair), 1};
        ++warning.by_host[pair.from];
        ++warning.by_host[pair.to];
    }
}

void Results::find_outliers(double slow_factor, double least_share) {
    const auto measured = [this](float Cell::* member) {
        std::vector<float> values;
        for (const auto& cell : cells_)
            if (cell.state == PairState::passed && cell.*member > 0) values.push_back(cell.*member);
        return values;
    };
    baseline_.rtt_us = usual(measured(&Cell::rtt_us), std::less<>());
    baseline_.gbps = usual(measured(&Cell::gbps), std::greater<>());
    baseline_.slow_factor = slow_factor;
    baseline_.least_share = least_share;
    for (auto& cell : cells_)
        if (cell.state == PairState::passed) classify(cell);
}

Finding Results::with_host_in_remedy(Finding finding, HostPair pair) const {
    // Advice about the path, or to try a busy responder again, is for no host in particular.
    const bool is_general = finding.where == Where::path || finding.code == Code::responder_busy;
    if (finding.remedy.fix || !is_general)
        finding.remedy =
            finding.remedy.on_host(name(finding.where == Where::peer ? pair.to : pair.from));
    return finding;
}

Finding Results::finding(HostPair pair) const {
    const auto& one = cell(pair);
    const auto on_path = [&](Code code, std::string message, std::string_view options) {
        return Finding{code, Severity::error, Where::path, std::move(message),
                       strf("On {}: rdmactl probe {}{}", name(pair.from), name(pair.to), options)};
    };
    if (one.state == PairState::slow && baseline_.has_high_latency(one))
        return on_path(Code::high_latency,
                       strf("a round trip takes {:.1f} µs, {:.1f} times the usual {:.1f} µs",
                            one.rtt_us, one.rtt_us / baseline_.rtt_us, baseline_.rtt_us),
                       "");
    if (one.state == PairState::slow)
        return on_path(Code::link_degraded,
                       strf("the bandwidth is {:.3g} Gb/s, {:.0f}% of the usual {:.3g} Gb/s",
                            one.gbps, 100 * one.gbps / baseline_.gbps, baseline_.gbps),
                       " --bandwidth");
    const auto failure = failures_.find(index(pair));
    if (failure == failures_.end() || !failure->second.finding)
        return on_path(Code::unknown, "the probe failed and named no cause", "");
    return with_host_in_remedy(*failure->second.finding, pair);
}

Finding Results::flows_finding(HostPair pair) const {
    if (const auto kept = flow_findings_.find(index(pair)); kept != flow_findings_.end())
        return kept->second;
    return {Code::flows_failing, Severity::error, Where::path, "some flows fail while others pass",
            strf("On {}: rdmactl probe {}", name(pair.from), name(pair.to))};
}

std::vector<PortPair> Results::weak_ports(HostPair pair) const {
    const auto& one = cell(pair);
    if (one.state == PairState::failed || one.recovered()) return failures_.at(index(pair)).weak;
    if (one.weak_from == 0 || one.weak_to == 0) return {};
    return {{ports_[pair.from][one.weak_from - 1], ports_[pair.to][one.weak_to - 1]}};
}

api::MeshPair Results::describe(HostPair pair) const {
    const auto& one = cell(pair);
    return {.from = name(pair.from),
            .to = name(pair.to),
            .ok = !one.is_bad() && !one.has_failing_flows,
            .slow = one.verdict() == PairState::slow,
            .probes = one.probes,
            .rtt_us = figure(one.rtt_us),
            .bandwidth_gbps = figure(one.gbps),
            .finding = one.is_bad()            ? std::optional(finding(pair))
                       : one.has_failing_flows ? std::optional(flows_finding(pair))
                                               : std::nullopt};
}

HostGroups::HostGroups(const Results& results) : parent_(results.size()) {
    std::iota(parent_.begin(), parent_.end(), 0);
    results.for_each([this](HostPair pair, const Cell& cell) {
        if (cell.state != PairState::failed) connect(pair);
    });
}

HostId HostGroups::find(HostId host) {
    while (parent_[host] != host) host = parent_[host] = parent_[parent_[host]];
    return host;
}

}  // namespace rdmactl::mesh
