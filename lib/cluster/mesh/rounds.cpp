#include "cluster/mesh/rounds.hpp"

#include <algorithm>
#include <random>
#include <set>

#include "cluster/mesh/blame.hpp"

namespace rdmactl::mesh {
namespace {

constexpr int max_extra_rounds = 256;  // for each stage that follows the schedule
// A host that is bad with many peers needs only a few of those pairs confirmed.
constexpr int retests_for_a_bad_host = 8;
// Once a retest has passed, it takes more to tell a flaky host from a set of bad pairs.
constexpr int retests_for_a_doubtful_host = 32;

constexpr size_t max_flow_retests = 10'000;
constexpr int rounds_to_retest_flows = 8;
constexpr int rounds_to_map_routers = 2;

// Fills a round with pairs that share no host.
class Matching {
  public:
    explicit Matching(const Results& results) : busy_(results.size()) {
        for (const auto& [host, why] : results.absent) busy_[host] = true;
    }

    bool add(HostPair pair) {
        if (busy_[pair.from] || busy_[pair.to]) return false;
        busy_[pair.from] = busy_[pair.to] = true;
        pairs.push_back(pair);
        return true;
    }

    HostPairs pairs;

  private:
    std::vector<bool> busy_;
};

class RoundRunner {
  public:
    RoundRunner(Results& results, const Schedule& schedule, const RunRound& run)
        : results_(results),
          schedule_(schedule),
          run_(run),
          retests_(results.size()),
          allowed_(results.size(), retests_for_a_bad_host) {}

    Result<> run_scheduled(int number, bool may_overlap, const std::string& progress) {
        Round round{schedule_.pairs(number), number, may_overlap,
                    strf("{}: {} failed", progress, results_.failed_pairs())};
        std::erase_if(round.pairs, [this](HostPair pair) {
            return results_.has_left(pair.from) || results_.has_left(pair.to);
        });
        TRY(run_(round));
        ++results_.rounds;
        return {};
    }

    Result<> follow_up(const RoundOptions& options) {
        TRY(retest_flows());
        results_.find_outliers(options.slow_factor, options.least_share);
        TRY(retest());
        TRY(join_groups());
        TRY(retest());
        TRY(cross_check());
        return retest();
    }

  private:
    // For each thing that the probes suspect, the most often suspected first, one pair that does.
    // Then come more pairs with failing flows.
    HostPairs flow_witnesses() const {
        std::vector<FlowEvidence> suspected{results_.flows.unlocated};
        for (const auto& [part, evidence] : results_.flows.parts) suspected.push_back(evidence);
        std::ranges::stable_sort(suspected, std::greater<>(), &FlowEvidence::probes);
        HostPairs pairs;
        std::set<std::pair<HostId, HostId>> listed;
        const auto add = [&](HostPair pair) {
            if (pairs.size() < max_flow_retests &&
                listed.insert(std::minmax(pair.from, pair.to)).second)
                pairs.push_back(pair);
        };
        for (const auto& one : suspected)
            if (one.probes > 0) add(one.example);
        results_.for_each([&](HostPair pair, const Cell& cell) {
            if (cell.has_failing_flows) add(pair);
        });
        return pairs;
    }

    // A retest takes the same flows, and traces them all. Then some healthy pairs are traced, which
    // shows the addresses that belong to one router.
    Result<> retest_flows() {
        if (results_.flows.all.probes == 0) return {};
        const auto run = [this](HostPairs& waiting) {
            Matching matching(results_);
            std::erase_if(waiting, [&](HostPair pair) {
                return results_.has_left(pair.from) || results_.has_left(pair.to) ||
                       matching.add(pair);
            });
            ++results_.retest_rounds;
            return run_(
                {.pairs = matching.pairs, .progress = "Tracing the flows", .retests_flows = true});
        };
        auto waiting = flow_witnesses();
        for (int number = 0; number < rounds_to_retest_flows && !waiting.empty(); ++number)
            TRY(run(waiting));
        if (results_.flows.parts.empty()) return {};
        for (int number = 0; number < schedule_.rounds(rounds_to_map_routers); ++number) {
            waiting = schedule_.pairs(number);
            std::erase_if(waiting,
                          [this](HostPair pair) { return results_.cell(pair).has_failing_flows; });
            if (!waiting.empty()) TRY(run(waiting));
        }
        return {};
    }

    // Repeats each bad pair until it passes or is confirmed.
    Result<> retest() {
        HostPairs doubtful;
        std::vector<int> tested(results_.size());
        std::vector<int> bad(results_.size());
        results_.for_each([&](HostPair pair, const Cell& cell) {
            for (const HostId host : {pair.from, pair.to}) {
                ++tested[host];
                bad[host] += cell.is_bad() ? 1 : 0;
            }
            if (cell.is_bad()) doubtful.push_back(pair);
        });
        const auto has_had_enough = [&](HostId host) {
            return retests_[host] >= allowed_[host] &&
                   (results_.set_aside[host] || bad[host] * 8 >= tested[host]);
        };
        // A pair of two bad hosts says little about either, so those come last.
        std::ranges::stable_sort(doubtful, {},
                                 [&bad](HostPair pair) { return bad[pair.from] + bad[pair.to]; });

        for (int number = 0; number < max_extra_rounds; ++number) {
            std::erase_if(doubtful, [&](HostPair pair) {
                const auto& cell = results_.cell(pair);
                return !cell.is_bad() || cell.is_confirmed() || has_had_enough(pair.from) ||
                       has_had_enough(pair.to);
            });
            // Pairs that have been retested go first. Otherwise a bad host would use up its retests
            // on many pairs, and confirm none.
            std::ranges::stable_partition(
                doubtful, [this](HostPair pair) { return results_.cell(pair).bad_in_a_row > 1; });
            Matching matching(results_);
            for (const auto pair : doubtful) {
                if (!matching.add(pair)) continue;
                ++retests_[pair.from];
                ++retests_[pair.to];
            }
            if (matching.pairs.empty()) break;
            TRY(run_extra(matching, strf("Retesting: {} left", count_of(doubtful.size(), "pair"))));
            for (const auto pair : matching.pairs)
                if (!results_.cell(pair).is_bad())
                    allowed_[pair.from] = allowed_[pair.to] = retests_for_a_doubtful_host;
        }
        return {};
    }

    // Sampling and setting aside leave pairs untested. Before hosts count as cut off from each
    // other, one pair between every two groups has to fail.
    Result<> join_groups() {
        auto hosts = schedule_.hosts();
        bool any_failed = false;
        results_.for_each([&](HostPair pair, const Cell& cell) {
            if (cell.state != PairState::failed) return;
            any_failed = true;
            if (const auto faulty = host_at_fault(results_, pair)) std::erase(hosts, *faulty);
        });
        if (!any_failed) return {};

        HostGroups groups(results_);
        std::set<std::pair<HostId, HostId>> tried;
        for (int number = 0; number < max_extra_rounds; ++number) {
            std::map<HostId, std::vector<HostId>> waiting;
            for (const HostId host : hosts)
                if (!results_.absent.contains(host)) waiting[groups.find(host)].push_back(host);
            const auto progress = strf("Looking for paths between {} groups", waiting.size());
            Matching matching(results_);
            while (!waiting.empty()) {
                const auto one = waiting.extract(waiting.begin());
                for (const auto& [group, members] : waiting) {
                    if (!tried.emplace(one.key(), group).second) continue;
                    const auto pair = untested_pair(one.mapped(), members, number);
                    if (!pair) continue;
                    matching.add(*pair);
                    waiting.erase(HostId{group});
                    break;
                }
            }
            if (matching.pairs.empty()) break;
            TRY(run_extra(matching, progress));
            for (const auto pair : matching.pairs)
                if (results_.cell(pair).probes > 0 &&
                    results_.cell(pair).state != PairState::failed)
                    groups.connect(pair);
        }
        return {};
    }

    // In a small cluster a host may have played a role only once, and then its fault in that role
    // looks like a fault of one pair. So both ends of a lone failure repeat their roles elsewhere.
    Result<> cross_check() {
        HostPairs failed;
        std::vector<int> failures(results_.size());
        results_.for_each([&](HostPair pair, const Cell& cell) {
            if (cell.state != PairState::failed) return;
            failed.push_back(pair);
            ++failures[pair.from];
            ++failures[pair.to];
        });
        std::erase_if(failed,
                      [&](HostPair pair) { return failures[pair.from] + failures[pair.to] > 2; });

        for (const bool caller_side : {true, false}) {
            Matching matching(results_);
            for (const auto pair : failed) {
                for (const HostId witness : schedule_.hosts()) {
                    const auto test =
                        caller_side ? HostPair{pair.from, witness} : HostPair{witness, pair.to};
                    if (test.from != test.to && failures[witness] == 0 && matching.add(test)) break;
                }
            }
            if (!matching.pairs.empty()) TRY(run_extra(matching, "Cross-checking"));
        }
        return {};
    }

    // `turn` spreads the tries over the members.
    std::optional<HostPair> untested_pair(const std::vector<HostId>& these,
                                          const std::vector<HostId>& those, size_t turn) const {
        for (size_t i = turn; i < turn + std::max(these.size(), those.size()); ++i) {
            const HostPair pair{these[i % these.size()], those[i % those.size()]};
            if (results_.cell(pair).state == PairState::untested) return pair;
        }
        return std::nullopt;
    }

    Result<> run_extra(const Matching& matching, std::string progress) {
        ++results_.retest_rounds;
        return run_({.pairs = matching.pairs, .progress = std::move(progress)});
    }

    Results& results_;
    const Schedule& schedule_;
    const RunRound& run_;
    std::vector<int> retests_;
    std::vector<int> allowed_;
};

}  // namespace

Schedule shuffled_schedule(const Results& results, uint64_t seed) {
    std::vector<HostId> hosts;
    for (HostId host = 0; host < results.size(); ++host)
        if (!results.absent.contains(host)) hosts.push_back(host);
    std::shuffle(hosts.begin(), hosts.end(), std::mt19937_64(seed));
    return Schedule(std::move(hosts));
}

Result<> run_rounds(Results& results, const Schedule& schedule, const RoundOptions& options,
                    const RunRound& run) {
    RoundRunner runner(results, schedule, run);
    const int rounds = schedule.rounds(options.sample);
    for (int number = 0; number < rounds; ++number)
        TRY(runner.run_scheduled(number, number + 1 < rounds,
                                 strf("Round {} of {}", number + 1, rounds)));
    return runner.follow_up(options);
}

Round inspection_round(const Results& results) {
    Round round{.progress = "Reading the counters", .inspect = true};
    for (HostId host = 0; host < results.size(); ++host)
        if (!results.absent.contains(host)) round.pairs.push_back({host, host});
    return round;
}

Result<> run_burn_in(Results& results, const Schedule& schedule, const RoundOptions& options,
                     Duration duration, const RunRound& run) {
    // Often enough that a host which is lost later has left its counts.
    constexpr Duration inspection_interval = 60s;
    const auto has_pairs = [&] {
        return std::ranges::count_if(schedule.hosts(),
                                     [&](HostId host) { return !results.has_left(host); }) > 1;
    };
    RoundRunner runner(results, schedule, run);
    TRY(run(inspection_round(results)));
    const int rounds = schedule.rounds(options.sample);
    // Two rounds give every host a part.
    const int least = duration == 0ms ? rounds : std::min(rounds, 2);
    const Deadline end(duration);
    for (Deadline inspection(inspection_interval);
         has_pairs() && (results.rounds < least || !end.passed());) {
        if (results.rounds % rounds == 0) results.forget_streaks();
        // No round overlaps the next: a slow host's backlog would grow for as long as the run
        // lasts.
        TRY(runner.run_scheduled(
            results.rounds % rounds, false,
            strf("Round {}, with {:.0f} s left", results.rounds + 1, to_seconds(end.left()))));
        if (!inspection.passed()) continue;
        TRY(run(inspection_round(results)));
        inspection = Deadline(inspection_interval);
    }
    TRY(runner.follow_up(options));
    return run(inspection_round(results));
}

}  // namespace rdmactl::mesh
