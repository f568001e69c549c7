// simulate-fabric BAD SEED SAMPLE: one mesh test of 4,096 hosts on a simulated three-tier fabric
// with so many bad links, scored as JSON. A SAMPLE of 0 is all pairs.

#include <cstdio>

#include "tests/bench/simulated_fabric.hpp"

namespace rdmactl::mesh {
namespace {

struct LinkScore {
    int found = 0;
    Strings missed;
    Strings wrong;  // suspects that are not exactly one bad link
    RDMACTL_FIELDS(LinkScore, found, missed, wrong)
};

LinkScore run(int bad_links, int seed, int sample) {
    SimulatedFabric fabric({.pods = 16, .leaves = 8, .spines = 8, .cores = 8, .hosts = 32}, seed);
    fabric.is_symmetric = seed % 3 == 1;
    fabric.has_router_ids = seed % 4 == 2;
    fabric.unanswered_share = 0.01;
    fabric.hashes_by_leaf = sample == 0;
    std::map<std::set<int>, api::FlowFault> bad;
    while (std::ssize(bad) < bad_links) {
        auto& link = fabric.links[fabric.random() % fabric.links.size()];
        link.fault = static_cast<api::FlowFault>(fabric.random() % enum_size<api::FlowFault>);
        bad[{link.lower, link.upper}] = *link.fault;
    }
    const auto reply =
        blame(fabric.run_mesh({.sample = sample > 0 ? std::optional(sample) : std::nullopt}));
    LinkScore score;
    for (const auto& suspect : reply.suspects)
        if (suspect.kind == api::SuspectKind::link && bad.erase(routers_of(suspect, fabric)) > 0)
            ++score.found;
        else
            score.wrong.push_back(suspect.message);
    for (const auto& [ends, fault] : bad)
        score.missed.push_back(
            strf("{} to {} ({})", *ends.begin(), *ends.rbegin(), name_of(fault)));
    return score;
}

}  // namespace
}  // namespace rdmactl::mesh

int main(int argc, char** argv) try {
    if (argc != 4) {
        std::fputs("Usage: simulate-fabric BAD SEED SAMPLE\n", stderr);
        return 2;
    }
    std::puts(rdmactl::to_json(
                  rdmactl::mesh::run(std::stoi(argv[1]), std::stoi(argv[2]), std::stoi(argv[3])))
                  .c_str());
    return 0;
} catch (const std::exception& exception) {
    std::fprintf(stderr, "simulate-fabric: %s\n", exception.what());
    return 1;
}
