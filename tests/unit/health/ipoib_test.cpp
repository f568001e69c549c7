// IPoIB, its partitions and their broadcast groups.

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "health/profile.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

class Ipoib : public testing::Test {
  protected:
    Ipoib() {
        port().interfaces = {
            {"ib0.8042", 0x8042, host::IpoibMode::datagram, true, true, {"10.0.0.1/24"}}};
        child().has_static_address = true;
        facts.partitions["mlx5_0/1"] = {{0x42, true, true, mad::MulticastGroup{true, 2048, 10}}};
        facts.pkeys["mlx5_0/1"] = {0x8042, 0xffff};
    }

    host::Port& port() { return facts.hardware->devices[0].ports[0]; }
    host::PortInterface& child() { return port().interfaces->front(); }
    PartitionFacts& partition() { return facts.partitions["mlx5_0/1"][0]; }
    bool drains() const { return !assess(facts).draining().empty(); }
    Verdict verdict() const { return assess(facts).verdict(); }
    void save_baseline() { facts.baseline = {.profile = profile_of(facts)}; }

    Facts facts{.hardware = DeviceFacts{{{.name = "mlx5_0",
                                          .node_guid = "0x1",
                                          .ports = {{.device = "mlx5_0",
                                                     .port = 1,
                                                     .state = host::PortState::active,
                                                     .link_layer = host::LinkLayer::infiniband,
                                                     .transport = host::Transport::infiniband,
                                                     .rate_gbps = 100}}}}}};
};

TEST_F(Ipoib, AnInterfaceIsNeededIfItHasAnAddress) {
    EXPECT_EQ(verdict(), Verdict::healthy);
    child().up = child().carrier = false;
    EXPECT_THAT(codes_in(facts), ElementsAre("ipoib_down"));
    EXPECT_TRUE(drains());
    child().addresses.clear();
    EXPECT_EQ(verdict(), Verdict::healthy);
}

TEST_F(Ipoib, ALostPartitionDrainsUnlessNothingShowsThatItIsNeeded) {
    child().carrier = partition().is_member = false;
    EXPECT_THAT(codes_in(facts), ElementsAre("pkey_mismatch"));
    EXPECT_TRUE(drains());
    child().addresses.clear();
    EXPECT_THAT(codes_in(facts), ElementsAre("pkey_mismatch?"));
    EXPECT_EQ(verdict(), Verdict::undecided);
}

TEST_F(Ipoib, WhatTheManagerMayBeToBlameForDrainsNobody) {
    child().carrier = false;
    EXPECT_THAT(codes_in(facts), ElementsAre("ipoib_down"));
    EXPECT_FALSE(drains());
    for (const auto group : {mad::MulticastGroup{}, mad::MulticastGroup{true, 2048, 200}}) {
        partition().group = group;
        EXPECT_THAT(codes_in(facts), ElementsAre("multicast_group"));
        EXPECT_FALSE(drains());
    }
}

TEST_F(Ipoib, ASilentAdministratorLeavesItUndecided) {
    facts.subnets["mlx5_0/1"].master.emplace();
    partition().group.reset();
    EXPECT_THAT(codes_in(facts), ElementsAre("unknown?"));
    EXPECT_EQ(verdict(), Verdict::undecided);
}

TEST_F(Ipoib, TheBaselineRemembersWhatNoInterfaceShowsAnyMore) {
    save_baseline();
    EXPECT_THAT(codes_in(facts), IsEmpty());
    child().addresses.clear();
    EXPECT_EQ(codes_in(facts).at(0), "no_address");
    port().interfaces->clear();
    EXPECT_EQ(codes_in(facts).at(0), "ipoib_down");
    facts.pkeys["mlx5_0/1"] = {0xffff};
    EXPECT_EQ(codes_in(facts).at(0), "pkey_mismatch");
    EXPECT_TRUE(drains());
    save_baseline();
    EXPECT_THAT(codes_in(facts), IsEmpty());
}

TEST_F(Ipoib, TheBaselineDrainsForNothingThatTheHostDoesNotNeed) {
    port().interfaces->insert(port().interfaces->begin(),
                              {"ib0", 0x8042, host::IpoibMode::datagram});
    save_baseline();
    EXPECT_THAT(codes_in(facts), IsEmpty());

    port().interfaces->back().has_static_address = false;
    save_baseline();
    port().interfaces->back().addresses.clear();
    EXPECT_FALSE(drains());
    facts.pkeys["mlx5_0/1"] = {0x8042};
    EXPECT_EQ(codes_in(facts).at(0), "pkey_mismatch");
    EXPECT_FALSE(drains());
}

TEST_F(Ipoib, ALimitedMemberHasNotLostItsPartition) {
    save_baseline();
    facts.pkeys["mlx5_0/1"] = {0x0042, 0xffff};
    EXPECT_THAT(codes_in(facts), ElementsAre("drift?"));
}

}  // namespace
}  // namespace rdmactl::health
