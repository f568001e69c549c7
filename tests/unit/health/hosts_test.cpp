// Hosts with hardware that the lab lacks.

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "host/roles.hpp"

namespace rdmactl::health {
namespace {

using host::PortRole;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

void add_rails(const TempTree& tree, int count, const std::vector<int>& down) {
    for (int i = 0; i < count; ++i)
        FakeAdapter{.name = strf("mlx5_{}", i),
                    .slot = i + 1,
                    .state = contains(down, i) ? "1: DOWN" : "4: ACTIVE",
                    .board_id = "MT_0000000838"}
            .add(tree);
}

void add_raw_port(const TempTree& tree, const FakeAdapter& adapter, int number) {
    const auto port = strf("{}/ports/{}", adapter.sysfs(), number);
    tree.write(port + "/state", "4: ACTIVE\n");
    tree.write(port + "/link_layer", "Ethernet\n");
    ASSERT_TRUE(tree.root().make_directories(port + "/gids"));
}

std::vector<PortRole> roles(const Facts& facts) {
    std::vector<PortRole> found;
    for (const auto& port : host::ports_of(facts.hardware->devices)) found.push_back(port.role);
    return found;
}

TEST(Storage, ADamagedFstabLeavesTheHostUndecided) {
    const TempTree tree;
    const auto verdict = [&tree] {
        Facts facts;
        gather_here(facts, {storage_source()}, {.root = tree.root()});
        return assess(facts).verdict();
    };
    EXPECT_EQ(verdict(), Verdict::healthy);
    tree.write("/etc/fstab", std::string(64, '\0'));
    EXPECT_EQ(verdict(), Verdict::undecided);
}

TEST(Rails, OneDeadOfEightIsAWarningUntilItIsExpectedOrIgnored) {
    const TempTree tree;
    add_rails(tree, 8, {5});
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down?"));
    const auto finding = evaluate(facts_of(tree)).at(0);
    EXPECT_EQ(finding.port, "mlx5_5/1");
    EXPECT_THAT(finding.remedy.text, HasSubstr("IGNORE_PORTS"));
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS=8")), ElementsAre("port_down"));
    EXPECT_THAT(codes_in(facts_of(tree, "IGNORE_PORTS=mlx5_5")), IsEmpty());
}

TEST(Rails, EverySecondPortMayBeUncabledUnlessItHasHadALink) {
    const TempTree tree;
    add_rails(tree, 4, {1, 3});
    EXPECT_THAT(codes_in(facts_of(tree)), IsEmpty());
    tree.write("/sys/class/infiniband/mlx5_3/ports/1/counters/link_downed", "1\n");
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down?"));
}

TEST(IgnoredPorts, GoByDevicePortGuidInterfaceOrWildcard) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    FakeAdapter{"mlx5_an0", 2, "mlx5_core", "Ethernet", "4: ACTIVE", "40 Gb/sec"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_RATE=200")), ElementsAre("link_degraded"));
    for (const auto* name : {"mlx5_an0", "mlx5_an0/1", "0x0002c90300000002", "eth2", "mlx5_an*"})
        EXPECT_THAT(codes_in(facts_of(tree, strf("EXPECT_RATE=200\nIGNORE_PORTS='{}'", name))),
                    IsEmpty())
            << name;
    EXPECT_THAT(codes_in(facts_of(tree, "IGNORE_PORTS='*'")), ElementsAre("no_device?"));
    EXPECT_THAT(codes_in(facts_of(tree, "IGNORE_PORTS=eth2\nEXPECT_PORTS=2")),
                ElementsAre("no_device"));
}

TEST(ExpectedRate, TakesNamesAndExceptions) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .rate = "400 Gb/sec (4X NDR)"}.add(tree);
    FakeAdapter{"mlx5_8", 2}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_RATE=ndr")), ElementsAre("link_degraded"));
    for (const auto* value : {"400 mlx5_8=200", "400 Gb/s, mlx5_8/1=HDR", "mlx5_0=400G"})
        EXPECT_THAT(codes_in(facts_of(tree, strf("EXPECT_RATE='{}'", value))), IsEmpty()) << value;
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_RATE='100 mlx5_8=400'")),
                ElementsAre("link_degraded"));
    for (const auto* value : {"100 200", "=200", "mlx5_8=", "fast", ","})
        EXPECT_THAT(codes_in(facts_of(tree, strf("EXPECT_RATE='{}'", value))),
                    ElementsAre("bad_config?", "unknown?"))
            << value;
}

TEST(NvlinkBridges, AreFoundByRootAndRememberedForOthers) {
    const TempTree tree{{"/run/rdmactl/state", ""}};
    FakeAdapter{"mlx5_0", 1}.add(tree);
    for (int i = 0; i < 4; ++i)
        FakeAdapter{.name = strf("mlx5_{}", i + 1), .slot = 5, .state = "2: INIT", .function = i}
            .add(tree);
    tree.write("/sys/devices/0000:01:00.0/vpd", "\x82 ConnectX-7");
    tree.write("/sys/devices/0000:05:00.1/vpd", "\x82 VA MLX:SMDL=SW_MNG:MODL=C7010Z");
    const auto expected = ElementsAre(PortRole::fabric, PortRole::nvlink, PortRole::nvlink,
                                      PortRole::nvlink, PortRole::nvlink);
    EXPECT_THAT(roles(facts_of(tree)), expected);

    ASSERT_TRUE(tree.root().remove("/sys/devices/0000:05:00.1/vpd"));
    const auto facts = facts_of(tree);
    EXPECT_THAT(roles(facts), expected);
    EXPECT_THAT(codes_in(facts), IsEmpty());
    EXPECT_EQ(facts.counters.size(), 1U);
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS=2")), ElementsAre("no_device"));
}

TEST(Efa, NeedsNeitherAddressNorSubnetManager) {
    const TempTree tree;
    FakeAdapter{"rdmap16s27", 1, "efa", "Unknown"}.add(tree);
    const auto facts = facts_of(tree);
    EXPECT_FALSE(facts.ports().at(0).has_rc());
    EXPECT_THAT(codes_in(facts), IsEmpty());
    EXPECT_THAT(port_sources(facts), IsEmpty());
}

TEST(MultiPlaneAdapter, IsOnePortThatIsManagedThroughItsSmiDevice) {
    const TempTree tree{{"/sys/class/infiniband_verbs/uverbs0/ibdev", "mlx5_0\n"}};
    const FakeAdapter main{"mlx5_0", 1};
    main.add(tree);
    tree.write(main.port() + "/cap_mask", "0xa751ec48\n");
    EXPECT_EQ(facts_of(tree).ports().at(0).smi_device, "");
    FakeAdapter{.name = "smi0", .slot = 1, .function = 1}.add(tree);
    const auto facts = facts_of(tree);
    EXPECT_THAT(roles(facts), ElementsAre(PortRole::fabric, PortRole::smi));
    EXPECT_EQ(facts.ports().at(0).smi_device, "smi0");
    EXPECT_EQ(facts.ports().at(0).smi_port, 1);
}

TEST(RawPorts, OneMeansRoceIsOffAndManyMeanSwitchdev) {
    const TempTree tree;
    const FakeAdapter adapter{"mlx5_1", 2};
    adapter.plug(tree);
    tree.link(adapter.sysfs() + "/device", "/sys/devices/" + adapter.address());
    add_raw_port(tree, adapter, 1);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("rdma_disabled"));
    EXPECT_THAT(evaluate(facts_of(tree)).at(0).remedy.text,
                AllOf(HasSubstr("enable_roce"), HasSubstr("pci/0000:02:00.0")));
    FakeAdapter{"mlx5_0", 1}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), IsEmpty());

    for (int number = 2; number <= 300; ++number) add_raw_port(tree, adapter, number);
    const auto facts = facts_of(tree);
    EXPECT_EQ(facts.ports().size(), 1U);
    EXPECT_EQ(roles(facts).back(), PortRole::switchdev);
}

TEST(ZeroGuid, IsAWarningAndNamesNoPort) {
    const TempTree tree{{"/sys/class/infiniband/mlx5_0/node_guid", "0000:0000:0000:0000\n"}};
    FakeAdapter{"mlx5_0", 1}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("guid_missing?"));
    EXPECT_FALSE(host::Port{.guid = std::string(host::zero_guid)}.is_named(host::zero_guid));
}

TEST(HardwareIwarp, NeedsThePortMapper) {
    const TempTree tree{{"/sys/class/infiniband/cxgb4_0/node_type", "4: RNIC\n"}};
    FakeAdapter{"cxgb4_0", 1, "cxgb4", "Ethernet"}.add(tree);
    auto facts = facts_of(tree);
    facts.hardware->interfaces["eth1"].addresses = {"10.0.0.1/24"};
    EXPECT_EQ(port_sources(facts).at(0).name, "iwpmd");
    facts.port_mapper_runs = true;
    EXPECT_THAT(codes_in(facts), IsEmpty());
    facts.port_mapper_runs = false;
    EXPECT_THAT(codes_in(facts), ElementsAre("port_mapper_absent?"));
}

TEST(FullCounters, BufferOverrunsAreFullOnHealthyHosts) {
    const TempTree tree;
    const FakeAdapter adapter{"mlx5_0"};
    adapter.add(tree);
    tree.write(adapter.port() + "/counters/excessive_buffer_overrun_errors", "15\n");
    EXPECT_THAT(codes_in(facts_of(tree)), IsEmpty());
}

TEST(FullCounters, AreAWarningUnlessTheyCountCongestion) {
    const TempTree tree;
    const FakeAdapter adapter{"mlx5_0", 1};
    adapter.add(tree);
    tree.write(adapter.port() + "/counters/port_xmit_discards", "65535\n");
    tree.write(adapter.port() + "/counters/link_downed", "254\n");
    EXPECT_THAT(codes_in(facts_of(tree)), IsEmpty());
    tree.write(adapter.port() + "/counters/link_downed", "255\n");
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("link_degraded?"));
}

TEST(SlowLinks, HalfTheLanesOrAnOlderCableMayBeByDesign) {
    const auto verdict_at = [](mad::LinkMode active, const std::string& settings = "") {
        const TempTree tree;
        FakeAdapter{.name = "mlx5_0", .slot = 1, .rate = strf("{} Gb/sec", active.gbps())}.add(
            tree);
        auto facts = facts_of(tree, settings);
        facts.subnets["mlx5_0/1"] = {.master = mad::Manager{},
                                     .link = mad::Link{active, {4, mad::Speed::hdr}}};
        return codes_in(facts);
    };
    EXPECT_THAT(verdict_at({4, mad::Speed::hdr}), IsEmpty());
    EXPECT_THAT(verdict_at({2, mad::Speed::hdr}), ElementsAre("link_degraded?"));
    EXPECT_THAT(verdict_at({2, mad::Speed::hdr}, "EXPECT_RATE=HDR100"), IsEmpty());
    EXPECT_THAT(verdict_at({1, mad::Speed::hdr}), ElementsAre("link_degraded"));
    EXPECT_THAT(verdict_at({4, mad::Speed::fdr}), ElementsAre("link_degraded?"));
    EXPECT_THAT(verdict_at({4, mad::Speed::sdr}), ElementsAre("link_degraded"));
}

TEST(PortInInit, IsToldToStartAManagerOnlyIfTheNeighbourKnowsOfNone) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .state = "2: INIT"}.add(tree);
    auto facts = facts_of(tree);
    auto& subnet = facts.subnets["mlx5_0/1"];
    EXPECT_EQ(evaluate(facts).at(0).remedy.text, "rdmactl sm status");
    subnet.link = mad::Link{};
    EXPECT_EQ(evaluate(facts).at(0).remedy.text, "rdmactl sm start --port mlx5_0/1");
    subnet.awaited = mad::Manager{};
    EXPECT_THAT(codes_in(facts), ElementsAre("port_initializing"));
}

}  // namespace
}  // namespace rdmactl::health
