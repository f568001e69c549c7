// The schedule, the retests and the blame, on simulated probe results.

#include <gmock/gmock.h>

#include <numeric>
#include <set>

#include "base/nodeset.hpp"
#include "cluster/mesh/page.hpp"
#include "cluster/mesh/picture.hpp"
#include "tests/bench/simulated_cluster.hpp"

namespace rdmactl::mesh {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

Schedule schedule_of(int size) {
    std::vector<HostId> hosts(size);
    std::iota(hosts.begin(), hosts.end(), 0);
    return Schedule(hosts);
}

SimulatedCluster cluster_of(int size, const std::map<HostId, Fault>& faults = {}, int seed = 1) {
    SimulatedCluster cluster(size, seed);
    for (const auto& [host, fault] : faults) cluster.faults[host] = fault;
    return cluster;
}

// "host node0001", "port node0001 mlx5_0/1" or "pair node0001 node0002".
Strings named(const api::MeshReply& reply) {
    Strings names;
    for (const auto& one : reply.suspects) {
        const auto ends = one.peer ? fold_nodeset({one.host, *one.peer}) : one.host;
        names.push_back(strf("{} {}{}", name_of(one.kind), ends, one.port ? " " + *one.port : ""));
    }
    return names;
}

std::string plain_map(const Results& results) {
    return heat_map(results, blame(results),
                    [](std::string_view mark, PairState) { return std::string(mark); });
}

TEST(Schedule, CoversEachPairOnceInRoundsOfDisjointPairs) {
    for (int size = 2; size <= 33; ++size) {
        const auto schedule = schedule_of(size);
        EXPECT_EQ(schedule.rounds(), size % 2 == 0 ? size - 1 : size);
        std::set<std::pair<HostId, HostId>> seen;
        for (int round = 0; round < schedule.rounds(); ++round) {
            std::set<HostId> busy;
            for (const auto pair : schedule.pairs(round)) {
                EXPECT_TRUE(busy.insert(pair.from).second && busy.insert(pair.to).second);
                EXPECT_TRUE(seen.insert(std::minmax(pair.from, pair.to)).second);
                EXPECT_EQ(schedule.pair_at(round, pair.to), pair);
            }
        }
        EXPECT_EQ(seen.size(), size * (size - 1) / 2);
    }
    EXPECT_EQ(schedule_of(1).rounds(), 0);
}

TEST(Schedule, ASampleGivesEachHostItsPeers) {
    for (const int size : {20, 21}) {
        std::vector<int> peers(size);
        cluster_of(size).run({.sample = 3}).for_each([&](HostPair pair, const Cell&) {
            ++peers[pair.from];
            ++peers[pair.to];
        });
        EXPECT_EQ(std::ranges::min(peers), 3);
        EXPECT_EQ(std::ranges::max(peers), 3 + size % 2);
    }
    EXPECT_EQ(schedule_of(5).rounds(1000), 5);
}

TEST(Blame, AHealthyClusterNeedsNoRetest) {
    for (const auto sample : {std::optional<int>(), std::optional(1)}) {
        const auto reply = blame(cluster_of(40).run({.sample = sample}));
        EXPECT_TRUE(reply.ok);
        EXPECT_EQ(reply.rounds, sample ? 1 : 39);
        EXPECT_EQ(reply.retest_rounds, 0);
        EXPECT_EQ(reply.counts.passed, sample ? 20 : 780);
        EXPECT_THAT(reply.groups, IsEmpty());
    }
}

TEST(Blame, NamesOneBadHostAloneAtAnySizeAndOrder) {
    for (const auto fault : {Fault::dead, Fault::blocked, Fault::no_responder, Fault::no_device,
                             Fault::slow, Fault::narrow}) {
        for (const int size : {3, 4, 5, 24}) {
            for (int seed = 0; seed < 12; ++seed) {
                auto cluster = cluster_of(size, {{1, fault}}, seed);
                cluster.bandwidth = true;
                const auto reply = blame(cluster.run());
                // Of three hosts, one may never be called, and no pair is left to cross-check.
                if (size == 3 && fault == Fault::no_responder && reply.ok) continue;
                ASSERT_THAT(named(reply), ElementsAre("host node0002"))
                    << name_of(fault) << " among " << size << ", seed " << seed;
                EXPECT_EQ(reply.suspect_nodeset, "node0002");
                EXPECT_FALSE(reply.ok);
            }
        }
    }
}

TEST(Blame, NamesThePortWhenTheOthersWork) {
    const auto reply =
        blame(cluster_of(16, {{2, Fault::blocked_port}, {5, Fault::slow_port}}).run());
    EXPECT_THAT(named(reply), ElementsAre("port node0003 mlx5_2/1", "port node0006 mlx5_5/1"));
    EXPECT_EQ(reply.suspects[0].finding.code, Code::rdma_traffic_blocked);
    EXPECT_EQ(reply.suspects[1].finding.code, Code::high_latency);
    EXPECT_EQ(reply.suspect_nodeset, "node[0003,0006]");
}

TEST(Blame, AFewBadPairsDrainNobody) {
    auto cluster = cluster_of(16);
    cluster.is_cut = [](HostPair pair) {
        return pair.from * pair.to == 0 && pair.from + pair.to < 3;
    };
    const auto reply = blame(cluster.run());
    EXPECT_THAT(named(reply),
                testing::UnorderedElementsAre("pair node[0001-0002]", "pair node[0001,0003]"));
    EXPECT_EQ(reply.suspect_nodeset, "");
}

TEST(Blame, TwoHostsAreAPairUnlessTheFindingNamesOne) {
    EXPECT_THAT(named(blame(cluster_of(2, {{0, Fault::blocked}}).run())),
                ElementsAre("pair node[0001-0002]"));
    EXPECT_THAT(named(blame(cluster_of(2, {{0, Fault::no_device}}).run())),
                ElementsAre("host node0001"));
}

TEST(Blame, RetestsClearChanceFailuresButNotAFlakyHost) {
    auto cluster = cluster_of(120, {{7, Fault::flaky}});
    cluster.failure_rate = 0.003;
    const auto reply = blame(cluster.run());
    EXPECT_THAT(named(reply), ElementsAre("host node0008"));
    EXPECT_THAT(reply.suspects[0].message, HasSubstr("now and then"));
    EXPECT_GT(reply.counts.recovered, 10);
}

TEST(Blame, AFlakyHostIsNotMistakenForAFewBadPairs) {
    for (int seed = 0; seed < 150; ++seed)
        EXPECT_THAT(named(blame(cluster_of(64, {{7, Fault::flaky}}, seed).run())),
                    ElementsAre("host node0008"))
            << "seed " << seed;
}

TEST(Blame, ABlockedHostLeavesTheScheduleRatherThanStallEveryRound) {
    auto cluster = cluster_of(200, {{9, Fault::blocked}});
    const auto reply = blame(cluster.run());
    EXPECT_THAT(named(reply), ElementsAre("host node0010"));
    EXPECT_EQ(reply.counts.passed, 199 * 198 / 2);
    EXPECT_LE(cluster.failed_probes, 3 * failures_to_set_aside + 1);
}

TEST(Blame, ManySlowHostsAreEachConfirmed) {
    auto cluster = cluster_of(128);
    std::fill_n(cluster.faults.begin(), 24, Fault::slow);
    EXPECT_EQ(blame(cluster.run()).suspect_nodeset, "node[0001-0024]");
}

TEST(Blame, ASplitFabricIsGroups) {
    struct Case {
        int size;
        int cut_off;
        std::optional<int> sample;
    };
    for (const auto& one : {Case{4, 2}, Case{9, 3}, Case{128, 64}, Case{128, 8}, Case{128, 8, 2}}) {
        auto cluster = cluster_of(one.size);
        cluster.is_cut = [&one](HostPair pair) {
            return (pair.from < one.cut_off) != (pair.to < one.cut_off);
        };
        const auto reply = blame(cluster.run({.sample = one.sample}));
        EXPECT_FALSE(reply.ok);
        EXPECT_THAT(named(reply), IsEmpty()) << one.size << " " << one.cut_off;
        Strings groups;
        for (const auto& group : reply.groups) groups.push_back(group.nodeset);
        EXPECT_THAT(groups, testing::UnorderedElementsAre(
                                strf("node[0001-{:04}]", one.cut_off),
                                strf("node[{:04}-{:04}]", one.cut_off + 1, one.size)));
    }
}

TEST(Blame, WhenNothingPassesNoHostIsSingledOut) {
    auto cluster = cluster_of(12);
    cluster.is_cut = [](HostPair) { return true; };
    const auto reply = blame(cluster.run());
    EXPECT_FALSE(reply.ok);
    EXPECT_THAT(named(reply), IsEmpty());
    EXPECT_THAT(reply.findings.at(0).message, HasSubstr("no pair passes"));
}

TEST(Blame, WarningsOfPassingProbesAreSummedUp) {
    Results results({"a", "b", "c"});
    const ProbeSummary lossy{
        .ok = true, .rtt_us = 2, .finding = warning_finding(Code::packet_loss, "lossy")};
    results.record({0, 1}, lossy);
    results.record({1, 2}, lossy);
    const auto reply = blame(results);
    EXPECT_TRUE(reply.ok);
    EXPECT_EQ(reply.findings.at(0).message,
              "in 2 probes that passed, all with b; from a to b: lossy");
}

TEST(Blame, ARemedyNamesTheHostThatItIsFor) {
    const auto remedy = [](Code code, Where where) {
        Results results({"a", "b"});
        results.record({0, 1}, {.finding = Finding{code, Severity::error, where, "", "Mend it."}});
        return results.finding({0, 1}).remedy.text;
    };
    EXPECT_EQ(remedy(Code::port_down, Where::local), "On a: Mend it.");
    EXPECT_EQ(remedy(Code::port_down, Where::peer), "On b: Mend it.");
    EXPECT_EQ(remedy(Code::packet_loss, Where::path), "Mend it.");
    EXPECT_EQ(remedy(Code::responder_busy, Where::peer), "Mend it.");
}

TEST(Blame, EveryFixHasTheHostThatTheNodesetNames) {
    for (const auto where : {Where::local, Where::peer, Where::path, Where::fabric}) {
        Finding finding{Code::port_down, Severity::error, where, "", fix_until_reboot("mend")};
        finding.remedy.fix->host = "10.0.0.2";
        Results results({"a", "b"});
        results.record({0, 1}, {.finding = finding});
        EXPECT_EQ(results.finding({0, 1}).remedy.line(),
                  where == Where::peer ? "On b: mend" : "On a: mend");
    }
}

TEST(ProbeSummary, KeepsTheWorstPathAndTheFirstError) {
    const auto path = [](const char* device, bool ok, double p50) {
        return api::Path{
            .ok = ok, .local = {device, 1}, .peer = {device, 2}, .rtt_us = {.p50 = p50}};
    };
    const auto lagging =
        summarise(api::ProbeReply{.ok = true, .paths = {path("a", true, 2), path("b", true, 9)}});
    EXPECT_EQ(lagging.rtt_us, 9);
    EXPECT_EQ(to_json(lagging.weak), R"([{"from":"b/1","to":"b/2"}])");

    const Findings findings{warning_finding(Code::mtu_mismatch, ""),
                            error_finding(Code::data_corrupt, "")};
    const auto half =
        summarise(api::ProbeReply{false, findings, {path("a", false, 0), path("b", true, 2)}});
    EXPECT_EQ(half.finding->code, Code::data_corrupt);
    EXPECT_EQ(to_json(half.weak), R"([{"from":"a/1","to":"a/2"}])");
    EXPECT_THAT(summarise(api::ProbeReply{false, findings, {path("a", false, 0)}}).weak, IsEmpty());
    EXPECT_EQ(summarise(fail(Code::timeout, "stuck")).finding->message, "stuck");
}

TEST(ProbeSummary, ADeadPortFailsThePairAndIsBlamedAlone) {
    for (const auto code : {Code::port_down, Code::no_address})
        for (const bool good_rail_passes : {true, false}) {
            api::ProbeReply reply{
                .ok = good_rail_passes,
                .findings = {{code, Severity::warning, Where::peer, "", "", "b/1"}},
                .paths = {{.ok = good_rail_passes, .local = {"a", 1}, .peer = {"a", 1}},
                          {.ok = true, .local = {"b", 1}, .peer = {"a", 1}}}};
            if (!good_rail_passes)
                reply.findings.push_back(error_finding(Code::route_mismatch, ""));
            const auto outcome = summarise(reply);
            EXPECT_FALSE(outcome.ok);
            EXPECT_EQ(outcome.finding->code, code);
            EXPECT_EQ(to_json(outcome.weak), R"([{"from":"","to":"b/1"}])");
        }
}

TEST(Nodeset, FoldsWhatBothLaunchersCanExpand) {
    EXPECT_EQ(fold_nodeset({"n10", "n9", "n1", "n2", "n3", "n2"}), "n[1-3,9-10]");
    EXPECT_EQ(fold_nodeset({"gpu099", "gpu100", "gpu007", "login", "cpu1"}),
              "cpu1,gpu[007,099-100],login");
    EXPECT_EQ(fold_nodeset({"n1", "n02", "n0", "n9", "n010"}), "n[0-1,9,02,010]");
    EXPECT_EQ(fold_nodeset({"n2-mgmt", "n1-mgmt", "10.0.0.1", "10.0.0.2"}),
              "10.0.0.[1-2],n1-mgmt,n2-mgmt");
    EXPECT_EQ(fold_nodeset({"7", "n99999999999", "fd00::1", "fd00::2"}),
              "7,fd00::1,fd00::2,n99999999999");
    EXPECT_EQ(fold_nodeset({}), "");
    for (const char* bad : {"", "-oProxyCommand", "a b", "a;b", "a\n"})
        EXPECT_FALSE(is_host_name(bad));
}

TEST(HeatMap, ShowsFiguresForAFewHosts) {
    Results results({"a", "b", "c", "d"});
    results.record({0, 1}, {true, 2});
    results.record({0, 2}, {true, 3});
    results.record({0, 3}, {true, 250});
    results.record({2, 1}, {false});
    results.find_outliers(4);
    EXPECT_EQ(plain_map(results),
              "           1       2       3       4\n"
              "a  1       -    2.0·    3.0░    250S\n"
              "b  2    2.0·       -       X       ?\n"
              "c  3    3.0░       X       -       ?\n"
              "d  4    250S       ?       ?       -\n\n"
              "Round trips in µs: · usual  ░ over 1.4×  ▒ over 2×  S slow  X failed  ? untested\n");
}

TEST(HeatMap, ManyHostsShareRowsAndASuspectHasItsOwn) {
    const auto text = plain_map(cluster_of(200, {{99, Fault::slow}}).run());
    const auto lines = lines_of(text);
    ASSERT_LE(lines.size(), max_map_rows + 4);
    EXPECT_THAT(std::string(lines[1]), testing::StartsWith("node[0001-0007] "));
    EXPECT_EQ(std::ranges::count(lines[1], 'S'), 1);
    EXPECT_THAT(text, testing::ContainsRegex("\nnode0100 +30( S){29} -\n"));
}

TEST(Page, KeepsTextFromPeersAsTextAndNeedsNoOtherFile) {
    Results results({"a", "</script>"});
    for (int i = 0; i < probes_to_confirm; ++i)
        results.record({0, 1},
                       {.finding = error_finding(Code::no_device, "<img src=x> {{data}}", "<b>")});
    const auto page = html_page(results, blame(results), "now");
    EXPECT_THAT(page, HasSubstr("&#60;img src=x&#62; {{data}}"));
    EXPECT_THAT(page, HasSubstr(R"("hosts":["a","\u003c/script>"])"));
    EXPECT_THAT(page, HasSubstr(R"("rtt":"wA")"));
    for (const char* outside : {"<img", "<link", "http:", "https:", "<script src"})
        EXPECT_THAT(page, Not(HasSubstr(outside)));
}

}  // namespace
}  // namespace rdmactl::mesh
