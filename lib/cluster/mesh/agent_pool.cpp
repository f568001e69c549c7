#include "cluster/mesh/agent_pool.hpp"

#include <algorithm>

#include "base/json.hpp"
#include "cluster/launch/launcher.hpp"

namespace rdmactl::mesh {
namespace {

using Cause = cluster::HostFailure::Cause;

constexpr size_t max_details = 5;
constexpr int max_restarts = 32;
constexpr Duration overdue_check_interval = 500ms;

}  // namespace

AgentPool::AgentPool(const Targets& targets, const MeshOptions& options, Results& results,
                     RailLog* log)
    : targets_(targets), options_(options), results_(results), log_(log), output_(targets) {
    for (const auto& [host, why] : targets.ruled_out) drop(host, why);
}

std::string AgentPool::start_progress() const {
    return strf("Starting through {}: {} of {} hosts", name_of(targets_.via), launched_ - silent_,
                launched_);
}

Duration AgentPool::timeout() const {
    return std::clamp(deadline_ - now_, 0ms, overdue_check_interval);
}

Result<Strings> AgentPool::launch(Duration now) {
    agents_.assign(results_.size(), {});
    const auto hosts = silent_hosts();
    if (hosts.empty() || launches_++ == cluster::max_launches) {
        Error error{Code::refused,
                    strf("{} could start rdmactl on no host", name_of(targets_.via))};
        for (const auto& [host, why] : results_.absent) {
            if (error.details.size() == max_details) break;
            error.details.push_back(strf("{} {}", results_.name(host), why.message));
            error.remedy = why.remedy;
        }
        return Failure(error);
    }
    state_ = State::starting;
    orders_.clear();
    now_ = now;
    deadline_ = now + options_.host_timeout;
    launched_ = silent_ = hosts.size();
    step_failed_ = false;
    output_.restart();
    return results_.names(hosts);
}

void AgentPool::set_up(const Schedule& schedule) {
    Setup setup{.probe = options_.probe};
    for (const HostId host : schedule.hosts())
        setup.seats.push_back({host, targets_.addresses[host], agents_[host].token.value_or(0)});
    orders_ += to_json(setup) + '\n';
}

void AgentPool::begin(const Round& round, Duration now) {
    state_ = State::probing;
    round_began_ = now_ = now;
    deadline_ = Duration::max();
    stragglers_ = round.may_overlap ? round.pairs.size() / 10 : 0;
    announce_leavers();
    Order order{.id = ++order_,
                .round = round.scheduled,
                .inspect = round.inspect,
                .retests_flows = round.retests_flows};
    retests_flows_ = round.retests_flows;
    if (!round.scheduled && !round.inspect) order.pairs = round.pairs;
    orders_ += to_json(order) + '\n';
    for (const auto [from, to] : round.pairs)
        pending_.try_emplace(from, PendingProbes{report_due()}).first->second.peers[order_] = to;
    check_round();
}

// An agent takes one pair from an order, so a straggler's older probes stay untested.
Round AgentPool::unfinished_round() {
    Round round{.retests_flows = retests_flows_};
    for (const auto& [from, probes] : std::exchange(pending_, {}))
        if (const HostId to = probes.peers.rbegin()->second; !results_.absent.contains(to))
            round.pairs.push_back({from, to});
    round.inspect = !round.pairs.empty() && round.pairs[0].from == round.pairs[0].to;
    return round;
}

Result<> AgentPool::on_output(const Strings& lines, bool launcher_runs, Duration now) {
    now_ = now;
    const size_t failed = results_.failed_pairs();
    for (const auto& line : lines)
        if (const auto event = output_.take(line)) on_event(*event);
    if (state_ == State::starting) return check_start(launcher_runs);

    if (results_.failed_pairs() > failed) announce_leavers();
    const size_t absent = results_.absent.size();
    TRY(drop_overdue());
    // srun keeps its input for a lost node until its buffers are full, and then stops reading. It
    // may also give up the whole step.
    const bool is_step_lost =
        results_.absent.size() > absent || (!launcher_runs && !pending_.empty());
    if (targets_.via == Via::srun && is_step_lost && restarts_++ < max_restarts) {
        state_ = State::must_launch;
        launches_ = 0;
        return {};
    }
    check_round();
    if (state_ == State::idle || launcher_runs) return {};
    return launcher_failure("ended during the test");
}

Result<> AgentPool::check_start(bool launcher_runs) {
    const auto silent = silent_hosts();
    if (silent.size() < silent_) deadline_ = now_ + (step_failed_ ? 1s : options_.host_timeout);
    silent_ = silent.size();
    if (silent_ > 0 && launcher_runs && now_ < deadline_) return {};
    if (silent_ > 0 && !step_failed_) {
        if (!launcher_runs || silent_ == launched_)
            return launcher_failure("did not start the test");
        for (const HostId host : silent)
            drop(host, {Cause::unreachable, strf("nothing started there within {} s",
                                                 to_seconds(options_.host_timeout))});
        step_failed_ = targets_.via == Via::srun;
    }
    const bool all_absent = results_.absent.size() == targets_.names.size();
    state_ = step_failed_ || all_absent ? State::must_launch : State::idle;
    return {};
}

Result<> AgentPool::drop_overdue() {
    if (now_ < next_overdue_check_) return {};
    next_overdue_check_ = now_ + overdue_check_interval;
    std::vector<HostId> overdue;
    for (const auto& [host, probes] : pending_)
        if (now_ >= probes.due) overdue.push_back(host);
    if (overdue.size() > 2 && overdue.size() * 4 > agents_.size())
        return launcher_failure("has stopped relaying");
    for (const HostId host : overdue)
        drop(host, {Cause::unreachable, "it fell silent during the test"});
    return {};
}

// Among thousands of probes some always time out. So once nine in ten have reported, the rest get
// as long again, and then catch up while the next rounds run.
void AgentPool::check_round() {
    if (pending_.size() > stragglers_) return;
    deadline_ = std::min(deadline_, now_ + (now_ - round_began_));
    if (pending_.empty() || now_ >= deadline_) state_ = State::idle;
}

void AgentPool::announce_leavers() {
    Order order;
    for (HostId host = 0; host < results_.size(); ++host)
        if (results_.has_left(host) && !std::exchange(agents_[host].announced_as_leaving, true))
            order.leaving.push_back(host);
    if (!order.leaving.empty()) orders_ += to_json(order) + '\n';
}

void AgentPool::drop(HostId host, const cluster::HostFailure& why) {
    results_.absent.emplace(host, why.finding(results_.name(host)));
    pending_.erase(host);
}

void AgentPool::on_event(const cluster::AgentEvent& event) {
    step_failed_ = step_failed_ || event.fails_step;
    if (event.failure)
        drop(event.host, *event.failure);
    else if (!results_.absent.contains(event.host))
        on_report(event.host, from_json<Report>(event.json));
}

void AgentPool::on_report(HostId host, const Result<Report>& report) {
    auto& agent = agents_[host];
    if (!report || (!agent.token && report->protocol != agent_protocol)) {
        drop(host, {Cause::other_version, "this one cannot talk to"});
    } else if (!agent.token) {
        agent = {report->token};
        results_.lost_rails[host] = report->lost_rails;
    } else if (const auto probes = pending_.find(host); probes != pending_.end()) {
        const auto peer = probes->second.peers.extract(report->order);
        if (!peer) return;
        const HostPair pair{host, peer.mapped()};
        if (pair.to == host) {
            log_->add_inspection(host, report->inspection);
        } else if (report->outcome) {
            results_.record(pair, *report->outcome);
            if (log_ != nullptr) log_->add_probe(pair, *report->outcome);
        }
        probes->second.due = report_due();
        if (probes->second.peers.empty()) pending_.erase(probes);
    }
}

std::vector<HostId> AgentPool::silent_hosts() const {
    std::vector<HostId> silent;
    for (HostId host = 0; host < results_.size(); ++host)
        if (!agents_[host].token && !results_.absent.contains(host)) silent.push_back(host);
    return silent;
}

Duration AgentPool::report_due() const {
    return now_ + from_seconds(options_.probe.timeout) + options_.host_timeout;
}

Failure AgentPool::launcher_failure(std::string_view what) const {
    return Failure(
        {Code::refused, strf("{} {}", name_of(targets_.via), what), "", output_.complaints()});
}

}  // namespace rdmactl::mesh
