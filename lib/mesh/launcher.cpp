#include "mesh/launcher.hpp"

#include <algorithm>
#include <random>

#include "mesh/relay.hpp"

namespace rdmactl::mesh {
namespace {

constexpr size_t max_quoted = 300;
constexpr size_t complaints_kept = 5;
constexpr int max_launches = 4;
constexpr Duration look_interval = 500ms;  // for overdue reports
constexpr int not_found_status = 127;

Finding unreachable(const std::string& host, std::string_view why) {
    return {Code::peer_unreachable, Severity::error, Where::peer, strf("is unreachable: {}", why),
            strf("Check that {} is up, and that this user can log in or run jobs there.", host)};
}

// The agents, seen through the engine.
class Crew {
  public:
    Crew(const Targets& targets, const MeshOptions& options, const OnProgress& progress,
         Results& results)
        : targets_(targets), options_(options), progress_(progress), results_(results) {
        for (HostId host = 0; host < results.size(); ++host) ids_[results.name(host)] = host;
    }

    Result<> start() {
        for (int launches = 0; launches < max_launches; ++launches) {
            if (results_.absent.size() == ids_.size()) break;
            TRY(launch());
            if (!spoiled_ && results_.absent.size() < ids_.size()) return {};
        }
        Error error{Code::refused, strf("{} could start rdmactl on no host", engine_name())};
        for (const auto& [host, why] : results_.absent) {
            if (error.details.size() == complaints_kept) break;
            error.details.push_back(strf("{} {}", results_.name(host), why.message));
            error.remedy = why.remedy;
        }
        return Failure(error);
    }

    void set_up(const Schedule& schedule) {
        Setup setup{.probe = options_.probe};
        for (const HostId host : schedule.seats())
            setup.seats.push_back({host, targets_.addresses[host], *members_[host].token});
        engine_->broadcast(to_json(setup));
    }

    Result<> run(const Round& round) {
        progress_(round.progress);
        announce_leavers();
        engine_->broadcast(to_json(
            Order{++order_, round.scheduled, {}, round.scheduled ? Pairings{} : round.pairs}));
        for (const auto pair : round.pairs)
            debts_.try_emplace(pair.from, Debt{report_deadline()}).first->second.peers[order_] =
                pair.to;

        // Among thousands of probes some always time out. So once nine in ten have reported, the
        // rest get as long again, and then catch up while the next rounds run.
        const size_t stragglers = round.may_overlap ? round.pairs.size() / 10 : 0;
        const auto began = std::chrono::steady_clock::now();
        while (debts_.size() > stragglers) TRY(collect(report_deadline()));
        const Deadline grace(std::chrono::ceil<Duration>(std::chrono::steady_clock::now() - began));
        while (!debts_.empty() && !grace.passed()) TRY(collect(grace));
        return {};
    }

  private:
    struct Member {
        std::optional<uint64_t> token;
        std::string report;  // the pieces so far
        std::string last_words;
        bool has_left = false;  // and the agents know
    };

    // The reports that a caller owes.
    struct Debt {
        Deadline next;
        std::map<int, HostId> peers;  // by order
    };

    Deadline report_deadline() const {
        return Deadline(from_seconds(options_.probe.timeout) + options_.host_timeout);
    }

    void announce_leavers() {
        Order order;
        for (HostId host = 0; host < results_.size(); ++host)
            if (results_.has_left(host) && !std::exchange(members_[host].has_left, true))
                order.leaving.push_back(host);
        if (!order.leaving.empty()) engine_->broadcast(to_json(order));
    }

    Result<> collect(Deadline deadline) {
        if (!engine_->running()) return engine_failure("ended during the test");
        const size_t failed = results_.failed_pairs();

        TRY(listen(deadline.within(look_interval)));
        if (results_.failed_pairs() > failed) announce_leavers();
        if (!next_look_.passed()) return {};
        next_look_ = Deadline(look_interval);

        std::vector<HostId> overdue;
        for (const auto& [host, debt] : debts_)
            if (debt.next.passed()) overdue.push_back(host);
        if (overdue.size() > 2 && overdue.size() * 4 > members_.size())
            return engine_failure("has stopped relaying");
        for (const HostId host : overdue)
            lose(host, unreachable(results_.name(host), "it fell silent during the test"));
        return {};
    }

    std::string_view engine_name() const { return name_of(targets_.via); }

    Failure engine_failure(std::string_view what) const {
        return Failure({Code::refused, strf("{} {}", engine_name(), what), "", complaints_});
    }

    std::vector<HostId> silent_hosts() const {
        std::vector<HostId> silent;
        for (HostId host = 0; host < results_.size(); ++host)
            if (!members_[host].token && !results_.absent.contains(host)) silent.push_back(host);
        return silent;
    }

    Result<> launch() {
        engine_.emplace();
        members_.assign(results_.size(), {});
        tasks_.clear();
        spoiled_ = false;
        auto silent = silent_hosts();
        TRY(engine_->start(
            launch_command(targets_, results_.names(silent), options_.host_timeout)));

        const size_t all = silent.size();
        Deadline deadline(options_.host_timeout);
        while (!silent.empty() && engine_->running() && !deadline.passed()) {
            progress_(strf("Starting through {}: {} of {} hosts", engine_name(),
                           all - silent.size(), all));
            TRY(listen(deadline));
            const size_t before = std::exchange(silent, silent_hosts()).size();
            if (silent.size() < before) deadline = Deadline(spoiled_ ? 1s : options_.host_timeout);
        }
        if (spoiled_ || silent.empty()) return {};
        if (!engine_->running() || silent.size() == all)
            return engine_failure("did not start the test");
        for (const HostId host : silent)
            lose(host, unreachable(results_.name(host), strf("nothing started there within {} s",
                                                             to_seconds(options_.host_timeout))));
        spoiled_ = targets_.via == Via::srun;
        return {};
    }

    void lose(HostId host, Finding why) {
        results_.absent.emplace(host, std::move(why));
        debts_.erase(host);
    }

    Result<> listen(Deadline deadline) {
        for (const auto& line : TRY(engine_->exchange(deadline))) take(line);
        return {};
    }

    // clush labels a line with the host's name, and srun with the task's number.
    void take(const std::string& line) {
        if (const auto loss = parse_loss(line); loss && ids_.contains(loss->host)) {
            const HostId host = ids_[loss->host];
            const auto& said = members_[host].last_words;
            spoiled_ = targets_.via == Via::srun;
            return lose(host, unreachable(loss->host, said.empty() ? loss->reason : said));
        }
        const size_t colon = line.find(": ");
        const std::string label(trim(std::string_view(line).substr(0, colon)));
        const auto text = colon == std::string::npos ? "" : line.substr(colon + 2);
        if (targets_.via == Via::srun && text.starts_with(node_prefix))
            if (const auto node = ids_.find(text.substr(node_prefix.size())); node != ids_.end())
                tasks_.try_emplace(label, node->second);

        const auto& labels = targets_.via == Via::srun ? tasks_ : ids_;
        if (const auto host = labels.find(label); host != labels.end())
            return take_from(host->second, text);
        if (complaints_.size() == complaints_kept) complaints_.erase(complaints_.begin());
        complaints_.push_back(line.substr(0, max_quoted));
    }

    void take_from(HostId host, std::string_view text) {
        auto& member = members_[host];
        if (results_.absent.contains(host) || text.starts_with(trim(node_prefix))) return;
        if (text.starts_with(piece_prefix)) {
            if (member.report.size() < max_report_size)
                member.report += text.substr(piece_prefix.size());
        } else if (text.starts_with(report_prefix)) {
            member.report += text.substr(report_prefix.size());
            take_report(host, from_json<Report>(std::exchange(member.report, {})));
        } else if (text.starts_with(exit_prefix)) {
            take_exit(host, parse_int<int>(text.substr(exit_prefix.size())).value_or(-1));
        } else if (!trim(text).empty()) {
            member.last_words = trim(text).substr(0, max_quoted);
        }
    }

    void take_report(HostId host, const Result<Report>& report) {
        auto& member = members_[host];
        if (!report || (!member.token && report->protocol != agent_protocol)) {
            lose(host, error_finding(Code::protocol, "has an rdmactl that this one cannot talk to",
                                     "Install the same version on all hosts."));
        } else if (!member.token) {
            member = {report->token};
        } else if (const auto debt = debts_.find(host); debt != debts_.end()) {
            const auto peer = debt->second.peers.extract(report->order);
            if (!peer) return;
            if (report->outcome) results_.record({host, peer.mapped()}, *report->outcome);
            debt->second.next = report_deadline();
            if (debt->second.peers.empty()) debts_.erase(debt);
        }
    }

    void take_exit(HostId host, int status) {
        if (status == not_found_status)
            return lose(host, error_finding(Code::not_installed, "does not have rdmactl installed",
                                            strf("Install rdmactl on {}.", results_.name(host))));
        const auto& said = members_[host].last_words;
        lose(host, error_finding(Code::system, strf("ended its part with status {}{}{}", status,
                                                    said.empty() ? "" : ": ", said)));
    }

    const Targets& targets_;
    const MeshOptions& options_;
    const OnProgress& progress_;
    Results& results_;
    std::map<std::string, HostId> ids_;
    std::map<std::string, HostId> tasks_;
    std::vector<Member> members_;
    std::map<HostId, Debt> debts_;
    Strings complaints_;  // the engine's own last lines
    int order_ = 0;
    Deadline next_look_{0ms};
    // srun gives up a whole step that it cannot start on one host, so it runs again without.
    bool spoiled_ = false;
    std::optional<Relay> engine_;
};

}  // namespace

Result<Results> run_mesh(const Targets& targets, const MeshOptions& options,
                         const OnProgress& progress) {
    Results results(targets.names);
    results.absent = targets.ruled_out;
    Crew crew(targets, options, progress, results);
    TRY(crew.start());
    // A new seating each time, so that repeated samples cover different pairs.
    const auto schedule = seat(results, std::random_device()());
    crew.set_up(schedule);
    TRY(survey(results, schedule, options.survey,
               [&crew](const Round& round) { return crew.run(round); }));
    return results;
}

}  // namespace rdmactl::mesh
