// simulate-mesh HOSTS BAD SEED [SAMPLE [PAGE]]: one simulated mesh test, scored as JSON.
// A SAMPLE of 0 is all pairs.

#include <algorithm>
#include <cstdio>
#include <numeric>
#include <set>

#include "cluster/mesh/page.hpp"
#include "cluster/mesh/picture.hpp"
#include "tests/bench/simulated_cluster.hpp"

namespace rdmactl::mesh {
namespace {

struct Score {
    Strings missed;   // bad hosts that were not named, or not by the right port
    Strings wronged;  // healthy hosts that were named, alone or in a pair
    int rounds = 0;

    uint64_t probes = 0;
    RDMACTL_FIELDS(Score, missed, wronged, rounds, probes)
};

// Every kind in turn, from a random one on. A sample is too small to show a host that is flaky.
void break_hosts(SimulatedCluster& cluster, int count, bool sampled) {
    std::vector kinds{Fault::dead, Fault::blocked, Fault::no_responder, Fault::no_device,
                      Fault::slow, Fault::narrow,  Fault::blocked_port, Fault::slow_port};
    if (!sampled) kinds.push_back(Fault::flaky);
    const size_t first = cluster.random() % kinds.size();
    for (int i = 0; i < count; ++i) cluster.faults[i] = kinds[(first + i) % kinds.size()];
    std::shuffle(cluster.faults.begin(), cluster.faults.end(), cluster.random);
}

Score score(const SimulatedCluster& cluster, const api::MeshReply& reply) {
    std::set<std::string> named;
    for (const auto& suspect : reply.suspects)
        named.insert(join({suspect.host, suspect.port.value_or(suspect.peer.value_or(""))}, " "));
    Score score{{}, {}, reply.rounds + reply.retest_rounds, cluster.probes};
    for (HostId host = 0; host < std::ssize(cluster.faults); ++host) {
        const auto fault = cluster.faults[host];
        if (fault == Fault::none) continue;
        const bool one_port = fault == Fault::blocked_port || fault == Fault::slow_port;
        const auto name =
            SimulatedCluster::name(host) + " " +
            (one_port ? SimulatedCluster::port(SimulatedCluster::bad_rail(host)) : "");
        if (named.erase(name) == 0) score.missed.push_back(strf("{} ({})", name, name_of(fault)));
    }
    score.wronged.assign(named.begin(), named.end());
    for (const auto& group : reply.groups) score.wronged.push_back("group " + group.nodeset);
    return score;
}

int run(const Strings& arguments) {
    const auto number = [&arguments](size_t at) {
        return at < arguments.size() ? parse_int<int>(arguments[at]).value_or(0) : 0;
    };
    if (number(0) < 2 || number(1) > number(0)) {
        std::fputs("Usage: simulate-mesh HOSTS BAD SEED [SAMPLE [PAGE]]\n", stderr);
        return 2;
    }
    SimulatedCluster cluster(number(0), number(2));
    cluster.failure_rate = 0.001;
    cluster.bandwidth = true;
    break_hosts(cluster, number(1), number(3) > 0);
    const auto results =
        cluster.run({.sample = number(3) > 0 ? std::optional(number(3)) : std::nullopt});
    const auto reply = blame(results);
    std::fputs(
        heat_map(results, reply, [](std::string_view mark, PairState) { return std::string(mark); })
            .c_str(),
        stderr);
    if (arguments.size() > 4 &&
        !Root{}.replace(arguments[4], html_page(results, reply, "simulated")))
        return 1;
    std::puts(to_json(score(cluster, reply)).c_str());
    return 0;
}

}  // namespace
}  // namespace rdmactl::mesh

int main(int argc, char** argv) try {
    return rdmactl::mesh::run({argv + 1, argv + argc});
} catch (const std::exception& exception) {
    std::fprintf(stderr, "simulate-mesh: %s\n", exception.what());
    return 1;
}
