#include <gmock/gmock.h>

#include "health/rules.hpp"
#include "health/verdict.hpp"
#include "stack/setup/plan.hpp"

namespace rdmactl::stack {
namespace {

using health::Obstacle;
using health::Occasion;
using testing::ElementsAre;
using testing::IsEmpty;

// Two RoCE ports, eth0 and eth1, with no address yet.
struct TwoRails : testing::Test {
    TwoRails() {
        for (const uint32_t number : {0, 1}) {
            const auto name = strf("eth{}", number);
            add_interface(name);
            state.devices.push_back(
                {.name = strf("mlx5_{}", number),
                 .ports = {{.device = strf("mlx5_{}", number),
                            .port = 1,
                            .netdev = name,
                            .interfaces = host::PortInterfaces{{.name = name}}}}});
        }
        ledger.keys.mtu = 9000;
    }

    health::InterfaceState& add_interface(const std::string& name) {
        return state.interfaces[name] = {
                   .link = {.interface = {.name = name, .mtu = 1500},
                            .index = static_cast<uint32_t>(state.interfaces.size() + 1)},
                   .physical = {name},
                   .carried = {name},
                   .dcb = {.pfc_mask = 0}};
    }

    void give_address(size_t rail) {
        state.devices[rail].ports[0].interfaces->at(0).addresses = {"10.0.0.1/24"};
    }

    void route_default_by(const Strings& netdevs) {
        state.routing.main.clear();
        for (const auto& netdev : netdevs)
            state.routing.main.push_back(
                {.destination = *host::Subnet::parse("0.0.0.0/0"),
                 .netdev = netdev,
                 .metric = static_cast<uint32_t>(state.routing.main.size())});
        state.default_interfaces = host::default_interfaces(state.routing, {});
    }

    // Plays the kernel for the MTUs, and gives each change as "SUBJECT TITLE VALUE".
    Strings set_up(Occasion occasion) {
        differences = health::find_differences(state, ledger.keys, ledger, occasion);
        update_ledger(ledger, differences, state, occasion);
        Strings written;
        for (const auto& change : differences.changes) {
            if (is_a_fight(ledger, change, state, now_s))
                note_obstacle(ledger, change, state, Obstacle::put_back, "a rival");
            if (change.obstacle != Obstacle::none || is_a_fight(ledger, change, state, now_s))
                continue;
            note_try(ledger, change, state, now_s);
            if (change.setting.kind == health::SettingKind::mtu)
                mtu_of(change.setting.netdev) = *parse_int<int>(change.to);
            note_success(ledger, change);
            written.push_back(strf("{} {} {}", change.setting.subject(), change.setting.title(),
                                   change.setting.describe(change.to)));
        }
        return written;
    }

    int& mtu_of(const std::string& netdev) {
        return state.interfaces.at(netdev).link.interface.mtu;
    }

    health::NetworkState state;
    health::Ledger ledger;
    health::Differences differences;
    double now_s = 100;
};

TEST_F(TwoRails, AtBootAPortWaitsUntilItCannotBeTheUplink) {
    EXPECT_THAT(set_up(Occasion::boot), IsEmpty());
    EXPECT_EQ(plan_ports_left_alone(differences, ledger.keys).size(), 2U);
    route_default_by({"eth0"});
    EXPECT_THAT(set_up(Occasion::upkeep), ElementsAre("eth1 MTU 9000"));
}

TEST_F(TwoRails, APortThatGetsTheDefaultRouteLateGetsItsMtuBack) {
    give_address(0);
    EXPECT_THAT(set_up(Occasion::boot), ElementsAre("eth0 MTU 9000"));
    route_default_by({"eth0"});
    EXPECT_THAT(set_up(Occasion::upkeep), ElementsAre("eth1 MTU 9000", "eth0 MTU 1500"));
}

TEST_F(TwoRails, ARailWhoseLeaseCameFirstIsSetUpOnceItsRouteIsOutranked) {
    route_default_by({"eth1"});
    ledger.keys.mtu.reset();
    set_up(Occasion::boot);
    ledger.keys.mtu = 9000;
    route_default_by({"eth0", "eth1"});
    EXPECT_THAT(set_up(Occasion::upkeep), ElementsAre("eth1 MTU 9000"));
}

TEST_F(TwoRails, AFlapOfTheUplinkChangesNothing) {
    route_default_by({"eth0", "eth1"});
    EXPECT_THAT(set_up(Occasion::command), ElementsAre("eth1 MTU 9000"));
    for (const auto& routes : {Strings{"eth1"}, Strings{}, Strings{"eth0", "eth1"}}) {
        route_default_by(routes);
        EXPECT_THAT(set_up(Occasion::upkeep), IsEmpty());
        EXPECT_THAT(set_up(Occasion::command), IsEmpty());
    }
}

TEST_F(TwoRails, AVlanWithTheDefaultRouteShieldsItsPortAndStaysWhenThatIsNamed) {
    add_interface("eth0.7");
    state.interfaces["eth0"].carried.emplace_back("eth0.7");
    state.devices[0].ports[0].interfaces->push_back({.name = "eth0.7"});
    route_default_by({"eth0.7"});
    EXPECT_THAT(set_up(Occasion::command), ElementsAre("eth1 MTU 9000"));
    ledger.keys.ports = {"mlx5_*"};
    EXPECT_THAT(set_up(Occasion::command), ElementsAre("eth0 MTU 9000"));
}

TEST_F(TwoRails, OnlyOurOwnValueIsTakenBackAndToTheFirstOne) {
    set_up(Occasion::command);
    ledger.keys.mtu = 4200;
    set_up(Occasion::command);
    mtu_of("eth1") = 2000;
    ledger.keys.mtu.reset();
    EXPECT_THAT(set_up(Occasion::command), ElementsAre("eth0 MTU 1500"));
    EXPECT_THAT(ledger.entries, IsEmpty());
}

TEST_F(TwoRails, AChangeThatWasKilledBeforeItsWriteKeepsTheFirstValue) {
    set_up(Occasion::command);
    ledger.keys.mtu = 4200;
    for (const auto& change :
         health::find_differences(state, ledger.keys, ledger, Occasion::command).changes)
        note_try(ledger, change, state, now_s);
    ledger.keys.mtu.reset();
    EXPECT_THAT(set_up(Occasion::command), ElementsAre("eth0 MTU 1500", "eth1 MTU 1500"));
}

TEST_F(TwoRails, ADeviceThatIsAwayKeepsItsInterfacesSettings) {
    set_up(Occasion::command);
    state.devices.pop_back();
    EXPECT_THAT(set_up(Occasion::upkeep), IsEmpty());
    EXPECT_EQ(ledger.entries.size(), 2U);
}

TEST_F(TwoRails, ARivalWinsAfterThreeTriesAndDrainsNothing) {
    size_t writes = 0;
    for (int round = 0; round < 20; ++round) {
        now_s += 1800;
        mtu_of("eth0") = 1500;
        writes += std::ranges::count(set_up(round == 0 ? Occasion::command : Occasion::upkeep),
                                     "eth0 MTU 9000");
    }
    EXPECT_EQ(writes, 3U);
    const auto assessment = health::assess(
        {.setup = health::describe_differences(differences, state, ledger.keys, ledger)});
    EXPECT_THAT(assessment.findings.at(0).message, testing::EndsWith("most likely a rival"));
    EXPECT_EQ(assessment.verdict(), Verdict::unhealthy);
    EXPECT_THAT(assessment.draining(), IsEmpty());
    ++state.interfaces["eth0"].link.index;
    EXPECT_THAT(set_up(Occasion::upkeep), ElementsAre("eth0 MTU 9000"));
}

TEST_F(TwoRails, ALossOnceAWeekIsNoFight) {
    for (int round = 0; round < 10; ++round) {
        now_s += 7 * 86400;
        mtu_of("eth0") = 1500;
        EXPECT_THAT(set_up(Occasion::command), testing::Contains("eth0 MTU 9000"));
    }
}

TEST_F(TwoRails, PfcGoesToABondsMembersAndNotToAVirtualFunction) {
    ledger.keys = {.traffic_class = 106, .pfc_mask = 1 << 3};
    state.devices[1].virtual_function = true;
    state.interfaces["eth0"].physical = {"a", "b"};
    add_interface("a");
    add_interface("b").dcb = {.pfc_mask = 1 << 3, .priorities = {{26, {5}}}};
    EXPECT_THAT(
        set_up(Occasion::command),
        ElementsAre("a DSCP 26 at priority 3", "a PFC on priority 3", "b DSCP 26 at priority 3"));
}

TEST(SetupKeys, ALineThatCannotBeReadKeepsWhatWasInEffect) {
    const auto keys_of = [](const char* text) {
        config::Config config;
        config.add_file("rdma.conf", text);
        return health::SetupKeys::of(config, {.mtu = 9000, .ports = {"eth0"}});
    };
    EXPECT_EQ(keys_of("ROCE_MTU=9k\nROCE_PFC=None\n").mtu, 9000);
    EXPECT_EQ(keys_of("ROCE_MTU=9k\nROCE_PFC=None\n").pfc_mask, 0);
    EXPECT_THAT(keys_of("ROCE_MTU=4200\nROCE_PORT=eth0\n").ports, ElementsAre("eth0"));
    EXPECT_TRUE(keys_of("ROCE_TCLASS=0\nRAIL_ROUTING=no\n").empty());
}

TEST(UsersOfALink, ConnectionsAndLentFunctionsCountButNoListenerOrOwnProbe) {
    const HostState host{.holders = {{.pid = 7, .user = "alice", .devices = {"mlx5_0"}},
                                     {.pid = 8, .user = "rdmactl", .devices = {"mlx5_1"}}},
                         .endpoints = {{"rpcrdma", "mlx5_1", true}, {"nvme_rdma", "mlx5_0"}},
                         .kernel_users = {{{}, "rpcrdma"}, {{}, "nvme_rdma"}}};
    EXPECT_EQ(users_of_link(host, {.names = {"mlx5_0"}}).size(), 2U);
    EXPECT_THAT(users_of_link(host, {.names = {"mlx5_1"}}), IsEmpty());
    EXPECT_EQ(users_of_link(host, {.names = {"mlx5_1"}, .lent_functions = {"0000:01:00.2"}}).size(),
              1U);
}

}  // namespace
}  // namespace rdmactl::stack
