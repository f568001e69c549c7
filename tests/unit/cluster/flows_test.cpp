// Naming the bad link of a simulated RoCE fabric, from one probe and from a mesh.

#include <gmock/gmock.h>

#include "tests/bench/simulated_fabric.hpp"

namespace rdmactl::mesh {
namespace {

using api::FlowFault;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::UnorderedElementsAre;
using RouterSet = std::set<int>;

std::vector<RouterSet> named_in(const api::MeshReply& reply, const SimulatedFabric& fabric) {
    EXPECT_EQ(reply.suspect_nodeset, "");
    std::vector<RouterSet> named;
    named.reserve(reply.suspects.size());
    for (const auto& suspect : reply.suspects) named.push_back(routers_of(suspect, fabric));
    return named;
}

TEST(Flows, OneProbeNamesBothEndsOfABadLink) {
    for (int kind = 0; kind < 16; ++kind) {
        SimulatedFabric fabric({}, kind);
        fabric.is_symmetric = (kind & 4) != 0;
        fabric.has_router_ids = (kind & 8) != 0;
        const auto fault = static_cast<FlowFault>(kind % 4);
        fabric.link(kind % 2, fabric.spine(0, 2)).fault = fault;
        const auto flows = fabric.try_flows({0, 2});
        ASSERT_EQ(flows.suspects.size(), 1) << kind;
        const auto& [part, found, outbound, inbound] = flows.suspects[0];
        EXPECT_EQ(std::pair(part, found), std::pair(api::FabricPart::link, fault));
        EXPECT_EQ((RouterSet{fabric.router_with(outbound.at(0).from),
                             fabric.router_with(inbound.at(0).from)}),
                  (RouterSet{kind % 2, fabric.spine(0, 2)}))
            << kind;
    }
}

TEST(Flows, OneDeadPathIn16IsFound95TimesIn100) {
    int found = 0;
    for (int seed = 0; seed < 200; ++seed) {
        SimulatedFabric fabric({.spines = 16}, seed);
        fabric.is_symmetric = fabric.is_silent = true;  // so the way back adds no chance
        fabric.links[seed % 16].fault = FlowFault::dead;
        found += fabric.try_flows({0, 2}).failed > 0 ? 1 : 0;
    }
    EXPECT_GE(found, 190);
}

TEST(Flows, AMeshKnowsOneLinkByAllItsNames) {
    for (const auto fault : {FlowFault::dead, FlowFault::slow}) {
        SimulatedFabric fabric({.pods = 2, .leaves = 2, .spines = 2, .cores = 2, .hosts = 4}, 1);
        fabric.link(1, fabric.spine(0, 1)).fault = fault;
        const auto results = fabric.run_mesh();
        const auto reply = blame(results);
        EXPECT_THAT(named_in(reply, fabric), ElementsAre(RouterSet{1, fabric.spine(0, 1)}));
        EXPECT_THAT(reply.findings, IsEmpty());
        EXPECT_EQ(std::tuple(reply.counts.failed, reply.counts.untested), std::tuple(4 * 12, 0));
        EXPECT_EQ(results.describe({0, 4}).finding->code, Code::flows_failing);
    }
}

TEST(Flows, TwoDeadLinksOfOneLeafAreBothNamed) {
    SimulatedFabric fabric({.leaves = 3, .spines = 6, .hosts = 4}, 1);
    for (const int i : {1, 4}) fabric.link(0, fabric.spine(0, i)).fault = FlowFault::dead;
    EXPECT_THAT(
        named_in(blame(fabric.run_mesh()), fabric),
        UnorderedElementsAre(RouterSet{0, fabric.spine(0, 1)}, RouterSet{0, fabric.spine(0, 4)}));
}

TEST(Flows, ASpineIsOneSuspectWhenAllItsLinksAreBad) {
    for (const auto fault : {FlowFault::dead, FlowFault::drops_large}) {
        SimulatedFabric fabric({.leaves = 4, .hosts = 3}, 1);
        for (int leaf = 0; leaf < 4; ++leaf) fabric.link(leaf, fabric.spine(0, 1)).fault = fault;
        const auto reply = blame(fabric.run_mesh());
        // A dead one never answers, and is known only by its neighbours.
        EXPECT_THAT(named_in(reply, fabric),
                    ElementsAre(fault == FlowFault::dead ? RouterSet{0, 1, 2, 3}
                                                         : RouterSet{fabric.spine(0, 1)}));
        EXPECT_EQ(reply.suspects.at(0).kind, api::SuspectKind::switch_);
    }
}

TEST(Flows, TheHostsOfALeafAreNotBlamedWhenNoRouterAnswers) {
    SimulatedFabric fabric({.leaves = 12, .hosts = 1}, 1);
    fabric.is_silent = true;
    fabric.link(0, fabric.spine(0, 1)).fault = FlowFault::dead;
    const auto reply = blame(fabric.run_mesh());
    EXPECT_FALSE(reply.ok);
    EXPECT_THAT(named_in(reply, fabric), IsEmpty());
    EXPECT_THAT(reply.findings.at(0).message, HasSubstr("11 pairs, all with node0001"));
}

TEST(Flows, RoutersThatMostlyKeepQuietGetNoSoundLinkNamed) {
    for (int seed = 0; seed < 20; ++seed) {
        SimulatedFabric fabric({.pods = 2, .cores = 2}, seed);
        fabric.unanswered_share = 0.8;
        fabric.link(0, fabric.spine(0, 1)).fault = FlowFault::dead;
        for (const auto& part : fabric.try_flows({0, 6}).suspects)
            for (const auto* const way : {&part.outbound, &part.inbound})
                for (const auto& hop : *way)
                    EXPECT_TRUE(
                        part.part == api::FabricPart::stretch ||
                        (RouterSet{0, fabric.spine(0, 1)}.contains(fabric.router_with(hop.from))))
                        << seed << part.text();
    }
}

TEST(Flows, CorruptionCountsBesideFailingFlows) {
    const Findings findings{error_finding(Code::flows_failing, ""),
                            {Code::data_corrupt, Severity::error, Where::path}};
    const auto outcome = summarise(api::ProbeReply{false, findings, {{.findings = findings}}});
    EXPECT_EQ(std::pair(outcome.ok, outcome.finding->code), std::pair(false, Code::data_corrupt));
}

TEST(Flows, ARetestThatRanOutOfTimeClearsNothing) {
    Results results({"a", "b"});
    results.record({0, 1},
                   {.ok = true, .flows = {.finding = error_finding(Code::flows_failing, "")}});
    results.record({0, 1}, {.ok = true, .flows = {.is_retest = true, .counts = {.incomplete = 1}}});
    EXPECT_FALSE(blame(results).ok);
}

TEST(Flows, LagUnderOurOwnLoadBlamesNoLink) {
    const api::Flows flows{
        .failed = 1,
        .failing = {{.fault = FlowFault::slow}},
        .suspects = {{.fault = FlowFault::slow, .outbound = {{"10.0.0.1", "10.0.1.1"}}}}};
    const Findings findings{error_finding(Code::flows_failing, "some lag")};
    const api::ProbeReply lagging{false, findings, {{.findings = findings, .flows = flows}}};
    Results results({"a", "b", "c"});
    const auto run = [&](const Round& round) {
        for (const auto pair : round.pairs)
            results.record(pair, round.retests_flows
                                     ? summarise(api::ProbeReply{true}, {.trace_flows = true})
                                     : summarise(lagging, {.bandwidth = true}));
        return Result<>{};
    };
    ASSERT_TRUE(run_rounds(results, shuffled_schedule(results, 0), {}, run));
    const auto reply = blame(results);
    EXPECT_TRUE(reply.ok);
    EXPECT_EQ(reply.findings.at(0).severity, Severity::warning);
}

}  // namespace
}  // namespace rdmactl::mesh
