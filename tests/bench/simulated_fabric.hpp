// A made-up routed fabric with known bad links. It says what each flow and each traced datagram
// meets. The product's own choice of traces, location of faults, retests and blame run on that.
#pragma once

#include <random>

#include "cluster/mesh/blame.hpp"
#include "probe/flows/finding.hpp"
#include "probe/flows/tracer.hpp"

namespace rdmactl::mesh {

// A fat tree. With one pod it has only leaves and spines.
struct FabricShape {
    int pods = 1;
    int leaves = 2;  // in each pod, as are the spines
    int spines = 4;
    int cores = 0;  // above each spine of a pod
    int hosts = 2;  // on each leaf
};

class SimulatedFabric {
  public:
    using Fault = api::FlowFault;

    struct Link {
        int lower = 0;  // routers
        int upper = 0;
        std::optional<Fault> fault;
    };

    SimulatedFabric(FabricShape shape, uint64_t seed) : random(seed), shape_(shape), seed_(seed) {
        for (int leaf = 0; leaf < leaf_count(); ++leaf)
            for (int i = 0; i < shape.spines; ++i) connect(leaf, spine(leaf / shape.leaves, i));
        for (int pod = 0; pod < shape.pods; ++pod)
            for (int i = 0; i < shape.spines; ++i)
                for (int n = 0; n < shape.cores; ++n) connect(spine(pod, i), core(i, n));
    }

    std::vector<Link> links;
    std::mt19937_64 random;
    bool is_symmetric = false;    // both directions of a flow choose alike
    bool has_router_ids = false;  // a router answers with one address, and not that of the link
    bool is_silent = false;       // no router answers
    bool hashes_by_leaf = false;  // so that one made-up probe serves all pairs of two leaves
    double unanswered_share = 0;  // of the datagrams, as under a limit of the rate

    int spine(int pod, int i) const { return leaf_count() + pod * shape_.spines + i; }
    Link& link(int one, int other) { return links[link_numbers_.at(std::minmax(one, other))]; }
    int router_with(const std::string& address) const { return owners_.at(address); }

    api::Flows try_flows(HostPair pair, bool traces_all = false) {
        return examine(pair, traces_all).flows;
    }

    Results run_mesh(const RoundOptions& options = {}) {
        Strings names;
        for (HostId host = 0; host < leaf_count() * shape_.hosts; ++host)
            names.push_back(strf("node{:04}", host + 1));
        Results results(names);
        std::map<std::tuple<int, int, bool>, ProbeSummary> known;
        const auto run_round = [&](const Round& round) {
            for (const auto pair : round.pairs) {
                if (!hashes_by_leaf) known.clear();
                const auto [entry, is_new] =
                    known.try_emplace({leaf_of(pair.from), leaf_of(pair.to), round.retests_flows});
                if (is_new) entry->second = probe(pair, round.retests_flows);
                results.record(pair, entry->second);
            }
            return Result<>{};
        };
        std::ignore = run_rounds(results, shuffled_schedule(results, random()), options, run_round);
        return results;
    }

  private:
    using Routers = std::vector<int>;
    static constexpr double loss = 0.05;
    static constexpr double lag_us = 2000;

    int leaf_count() const { return shape_.pods * shape_.leaves; }
    int leaf_of(HostId host) const { return host / shape_.hosts; }
    int core(int i, int n) const { return spine(shape_.pods, 0) + i * shape_.cores + n; }
    bool happens(double chance) {
        return chance > 0 && std::bernoulli_distribution(chance)(random);
    }

    void connect(int lower, int upper) {
        link_numbers_[{lower, upper}] = links.size();
        links.push_back({lower, upper});
    }

    std::string address(int router, std::optional<int> reached_from) {
        std::string text = strf("10.0.{}.{}", router / 256, router % 256);
        if (reached_from && !has_router_ids) {
            const size_t number = link_numbers_.at(std::minmax(router, *reached_from));
            text =
                strf("10.{}.{}.{}", 1 + number / 256, number % 256, router > *reached_from ? 2 : 1);
        }
        owners_[text] = router;
        return text;
    }

    // As on Linux, a router's answer goes back by the hash of the packet that it answers.
    Routers route(int router, int target_leaf, uint64_t hash) const {
        const int pod = target_leaf / shape_.leaves;
        const auto choose = [&](int tier, int count) {
            uint64_t mixed =
                (hash + seed_ + tier + (is_symmetric ? 0 : 7 * router)) * 0x9e3779b97f4a7c15;
            mixed = (mixed ^ mixed >> 31) * 0xbf58476d1ce4e5b9;
            return static_cast<int>((mixed >> 33) % count);
        };
        Routers routers{router};
        while (router != target_leaf) {
            const int place = router - leaf_count();
            if (place < 0)
                router = spine(router / shape_.leaves, choose(0, shape_.spines));
            else if (router >= core(0, 0))
                router = spine(pod, (router - core(0, 0)) / shape_.cores);
            else if (place / shape_.spines == pod)
                router = target_leaf;
            else
                router = core(place % shape_.spines, choose(1, shape_.cores));
            routers.push_back(router);
        }
        return routers;
    }

    uint64_t hash_of(HostPair pair, uint32_t label) const {
        const auto key = [this](HostId host) { return hashes_by_leaf ? leaf_of(host) : host; };
        const uint64_t low = std::min(key(pair.from), key(pair.to));
        const uint64_t high = std::max(key(pair.from), key(pair.to));
        return low << 48 | high << 32 | uint64_t{label} << 16;
    }

    std::vector<Fault> faults_on(const Routers& routers) {
        std::vector<Fault> faults;
        for (size_t i = 1; i < routers.size(); ++i)
            if (const auto fault = link(routers[i - 1], routers[i]).fault) faults.push_back(*fault);
        return faults;
    }

    probe::Trace trace(HostPair way, uint32_t label, const probe::TraceRequest& request) {
        const auto routers = route(leaf_of(way.from), leaf_of(way.to), hash_of(way, label));
        probe::Trace hops(routers.size());
        for (size_t i = 0; i < routers.size(); ++i) {
            auto faults = faults_on({routers.begin(), routers.begin() + static_cast<int>(i) + 1});
            const bool is_too_large = request.size > 0 && contains(faults, Fault::drops_large);
            append(faults, faults_on(route(routers[i], routers[0], hash_of(way, label))));
            const auto count = [&faults](Fault fault) {
                return static_cast<double>(std::ranges::count(faults, fault));
            };
            auto& hop = hops[i];
            while (request.probes > 0 ? hop.sent < request.probes
                                      : hop.sent < 3 && hop.missed == hop.sent) {
                ++hop.sent;
                if (is_too_large || count(Fault::dead) > 0 ||
                    happens(loss * count(Fault::lossy) + unanswered_share))
                    ++hop.missed;
            }
            if (hop.missed == hop.sent) continue;
            hop.address = address(routers[i], i > 0 ? std::optional(routers[i - 1]) : std::nullopt);
            hop.rtt_us = static_cast<uint32_t>(300 + random() % 300) +
                         static_cast<uint32_t>(lag_us * count(Fault::slow));
        }
        return hops;
    }

    // A lossy flow counts once it has lost a message, and is then sent many more.
    probe::FlowResult examine(HostPair pair, bool traces_all) {
        std::vector<probe::TracedFlow> flows;
        std::vector<double> losses;
        for (const auto label : api::flow_labels(api::default_flows)) {
            auto faults =
                faults_on(route(leaf_of(pair.from), leaf_of(pair.to), hash_of(pair, label)));
            append(faults,
                   faults_on(route(leaf_of(pair.to), leaf_of(pair.from), hash_of(pair, label))));
            losses.push_back(loss * static_cast<double>(std::ranges::count(faults, Fault::lossy)));
            std::erase(faults, Fault::lossy);
            flows.push_back(
                {.label = label,
                 .fault = faults.empty() ? std::nullopt : std::optional(std::ranges::min(faults)),
                 .messages = 0,
                 .lag_us = lag_us * static_cast<double>(std::ranges::count(faults, Fault::slow))});
        }
        for (const uint32_t messages : {6, 12, 100}) {
            for (size_t i = 0; i < flows.size(); ++i) {
                if (flows[i].fault || (messages == 100 && flows[i].late == 0)) continue;
                flows[i].messages += messages;
                if (losses[i] > 0)
                    flows[i].late +=
                        std::binomial_distribution<uint32_t>(messages, losses[i])(random);
            }
            if (std::ranges::none_of(flows, &probe::TracedFlow::late)) break;
        }
        for (auto& flow : flows) {
            if (flow.late > 0) flow.fault = Fault::lossy;
            flow.has_passed = !flow.fault;
        }
        if (!is_silent &&
            (traces_all || !std::ranges::all_of(flows, &probe::TracedFlow::has_passed))) {
            probe::FlowTracer tracer(flows, 4096, 0, [&](const probe::TraceRequest& request) {
                std::array<std::vector<probe::Trace>, 2> ways;
                for (const auto label : request.labels) {
                    ways[0].push_back(trace(pair, label, request));
                    ways[1].push_back(trace({pair.to, pair.from}, label, request));
                }
                return ways;
            });
            tracer.trace_ways();
            tracer.find_onsets(5s);
        }
        auto result = probe::sum_up_flows(flows, true);
        if (traces_all) result.flows.hops_seen = probe::hops_of(flows);
        return result;
    }

    ProbeSummary probe(HostPair pair, bool traces_all) {
        const auto result = examine(pair, traces_all);
        api::Path path{.rtt_us = {.p50 = 3}, .flows = result.flows};
        if (result.flows.failed > 0) path.findings = {probe::flows_failing({}, result)};
        path.ok = !has_error(path.findings);
        return summarise(api::ProbeReply{path.ok, path.findings, {path}},
                         {.trace_flows = traces_all});
    }

    FabricShape shape_;
    uint64_t seed_;
    std::map<std::pair<int, int>, size_t> link_numbers_;
    std::map<std::string, int> owners_;
};

// The routers that a suspect names. For a link they should be its two ends.
inline std::set<int> routers_of(const api::Suspect& suspect, const SimulatedFabric& fabric) {
    std::set<int> routers;
    for (const auto& end : suspect.ends) routers.insert(fabric.router_with(end.name));
    return routers;
}

}  // namespace rdmactl::mesh
