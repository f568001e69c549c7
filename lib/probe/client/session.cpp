#include "probe/client/session.hpp"

#include <algorithm>

namespace rdmactl::probe {
namespace {

// However many paths share the time: a shorter silence may only mean that a host was not scheduled.
constexpr Duration shortest_silence = 150ms;
constexpr Duration longest_silence = 2s;
// A path that has less than this, and runs out of time, has shown nothing about the fabric.
constexpr Duration fair_turn = 1s;

api::Path path_of(const TrialResult& trial, const api::ProbeRequest& request) {
    auto path = trial.path;
    path.local = trial.pairing.local.path_end(trial.local.counters);
    path.peer = trial.pairing.peer.path_end(trial.peer.counters);
    path.transport = trial.pairing.local.port.transport;
    path.are_apart =
        trial.pairing.affinity == Affinity::none && path.transport != host::Transport::infiniband;
    if (trial.flows) path.flows = trial.flows->flows;
    path.findings = diagnose(trial, request);
    path.ok = trial.stage == Stage::finished && !has_error(path.findings);
    if (trial.peer_mtu == 0) path.mtu = 0;  // none was agreed
    return path;
}

// Only RoCE v2 has flows, and only traffic that leaves the host can take different ways.
std::vector<uint32_t> labels_for(const Pairing& pairing, const api::ProbeRequest& request) {
    if (pairing.local.address.type != host::GidType::roce_v2 || request.loopback ||
        pairing.local.address.text == pairing.peer.address.text)
        return {};
    return request.flow_labels.value_or(
        api::flow_labels(request.flows.value_or(api::default_flows)));
}

// Adds to a trial that stalled what a greeting on a new connection showed.
TrialResult with_recheck(TrialResult stalled, const TrialResult& recheck) {
    stalled.starved = recheck.starved;
    if (recheck.stage == Stage::finished) {
        stalled.small_passes = true;
    } else if (!recheck.out_of_time) {
        stalled.small_passes = false;
        stalled.findings = recheck.findings;
        stalled.local.firewall_refuses = recheck.local.firewall_refuses;
        stalled.tcp_failure = recheck.tcp_failure;
    }
    return stalled;
}

}  // namespace

void ClientSession::on_hello(const ControlReply& reply, const Caller& caller,
                             const HasRoute& has_route, Duration left, const host::Ip& dialled) {
    auto peer = reply.survey.value_or(PortList{});
    result_.reached_others_s_ago = peer.reached_others_s_ago;
    if (peer.ports.empty()) {
        if (!has_error(peer.findings))
            peer.findings = {error_finding(Code::unknown, "the responder did not list its ports")};
        result_.findings = at_peer(peer.findings);
        return;
    }
    auto pairs = pair_ports(caller.ports, peer.ports, caller.chosen, request_, has_route, dialled);
    configured_ = caller.configured;
    for (size_t i = lane_.index; i < pairs.plans.size(); i += lane_.count)
        plans_.push_back(std::move(pairs.plans[i]));
    // The first lane says what is wrong with a host that has too few rails for this one.
    if (plans_.empty() && lane_.index > 0) return;
    result_.findings = std::move(pairs.findings);
    dead_at_peer_ = std::move(pairs.dead_at_peer);
    // Every path gets its first choice before any gets a second.
    for (size_t plan = 0; plan < plans_.size(); ++plan) queue_.push_back({plan});
    start_next(left);
}

void ClientSession::on_result(TrialResult trial, Duration left) {
    const auto rest = left - end_at_;
    if (started_late_ && rest <= 0ms && trial.stage != Stage::finished) return finish();
    const bool lost = trial.responder_lost;
    const bool is_first = !flows_;
    if (trial.flows) flows_ = trial.flows;
    trial.flows = flows_;
    if (trial.has_failing_flows()) {
        // The figures of a path are those of a flow that works.
        auto used = trial.used_labels;
        used.push_back(next_->labels[0]);
        const bool took_a_bad_one =
            trial.stage != Stage::finished || std::ranges::any_of(used, [this](uint32_t label) {
                return !contains(flows_->passing, label);
            });
        if (is_first && took_a_bad_one && !lost && !has_code(trial.findings, Code::data_corrupt) &&
            rest > 2 * fair_turn) {
            stop_at_ = std::min(stop_at_, left - fair_turn);
            return schedule(Stage::interfaces, std::min(silence_, rest / 6), left);
        }
    } else if (stalled_) {
        trial = with_recheck(*std::exchange(stalled_, {}), trial);
    } else if (!lost && !has_error(trial.findings) && trial.stage != Stage::finished) {
        // Nothing resends an iWARP connection request, and Soft-iWARP has been seen to leave one
        // unanswered on a healthy path. So one silence is not yet a fault.
        if (trial.pairing.local.port.transport == host::Transport::iwarp &&
            trial.stage <= Stage::connect && rest > 3 * silence_ &&
            !std::exchange(reconnected_, true))
            return schedule(Stage::interfaces, silence_, left);
        if (trial.stage > Stage::greet && !trial.out_of_time) {
            stalled_ = std::move(trial);
            return schedule(Stage::greet, std::clamp(rest / 3, silence_ / 4, silence_), left);
        }
    }
    record(trial);
    if (lost) queue_.clear();
    start_next(left);
}

void ClientSession::start_next(Duration left) {
    if (left < from_seconds(request_.timeout) / 4)
        std::erase_if(queue_, [](const Candidate& candidate) { return candidate.index > 0; });
    if (queue_.empty()) return finish();
    current_ = std::move(queue_.front());
    queue_.pop_front();
    reconnected_ = false;
    flows_.reset();
    started_late_ = !paths_.empty() && left < fair_turn;

    const size_t to_come = current_.index == 0
                               ? plans_.size() - current_.plan
                               : plans_[current_.plan].candidates.size() - current_.index;
    const Duration share = left / to_come;
    // A stall takes two silences to see, and two more to tell what kind it is.
    const auto sixth = std::min(share / 6, longest_silence);
    silence_ = std::max(sixth, std::min(shortest_silence, from_seconds(request_.timeout) / 12));
    stop_at_ = left - (share - 2 * sixth);
    end_at_ = left / 10;
    schedule(Stage::interfaces, silence_, left);
}

void ClientSession::schedule(Stage last, Duration silence, Duration left) {
    const auto& pairing = plans_[current_.plan].candidates[current_.index];
    const auto qos = configured_.for_port(pairing.local.port, request_);
    next_ = TrialSpec{.pairing = pairing,
                      .last = last,
                      .silence = silence,
                      .stop = left - stop_at_,
                      .limit = left - end_at_,
                      .qos = qos,
                      .labels = flows_ && flows_->flows.failed > 0 ? flows_->passing
                                                                   : labels_for(pairing, request_),
                      .tries_flows = !flows_ && last == Stage::interfaces};
}

void ClientSession::record(const TrialResult& trial) {
    const auto& plan = plans_[current_.plan];
    auto path = path_of(trial, request_);
    const bool nothing_passed = trial.stage <= Stage::greet && !trial.has_failing_flows();
    if (current_.index == 0) {
        if (nothing_passed && !path.findings.empty() &&
            has_property(path.findings.front().code, Property::depends_on_pairing)) {
            queue_other_candidate({current_.plan, 0, path.findings.front()});
            if (!plan.peer_problems.empty()) path.findings = plan.peer_problems;
        }
        return paths_.push_back(std::move(path));
    }
    if (nothing_passed) return queue_other_candidate(current_);
    // Ports in one IP subnet were meant to reach each other. Elsewhere the first was a guess.
    const auto& first = plan.candidates.front();
    if (first.affinity == Affinity::same_subnet && !first.local.address.netdev.empty())
        path.findings.emplace_back(current_.first_fault).severity = Severity::warning;
    paths_[current_.plan] = std::move(path);
}

void ClientSession::queue_other_candidate(Candidate failed) {
    const auto& candidates = plans_[failed.plan].candidates;
    if (++failed.index == candidates.size()) return;
    const auto& other = candidates[failed.index];
    const bool has_no_route = other.affinity == Affinity::none &&
                              other.local.port.transport != host::Transport::infiniband;
    if (has_no_route && candidates.front().affinity != Affinity::none) return;
    // A path tries all its other candidates before the next path tries any.
    queue_.insert(failed.index == 1 ? queue_.end() : queue_.begin(), std::move(failed));
}

void ClientSession::finish() {
    next_.reset();
    const size_t tried = paths_.size();
    for (auto& path : paths_) {
        append(result_.findings, Findings(path.findings));
        // Not ok with warnings alone: the port could not be tried, through no fault.
        if (path.ok || has_error(path.findings)) result_.paths.push_back(std::move(path));
    }
    if (tried < plans_.size() && !has_error(result_.findings))
        result_.findings.push_back(warning_finding(
            Code::timeout, strf("there was time for only {} of {} rails", tried, plans_.size()),
            "Probe with a longer --timeout, or with -d for one device."));
    if (lane_.count == 1) result_.fail_without_paths();
    // Each of our ports may have reached the peer all the same, so these only warn.
    std::erase_if(dead_at_peer_,
                  [this](const Finding& dead) { return contains(result_.findings, dead); });
    append(result_.findings, as_warnings(std::move(dead_at_peer_)));
}

}  // namespace rdmactl::probe
