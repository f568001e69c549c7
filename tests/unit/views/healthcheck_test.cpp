// What may take a node out of service, and what never does.

#include "views/doctor/healthcheck.hpp"

#include <gmock/gmock.h>

#include "fake_facts.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

Facts host_with(const std::string& state, double uptime_s = 3600) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .state = state}.add(tree);
    auto facts = facts_of(tree);
    facts.now = {.uptime_s = uptime_s};
    return facts;
}

api::HealthcheckReply seen_twice(const Facts& facts, bool is_booting = false) {
    return decide(health::assess(facts).draining(), {facts, is_booting});
}

TEST(Healthcheck, FailsOnlyForAFaultThatItSeesTwice) {
    const auto dead = host_with("1: DOWN");
    const auto first = decide({}, {dead});
    EXPECT_TRUE(first.ok && !first.decided);
    const auto second = seen_twice(dead);
    EXPECT_FALSE(second.ok);
    EXPECT_EQ(second.findings.at(0).code, Code::port_down);

    const auto healthy = host_with("4: ACTIVE");
    EXPECT_TRUE(decide({}, {healthy}).decided);
    const auto recovered = decide(health::assess(dead).draining(), {healthy});
    EXPECT_TRUE(recovered.ok && !recovered.decided);
}

TEST(Healthcheck, APortMayStillBeComingUpAtBoot) {
    for (const auto* const state : {"1: DOWN", "2: INIT"}) {
        EXPECT_TRUE(seen_twice(host_with(state, 40)).ok) << state;
        EXPECT_TRUE(seen_twice(host_with(state, 900), true).ok) << state;
        EXPECT_FALSE(seen_twice(host_with(state, 900)).ok) << state;
    }
    auto lost_its_link = host_with("1: DOWN", 40);
    lost_its_link.counters["mlx5_0/1"] = {{"link_downed", 1}};
    EXPECT_FALSE(seen_twice(lost_its_link).ok);
}

TEST(Healthcheck, APortThatWorkedGetsTimeAfterABootOrOurRestart) {
    const auto passes = [](double uptime_s, double restarted_s, bool has_worked_since) {
        auto facts = host_with("4: ACTIVE", uptime_s);
        facts.worked_ports = health::with_working_ports(facts);
        facts.service = {.started_s = restarted_s};
        facts.recording = {.ports = {{"mlx5_0/1", {.has_worked = has_worked_since}}}};
        facts.hardware->devices[0].ports[0].state = host::PortState::down;
        facts.counters["mlx5_0/1"] = {{"link_downed", 1}};
        return seen_twice(facts).ok;
    };
    EXPECT_TRUE(passes(40, 0, false));
    EXPECT_TRUE(passes(900, 850, false));
    EXPECT_FALSE(passes(900, 850, true));
    EXPECT_FALSE(passes(900, 600, false));
}

TEST(Healthcheck, ADriverMayStillBeTakingItsFunctionsAtBoot) {
    const auto passes = [](host::DriverState state, double uptime_s) {
        auto facts = host_with("4: ACTIVE", uptime_s);
        facts.deviceless = {{"0000:99:00.0", "mlx5_core", state}};
        return seen_twice(facts).ok;
    };
    EXPECT_TRUE(passes(host::DriverState::unbound, 40));
    EXPECT_FALSE(passes(host::DriverState::unbound, 900));
    EXPECT_FALSE(passes(host::DriverState::given_up, 40));
}

TEST(Healthcheck, WhatIsNotThisHostsFaultIsAWarning) {
    const std::function<void(Facts&)> troubles[] = {
        [](Facts& facts) { facts.subnets["mlx5_0/1"] = {}; },
        [](Facts& facts) { facts.counter_rises["mlx5_0/1"] = {{"packet_seq_err", 5000}}; },
        [](Facts& facts) { facts.loopback = {.findings = {error_finding(Code::packet_loss, "")}}; },
        [](Facts& facts) {
            facts.path = {.findings = {{Code::port_down, Severity::error, Where::peer}}};
        },
        [](Facts& facts) { facts.unread = {{.vital = true}}; },
    };
    for (const auto& trouble : troubles) {
        auto facts = host_with("4: ACTIVE");
        trouble(facts);
        const auto reply = seen_twice(facts);
        ASSERT_EQ(reply.findings.size(), 1U);
        EXPECT_TRUE(reply.ok && !reply.findings[0].is_error()) << reply.findings[0].message;
    }
}

TEST(Healthcheck, ACheckThatCouldNotRunResumesNothing) {
    auto facts = host_with("4: ACTIVE");
    facts.unread = {{.source = "the devices"}};
    EXPECT_FALSE(seen_twice(facts).decided);
}

TEST(Healthcheck, AnUnfinishedChangeAloneNeitherDrainsNorResumes) {
    auto facts = host_with("4: ACTIVE");
    facts.modules.emplace();
    facts.service = {.started = true, .held_down = true};
    EXPECT_EQ(seen_twice(facts).verdict, Verdict::undecided);
}

TEST(Healthcheck, AHostIsIsolatedOnlyIfItsPeersReachOthers) {
    auto facts = host_with("4: ACTIVE");
    facts.history = {.checked = *facts.now, .started = true};
    const Finding silence{Code::peer_unreachable, Severity::error, Where::path};
    for (const auto* const host : {"a", "b", "c"})
        facts.history->peers[host] = {
            .latest = {.host = host, .checked_at = 1, .findings = {silence}},
            .failing_s = 3000,
            .reached_others_s = 2900};
    EXPECT_TRUE(seen_twice(facts).ok) << "the whole fabric may be down";
    facts.history->peers["a"].reached_others_s = 3100;
    EXPECT_TRUE(seen_twice(facts).ok) << "one witness is not enough";
    facts.history->peers["b"].reached_others_s = 3100;
    EXPECT_FALSE(seen_twice(facts).ok);
    auto one_lossy_rail = facts;
    one_lossy_rail.history->peers["c"].paths = {{"mlx5_0", 1, true}, {"mlx5_1", 1, false}};
    EXPECT_TRUE(seen_twice(one_lossy_rail).ok);
    facts.history->peers["c"].latest.ok = true;
    EXPECT_TRUE(seen_twice(facts).ok);
}

TEST(Healthcheck, APeerWhoseProbeHangsKeepsNoNodeDrained) {
    auto facts = host_with("4: ACTIVE");
    facts.history = {.checked = *facts.now, .started = true};
    facts.history->peers["a"].latest = {
        .host = "a", .checked_at = 1, .findings = {error_finding(Code::unknown, "it hung")}};
    EXPECT_EQ(seen_twice(facts).findings.size(), 1U);
    EXPECT_EQ(seen_twice(facts).verdict, Verdict::healthy);
}

TEST(Loopback, RailsThatHadNoTimeAreNoProofOfHealth) {
    CheckPass look;
    look.facts.loopback = api::ProbeReply{.ok = true};
    EXPECT_TRUE(decide({}, look).decided);
    look.facts.loopback->findings = {warning_finding(Code::timeout, "only 2 of 80 rails")};
    EXPECT_TRUE(decide({}, look).ok);
    EXPECT_FALSE(decide({}, look).decided);
}

}  // namespace
}  // namespace rdmactl::doctor
