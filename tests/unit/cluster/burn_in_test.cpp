// Burn-ins of made-up clusters, whose hosts have two rails of 400 Gb/s.

#include <gmock/gmock.h>

#include "cluster/mesh/blame.hpp"
#include "cluster/mesh/picture.hpp"
#include "fake_host.hpp"

namespace rdmactl::mesh {
namespace {

struct BurnIn {
    BurnIn(int hosts, const api::Thresholds& thresholds)
        : results(names_of(hosts)), log(thresholds) {
        inspect();
    }

    static Strings names_of(int hosts) {
        Strings names(hosts);
        for (int host = 0; host < hosts; ++host) names[host] = strf("n{}", host);
        return names;
    }

    void inspect() {
        for (HostId host = 0; host < results.size(); ++host) {
            api::HostRecord seen;
            for (const auto* port : {"a/1", "b/1"})
                seen.rails.push_back(
                    {.port = port,
                     .line_gbps = 400,
                     .counters = {{"link_downed", drops[{host, port}]},
                                  {"symbol_error", errors[{host, port}]},
                                  {host::frame_errors, bad_frames[{host, port}]}}});
            log.add_inspection(host, seen);
        }
    }

    void run(int rounds) {
        const auto schedule = shuffled_schedule(results, 1);
        for (; rounds > 0; --rounds, ++next_round)
            for (const auto pair : schedule.pairs(next_round % schedule.rounds())) {
                ProbeSummary outcome{.ok = true, .rtt_us = 2, .gbps = usual_gbps};
                for (const auto* port : {"a/1", "b/1"}) {
                    const bool is_slow =
                        slow.contains({pair.from, port}) || slow.contains({pair.to, port});
                    outcome.rails.push_back({{port, port}, 2, is_slow ? 100 : usual_gbps});
                }
                if (pair.from == dead || pair.to == dead)
                    outcome = {.finding =
                                   Finding{Code::peer_unreachable, Severity::error, Where::path}};
                results.record(pair, outcome);
                log.add_probe(pair, outcome);
            }
    }

    Strings suspects() {
        inspect();
        results.find_outliers(4);
        reply = blame(results);
        blame_rails(reply, results, log, {});
        Strings found;
        for (const auto& one : reply.suspects)
            found.push_back(strf("{} {} {}", one.host, one.port.value_or(one.peer.value_or("-")),
                                 name_of(one.finding.code)));
        return found;
    }

    Results results;
    RailLog log;
    api::MeshReply reply;
    int next_round = 0;
    double usual_gbps = 380;
    HostId dead = -1;
    std::set<HostPort> slow;
    std::map<HostPort, uint64_t> drops;
    std::map<HostPort, uint64_t> errors;
    std::map<HostPort, uint64_t> bad_frames;
};

TEST(BurnIn, ARailThatIsSlowForAWhileIsBlamedAlone) {
    for (const int hosts : {3, 4, 33})
        for (const auto& thresholds :
             {api::Thresholds{}, api::Thresholds{.min_bandwidth_percent = 90}}) {
            BurnIn cluster(hosts, thresholds);
            cluster.run(40);
            cluster.slow = {{1, "b/1"}};
            cluster.run(6);
            cluster.slow = {};
            cluster.run(40);
            EXPECT_EQ(cluster.suspects(), Strings{"n1 b/1 link_degraded"}) << hosts;
            EXPECT_EQ(cluster.reply.suspect_nodeset, "n1");
            EXPECT_EQ(cluster.reply.acceptance->hosts.at(1).rails.at(1).worst_bandwidth_gbps, 100);
        }
}

TEST(BurnIn, OneSlowProbeCountsOnlyAgainstAFloorAndOnlyForItsPair) {
    for (const bool has_floor : {false, true}) {
        BurnIn cluster(4, {.min_bandwidth_gbps = has_floor ? std::optional(300.0) : std::nullopt});
        cluster.slow = {{1, "b/1"}};
        cluster.run(1);
        cluster.slow = {};
        cluster.run(10);
        EXPECT_EQ(cluster.suspects().size(), has_floor ? 1U : 0U);
        EXPECT_EQ(cluster.reply.ok, !has_floor);
        EXPECT_EQ(cluster.reply.suspect_nodeset, "");
    }
}

TEST(BurnIn, ADropExplainsTheFailuresOfItsHostAndErrorsCountToo) {
    BurnIn cluster(8, {});
    cluster.dead = 5;
    cluster.drops[{5, "a/1"}] = 1;
    cluster.errors[{2, "b/1"}] = 1;
    cluster.run(2);
    cluster.dead = -1;
    cluster.run(14);
    EXPECT_EQ(cluster.suspects(), (Strings{"n2 b/1 link_degraded", "n5 a/1 link_flapping"}));
}

TEST(BurnIn, FramesThatASwitchPassedOnConvictNobodyElse) {
    BurnIn cluster(8, {});
    cluster.errors[{2, "b/1"}] = 1;
    for (const HostId host : {2, 3, 4}) cluster.bad_frames[{host, "b/1"}] = 30;
    cluster.run(7);
    EXPECT_EQ(cluster.suspects(), Strings{"n2 b/1 link_degraded"});
}

TEST(BurnIn, TheFixForAFailureThatPassedHasItsHost) {
    BurnIn cluster(4, {});
    const Finding down{Code::port_down, Severity::error, Where::peer, "is down",
                       fix_until_reboot("ip link set eth0 up")};
    for (const HostId from : {0, 1}) cluster.log.add_probe({from, 2}, {.finding = down});
    cluster.run(3);
    ASSERT_EQ(cluster.suspects(), Strings{"n2 - port_down"});
    EXPECT_EQ(cluster.reply.suspects[0].finding.remedy.fix.value().host, "n2");
}

TEST(BurnIn, AClusterThatIsSlowEverywhereFailsWithNoSuspect) {
    BurnIn cluster(6, {.min_bandwidth_percent = 90});
    cluster.usual_gbps = 200;
    cluster.run(10);
    EXPECT_EQ(cluster.suspects(), Strings{});
    EXPECT_FALSE(cluster.reply.ok);
    EXPECT_EQ(cluster.reply.findings.at(0).where, Where::fabric);
    EXPECT_THAT(mesh_facts(cluster.reply),
                testing::Contains(testing::Pair("Pairs", "15 carried traffic")));
}

TEST(BurnIn, ManySlowRailsDoNotTaintTheirPeers) {
    BurnIn cluster(64, {.min_bandwidth_percent = 90});
    for (HostId host = 50; host < 62; ++host) cluster.slow.insert({host, "a/1"});
    cluster.run(63);
    EXPECT_EQ(cluster.suspects().size(), 12U);
    EXPECT_EQ(cluster.reply.suspect_nodeset, "n[50-61]");
}

TEST(BurnIn, AFaultOfTheWholeFabricThatPassesDrainsNobody) {
    BurnIn cluster(32, {.min_bandwidth_percent = 90});
    for (const double gbps : {380, 100, 380}) {
        cluster.usual_gbps = gbps;
        cluster.run(gbps < 380 ? 3 : 31);
    }
    EXPECT_EQ(cluster.suspects(), Strings{});
    EXPECT_EQ(cluster.reply.findings.at(0).where, Where::fabric);
    EXPECT_FALSE(cluster.reply.ok || cluster.reply.acceptance->hosts.at(0).rails.at(0).ok);
}

TEST(BurnIn, CountersThatCannotBeTrustedFailIt) {
    BurnIn full(3, {});
    full.errors[{1, "a/1"}] = 65535;
    BurnIn late(3, {});
    for (auto* cluster : {&full, &late}) cluster->log = RailLog({});
    late.log.add_inspection(2, std::nullopt);
    for (auto* cluster : {&full, &late}) {
        cluster->inspect();
        cluster->run(3);
        EXPECT_EQ(cluster->suspects(), Strings{});
        EXPECT_FALSE(cluster->reply.ok);
    }
}

TEST(BurnIn, WhatItRemembersDoesNotGrow) {
    BurnIn cluster(20, {.min_bandwidth_gbps = 390});
    cluster.run(600);
    EXPECT_EQ(cluster.log.rails.size(), 40U);
    for (const auto& [end, rail] : cluster.log.rails) {
        EXPECT_EQ(rail.record.probes, 600U);
        EXPECT_EQ(
            rail.misses.size() + rail.recent.size() + rail.slowest.size() + rail.narrowest.size(),
            17U);
    }
}

// A host whose adapter "c" has never had a link.
api::HostRecord inspect_with_dead_rail(const std::string& settings,
                                       const std::string& device = "") {
    const TempTree tree;
    FakeAdapter{"a", 1}.add(tree);
    FakeAdapter{"b", 2}.add(tree);
    FakeAdapter{.name = "c", .slot = 3, .state = "1: DOWN"}.add(tree);
    tree.write("/etc/rdma/rdma.conf", settings);
    return inspect_host(tree.root(), device).value();
}

TEST(BurnIn, ARailThatIsDeadFromTheStartFailsIt) {
    BurnIn one(4, {});
    one.log = RailLog({});
    for (HostId host = 0; host < 4; ++host) {
        const auto seen =
            inspect_with_dead_rail(host == 1 ? "EXPECT_PORTS=3\n" : "IGNORE_PORTS=c\n");
        one.log.add_inspection(host, seen);
    }
    one.run(3);
    one.reply = blame(one.results);
    blame_rails(one.reply, one.results, one.log, {});
    ASSERT_EQ(one.reply.suspects.size(), 1U);
    EXPECT_EQ(std::tuple(one.reply.suspect_nodeset, one.reply.suspects[0].port),
              std::tuple("n1", "c/1"));
    EXPECT_FALSE(one.reply.acceptance->hosts.at(1).rails.at(2).ok);
}

TEST(BurnIn, ARailThatNoHostHasBlamesNobody) {
    const auto verdict = [](const api::HostRecord& seen) {
        BurnIn all(4, {});
        for (HostId host = 0; host < 4; ++host) all.log.add_inspection(host, seen);
        all.run(3);
        all.reply = blame(all.results);
        blame_rails(all.reply, all.results, all.log, {});
        EXPECT_EQ(all.reply.suspect_nodeset, "");
        Strings words{all.reply.ok ? "passed" : "failed"};
        for (const auto& finding : all.reply.findings) words.emplace_back(name_of(finding.code));
        return join(words, " ");
    };
    EXPECT_EQ(verdict(inspect_with_dead_rail("EXPECT_PORTS=3\n")), "failed port_down");
    EXPECT_EQ(verdict(inspect_with_dead_rail("EXPECT_PORTS=d\nIGNORE_PORTS=c\n")),
              "failed no_device");
    EXPECT_EQ(verdict(inspect_with_dead_rail("")), "passed port_down");
    EXPECT_EQ(verdict(inspect_with_dead_rail("EXPECT_PORTS=3\n", "a")), "passed port_down");
    auto unsure = inspect_with_dead_rail("IGNORE_PORTS=c\n");
    unsure.findings = {error_finding(Code::unknown, "could not check the baseline")};
    EXPECT_EQ(verdict(unsure), "failed unknown");
}

}  // namespace
}  // namespace rdmactl::mesh
