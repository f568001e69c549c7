// Where real adapters differ from the lab's, on made-up hosts.

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "health/profile.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// A PCI function that `driver` has taken, with these entries in its directory.
void add_function(const TempTree& tree, const std::string& address, const std::string& driver,
                  const Strings& entries, const std::string& model = "one") {
    tree.write(strf("/sys/bus/pci/drivers/{}/{}", driver, address), "");
    tree.write(strf("/sys/bus/pci/devices/{}/modalias", address), model);
    for (const auto& entry : entries)
        tree.write(strf("/sys/bus/pci/devices/{}/{}/uevent", address, entry), "");
}

Strings deviceless(const TempTree& tree) {
    Strings found;
    for (const auto& one : host::find_deviceless(tree.root(), host::find_adapters(tree.root())))
        found.push_back(strf("{} {}", one.address, name_of(one.state)));
    return found;
}

TEST(Deviceless, AFunctionThatHasNoDeviceByDesignIsLeftOut) {
    const TempTree tree;
    add_function(tree, "0000:01:00.0", "mlx5_core", {"infiniband", "net", "mlx5_core.eth.0"});
    add_function(tree, "0000:01:00.1", "mlx5_core", {"net", "mlx5_core.eth.1"});  // in a bond
    add_function(tree, "0000:01:00.2", "mlx5_core", {});
    tree.link("/sys/bus/pci/devices/0000:01:00.2/physfn", "../0000:01:00.0");
    add_function(tree, "0000:02:00.0", "mlx5_core", {"mlx5_core.vnet.2"});
    add_function(tree, "0000:03:00.0", "mlx5_core", {});
    EXPECT_THAT(deviceless(tree), IsEmpty());
    load_fake_modules(tree, {"mlx5_ib 0 -"});
    EXPECT_THAT(deviceless(tree), ElementsAre("0000:03:00.0 unknown"));
    tree.write("/sys/module/mlx5_ib/initstate", "coming\n");
    EXPECT_THAT(deviceless(tree), IsEmpty());
}

TEST(Deviceless, AnEthernetAdapterCountsOnlyIfItsLikeHasADevice) {
    const TempTree tree;
    load_fake_modules(tree, {"bnxt_re 0 -"});
    add_function(tree, "0000:01:00.0", "bnxt_en", {"net", "bnxt_en.rdma.0"}, "on board");
    add_function(tree, "0000:02:00.0", "bnxt_en", {"net", "bnxt_en.rdma.1"});
    EXPECT_THAT(deviceless(tree), IsEmpty());
    add_function(tree, "0000:03:00.0", "bnxt_en", {"net", "infiniband"});
    EXPECT_THAT(deviceless(tree), ElementsAre("0000:02:00.0 rdma_unbound"));
}

TEST(Deviceless, AFailedProbeIsQuotedFromTheLog) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    auto facts = facts_of(tree);
    facts.deviceless = {{"0000:02:00.0", "mlx5_core", host::DriverState::unbound}};
    facts.adapter_events = {*host::adapter_event_in(
        {"mlx5_core 0000:02:00.0: probe with driver mlx5_core failed with error -110"})};
    EXPECT_THAT(assess(facts).draining().at(0).message, HasSubstr("failed with error -110"));
    facts.deviceless.clear();
    EXPECT_THAT(codes_in(facts), IsEmpty());
}

TEST(Catalogue, KnowsTheLatestEfaUnlessItIsSetAside) {
    const TempTree tree{{"/sys/bus/pci/devices/0000:01:00.0/vendor", "0x1d0f\n"},
                        {"/sys/bus/pci/devices/0000:01:00.0/device", "0xefa4\n"}};
    EXPECT_EQ(host::find_adapters(tree.root()).at(0).module, "efa");
    tree.write("/sys/bus/pci/devices/0000:01:00.0/driver_override", "pci-stub\n");
    EXPECT_THAT(host::find_adapters(tree.root()), IsEmpty());
    tree.link("/sys/bus/pci/devices/0000:01:00.0/driver", "../../drivers/igb_uio");
    EXPECT_THAT(host::find_adapters(tree.root()), IsEmpty());
}

TEST(Silence, IsUndecidedWhileBriefAndThenDrainsWithNoOtherCause) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "1: DOWN"}.add(tree);
    auto facts = facts_of(tree);
    auto& port = facts.hardware->devices[0].ports[0];
    port.state = host::PortState::unknown;
    port.silence = host::Silence::brief;
    EXPECT_THAT(codes_in(facts), ElementsAre("unknown?"));
    EXPECT_EQ(assess(facts).verdict(), Verdict::undecided);
    port.silence = host::Silence::lasting;
    EXPECT_THAT(codes_in(facts), ElementsAre("firmware_stuck"));
    EXPECT_EQ(assess(facts).draining().size(), 1U);
    port.role = host::PortRole::ignored;
    EXPECT_TRUE(facts.has_silent_port());
    EXPECT_THAT(codes_in(facts), ElementsAre("port_down"));
}

TEST(LinkLayers, AManagementNicHidesNoDeadInfiniBandPort) {
    const TempTree tree;
    FakeAdapter{"irdma0", 1, "ice", "Ethernet"}.add(tree);
    const FakeAdapter dead{.name = "mlx5_0", .slot = 2, .state = "1: DOWN"};
    dead.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down"));
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_PORTS=irdma0")), IsEmpty());
    // With no sign of a cable, the port may never have been meant for use.
    tree.write(dead.port() + "/phys_state", "3: Disabled\n");
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("port_down?"));
    EXPECT_THAT(evaluate(facts_of(tree)).at(0).message, HasSubstr("has no cable"));
}

TEST(Bonds, AMemberThatLacpHasLeftOutCarriesNothing) {
    const TempTree tree{{"/sys/class/net/eth1/bonding/slaves", "p0 p1\n"},
                        {"/sys/class/net/eth1/bonding/mode", "active-backup 1\n"},
                        {"/sys/class/net/p0/bonding_slave/state", "active\n"},
                        {"/sys/class/net/p1/bonding_slave/state", "backup\n"},
                        {"/sys/class/net/p1/bonding_slave/mii_status", "up\n"}};
    FakeAdapter{"mlx5_bond_0", 1, "mlx5_core", "Ethernet"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree)), IsEmpty());
    tree.write("/sys/class/net/eth1/bonding/mode", "802.3ad 4\n");
    EXPECT_THAT(codes_in(facts_of(tree)), ElementsAre("link_degraded?"));
    EXPECT_THAT(evaluate(facts_of(tree)).at(0).message, HasSubstr("p1, a member of eth1, is up"));
}

TEST(EthernetRate, IsThatOfTheInterfaceWhereSysfsRoundsIt) {
    const TempTree tree{{"/sys/class/net/eth1/speed", "400000\n"}};
    FakeAdapter{"bnxt_re0", 1, "bnxt_en", "Ethernet", "4: ACTIVE", "100 Gb/sec (4X EDR)"}.add(tree);
    EXPECT_THAT(codes_in(facts_of(tree, "EXPECT_RATE=400")), IsEmpty());

    // 0.2.0 saved 100 for this link of 50 Gb/s, and a later release only for one that had it.
    tree.write("/sys/class/net/eth1/speed", "50000\n");
    auto facts = facts_of(tree);
    facts.baseline = {.profile = profile_of(facts)};
    facts.baseline->profile.adapters[0].ports[0].rate_gbps = 100;
    facts.baseline->profile.traits["rdmactl"] = "0.2.0";
    EXPECT_THAT(codes_in(facts), IsEmpty());
    facts.baseline->profile.traits["rdmactl"] = "0.3.0";
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded"));
}

TEST(EthernetRate, IsNotTheSumOfABond) {
    const TempTree tree{{"/sys/class/net/eth1/speed", "200000\n"},
                        {"/sys/class/net/eth1/bonding/mode", "802.3ad 4\n"}};
    FakeAdapter{"bnxt_re0", 1, "bnxt_en", "Ethernet", "4: ACTIVE", "100 Gb/sec (4X EDR)"}.add(tree);
    EXPECT_EQ(facts_of(tree).ports().at(0).rate_gbps, 100);
}

TEST(EthernetState, IsNotReadFromADriverThatWouldLogALine) {
    const TempTree tree{{"/sys/class/net/eth1/carrier", "0\n"}};
    FakeAdapter{"irdma0", 1, "ice", "Ethernet", "4: ACTIVE", "2.5 Gb/sec (1X SDR)"}.add(tree);
    const auto port = facts_of(tree).ports().at(0);
    EXPECT_EQ(std::pair(port.state, port.rate_gbps), std::pair(host::PortState::down, 0.0));
}

TEST(Damage, ABadIcrcIsNotBlamedOnTheCable) {
    const TempTree tree{{"/sys/class/net/eth1/statistics/rx_crc_errors", "7\n"}};
    FakeAdapter{"mlx5_0", 1, "mlx5_core", "Ethernet"}.add(tree);
    auto facts = facts_of(tree);
    EXPECT_EQ(facts.counters.at("mlx5_0/1").at("rx_crc_errors"), 7U);
    facts.counter_rises["mlx5_0/1"] = {{"rx_icrc_encapsulated", 500}};
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded?"));
    EXPECT_THAT(evaluate(facts).at(0).remedy.text, HasSubstr("anywhere on the path"));
    // Nor are bad frames alone, which a cut-through switch passes on.
    facts.counter_rises["mlx5_0/1"] = {{"rx_crc_errors", 500}};
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded"));
    EXPECT_THAT(assess(facts).draining(), IsEmpty());
    facts.counter_rises["mlx5_0/1"][host::uncorrectable_blocks] = 40;
    EXPECT_EQ(assess(facts).draining().size(), 1U);
}

TEST(Damage, UncorrectableBlocksOfALinkThatRetrainedDoNotCount) {
    const host::Counters before{{host::uncorrectable_blocks, 0}, {"link_downed", 0}};
    EXPECT_EQ(host::counter_rises(before, {{host::uncorrectable_blocks, 900}, {"link_downed", 1}}),
              (host::Counters{{"link_downed", 1}}));
    EXPECT_EQ(host::counter_rises({{host::uncorrectable_blocks, 0}, {"link_failure_count", 0}},
                                  {{host::uncorrectable_blocks, 900}, {"link_failure_count", 1}}),
              (host::Counters{{"link_failure_count", 1}}));
}

TEST(Traffic, EachDriverHasItsOwnNameForSentPackets) {
    for (const auto* name : {"port_xmit_packets", "sent_pkts", "tx_pkts", "ip4OutPkts"})
        EXPECT_EQ(host::packets_sent({{name, 50}, {"rx_pkts", 7}}), 50U) << name;
}

TEST(SmpAccess, IsKnownForOmniPathAndFromNvidiasDriver) {
    const TempTree tree;
    FakeAdapter{"hfi1_0", 1, "hfi1"}.add(tree);
    FakeAdapter{"mlx5_0", 2}.add(tree);
    FakeAdapter{"mlx5_1", 3}.add(tree);
    tree.write("/sys/class/infiniband/mlx5_0/ports/1/has_smi", "0\n");
    std::vector<host::SmpAccess> access;
    for (const auto& port : facts_of(tree).ports()) access.push_back(port.smp_access);
    using enum host::SmpAccess;
    EXPECT_THAT(access, ElementsAre(omni_path, refused, allowed));
}

}  // namespace
}  // namespace rdmactl::health
