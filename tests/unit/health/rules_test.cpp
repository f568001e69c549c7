#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "health/observe.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Ports, ASpareOneMattersOnlyWhenExpected) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "1: DOWN"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down"));
    FakeAdapter{"mlx5_0", 1}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre());
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS=2")), ElementsAre("port_down"));
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS='mlx5_1/1 mlx5_7'")),
                ElementsAre("no_device", "port_down"));
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS=mlx5_0")), ElementsAre());
}

TEST(Ports, RateAndSubnetManager) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .rate = "50 Gb/sec (1X HDR)"}.add(tree);
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "2: INIT"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_RATE='200 Gb/s'")),
                ElementsAre("link_degraded", "no_subnet_manager?"));
}

TEST(Ports, AnActiveOneWithoutACarrierIsDown) {
    const TempTree tree{{"/sys/class/net/eth1/carrier", "0\n"}};
    FakeAdapter{"bnxt_re0", 1, "bnxt_en", "Ethernet"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down"));
}

TEST(Ports, AnActiveOneNeedsAMasterUnlessNobodyCouldAsk) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    auto facts = facts_of(tree);
    auto& subnet = facts.subnets["mlx5_0/1"];
    EXPECT_THAT(codes_in(facts), ElementsAre("no_subnet_manager"));
    subnet = {.master = mad::Manager{}};
    EXPECT_THAT(codes_in(facts), ElementsAre());
    facts.subnets.clear();
    EXPECT_THAT(codes_in(facts), ElementsAre());
}

TEST(Links, OnlyManyErrorsOfTheLinkItselfFailAHost) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    auto facts = facts_of(tree);
    auto& rises = facts.counter_rises["mlx5_0/1"];
    rises = {{"port_xmit_data", 20}, {"port_xmit_discards", 20}};
    EXPECT_THAT(codes_in(facts), ElementsAre());
    rises = {{"symbol_error", 8}, {"packet_seq_err", 5000}};
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded?"));
    EXPECT_THAT(evaluate(facts).at(0).message, HasSubstr("symbol_error +8"));
    rises = {{"symbol_error", 10}};
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded"));
}

TEST(Probes, ACauseThatACheckHasNamedIsListedOnce) {
    const auto low = error_finding(Code::memlock_low, "");
    Facts facts{.memlock = MemlockFacts{}, .loopback = api::ProbeReply{.findings = {low}}};
    facts.memlock->evidence = {{{Code::pam_limits_missing}, 65536, LimitReach::everyone}};
    EXPECT_THAT(codes_in(facts), ElementsAre("pam_limits_missing"));
    facts.loopback->findings[0].where = Where::peer;
    EXPECT_THAT(codes_in(facts), ElementsAre("pam_limits_missing", "memlock_low"));
}

TEST(Probes, AVagueLoopbackGivesWayToThePathAndStaysInTheFacts) {
    Facts facts{.loopback =
                    api::ProbeReply{.findings = {error_finding(Code::rdma_traffic_blocked, "")}}};
    EXPECT_THAT(codes_in(facts), ElementsAre("rdma_traffic_blocked"));
    facts.path = {.findings = {{Code::route_mismatch}, {Code::cm_unreachable}}};
    EXPECT_THAT(codes_in(facts), ElementsAre("route_mismatch", "cm_unreachable"));
    EXPECT_EQ(assess(facts).of(Check::rdma_cm).size(), 1U);
}

TEST(Ports, OneThatIsDownIsNeededIfItsInterfaceHasAnAddress) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    FakeAdapter{.name = "mlx5_1", .slot = 2, .link_layer = "Ethernet", .state = "1: DOWN"}.add(
        tree);
    auto facts = facts_of(tree);
    auto& addresses = facts.hardware->interfaces["eth2"].addresses = {"fe80::1/64"};
    EXPECT_EQ(assess(facts).verdict(), Verdict::healthy);
    addresses.emplace_back("10.0.0.1/24");
    EXPECT_EQ(assess(facts).draining().at(0).code, Code::port_down);
}

TEST(Memlock, ALimitThatIsNotKnownFailsNoHost) {
    Facts facts{.memlock = MemlockFacts{}};
    facts.memlock->evidence = {{{Code::memlock_low}, unlimited, LimitReach::named}};
    EXPECT_THAT(codes_in(facts), ElementsAre("memlock_low?"));
}

TEST(Modules, ADeniedAdapterDriverIsTheCauseOfNoDevice) {
    const TempTree tree{{"/etc/modprobe.d/site.conf", "# no RoCE\nblacklist bnxt-re\n"}};
    FakeAdapter{"", 1, "bnxt_en"}.plug(tree);
    load_fake_modules(tree, {"ib_core 1 ib_uverbs,", "ib_uverbs 0 -"});
    const auto observed = [&tree] {
        return assess(observe({.root = tree.root(), .deadline = Deadline(60s)})).of(Check::modules);
    };
    const auto findings = observed();
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_THAT(evaluate(observe({.root = tree.root(), .deadline = Deadline(60s)})),
                ElementsAre(findings[0]));
    EXPECT_THAT(findings[0].message, HasSubstr("/etc/modprobe.d/site.conf:2"));

    FakeAdapter{"mlx5_0", 2}.add(tree);
    tree.write("/sys/module/mlx5_ib/initstate", "live\n");
    EXPECT_TRUE(observed().empty());
}

}  // namespace
}  // namespace rdmactl::health
