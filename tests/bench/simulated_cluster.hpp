// Made-up probe results for a cluster with known faults. The product's own schedule, retests and
// blame run on them; no probe, launcher or network does.
#pragma once

#include <random>

#include "cluster/mesh/blame.hpp"
#include "cluster/mesh/rounds.hpp"

namespace rdmactl::mesh {

RDMACTL_ENUM(Fault, none, dead, blocked, no_responder, no_device, slow, narrow, flaky, blocked_port,
             slow_port)

struct SimulatedCluster {
    static constexpr int hosts_on_a_leaf = 32;
    static constexpr int rails = 8;

    SimulatedCluster(int size, uint64_t seed) : faults(size), random(seed) {}

    std::vector<Fault> faults;
    std::mt19937_64 random;
    double failure_rate = 0;  // of any probe
    bool bandwidth = false;
    std::function<bool(HostPair)> is_cut = [](HostPair) { return false; };
    uint64_t probes = 0;
    uint64_t failed_probes = 0;

    static std::string name(HostId host) { return strf("node{:04}", host + 1); }
    static std::string port(int rail) { return strf("mlx5_{}/1", rail); }
    static int bad_rail(HostId host) { return host % rails; }

    Results run(const RoundOptions& options = {}) {
        Strings names;
        for (HostId host = 0; host < std::ssize(faults); ++host) names.push_back(name(host));
        Results results(names);
        for (HostId host = 0; host < results.size(); ++host)
            if (faults[host] == Fault::dead)
                results.absent[host] = error_finding(Code::peer_unreachable, "is unreachable");
        const auto run_round = [&](const Round& round) {
            for (const auto pair : round.pairs) {
                const auto outcome = probe(pair);
                failed_probes += outcome.ok ? 0 : 1;
                results.record(pair, outcome);
            }
            probes += round.pairs.size();

            return Result<>{};
        };
        (void)run_rounds(results, shuffled_schedule(results, random()), options,
                         run_round);  // no round fails
        return results;
    }

  private:
    double chance() { return std::uniform_real_distribution()(random); }

    static ProbeSummary failure(Code code, Where where) {
        return {.finding =
                    Finding{code, Severity::error, where, strf("simulated {}", name_of(code))}};
    }

    ProbeSummary probe(HostPair pair) {
        const auto has = [&](Fault fault) {
            return faults[pair.from] == fault || faults[pair.to] == fault;
        };
        if (faults[pair.to] == Fault::no_responder)
            return failure(Code::responder_absent, Where::peer);
        if (has(Fault::no_device))
            return failure(Code::no_device,
                           faults[pair.from] == Fault::no_device ? Where::local : Where::peer);
        // These findings name no end, so blame must come from the pattern of failures alone.
        if (has(Fault::blocked) || is_cut(pair))
            return failure(Code::rdma_traffic_blocked, Where::path);
        if (chance() < failure_rate || (has(Fault::flaky) && chance() < 0.3))
            return failure(Code::unknown, Where::path);

        const bool one_switch = pair.from / hosts_on_a_leaf == pair.to / hosts_on_a_leaf;
        ProbeSummary outcome{true, (one_switch ? 2.4 : 3.6) * (0.9 + 0.3 * chance())};
        if (chance() < failure_rate) outcome.rtt_us *= 10;
        if (has(Fault::slow)) outcome.rtt_us *= 8;
        if (bandwidth) outcome.gbps = (has(Fault::narrow) ? 195 : 390) * (1 - 0.1 * chance());
        const auto weak = [](HostId host) {
            return PortPair{port(bad_rail(host)), port(bad_rail(host))};
        };
        for (const HostId host : {pair.from, pair.to}) {
            if (faults[host] != Fault::slow_port) continue;
            outcome.rtt_us *= 8;
            outcome.weak = {weak(host)};
        }
        if (!has(Fault::blocked_port)) return outcome;
        outcome = failure(Code::rdma_traffic_blocked, Where::path);
        for (const HostId host : {pair.from, pair.to})
            if (faults[host] == Fault::blocked_port) outcome.weak.push_back(weak(host));
        return outcome;
    }
};

}  // namespace rdmactl::mesh
