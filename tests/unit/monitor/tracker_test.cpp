// From readings of the ports to events.

#include "monitor/recorder/tracker.hpp"

#include <gmock/gmock.h>

#include "health/verdict.hpp"

namespace rdmactl::monitor {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

constexpr const char* rail = "mlx5_0/1";

class Tracked : public testing::Test {
  protected:
    Tracked() {
        state.began = at(0);
        facts.hardware->devices = {{.name = "mlx5_0",
                                    .node_guid = "0x1",
                                    .pci = "0000:01:00.0",
                                    .ports = {{.device = "mlx5_0",
                                               .port = 1,
                                               .state = host::PortState::active,
                                               .physical_state = "Polling",
                                               .link_layer = host::LinkLayer::infiniband,
                                               .transport = host::Transport::infiniband,
                                               .rate_gbps = 200}}}};
        facts.worked_ports = health::with_working_ports(facts);
    }

    static Moment at(int seconds) { return {1000 + seconds, 500.0 + seconds}; }
    host::Port& port() { return facts.hardware->devices[0].ports[0]; }
    void look(int seconds) { tracker.see_host(facts, at(seconds)); }

    void bounce(int seconds) {
        tracker.see_link(rail, false, {}, at(seconds));
        tracker.see_link(rail, true, {}, at(seconds + 1));
    }

    void count(int seconds, const host::Counters& counters) {
        tracker.see_counters(rail, counters, {}, at(seconds));
    }

    // Each as "BEGAN-ENDED CODE: MESSAGE".
    Strings events() {
        for (const auto& [event, is_news] : state.timeline.take_updates()) {
            const auto known = std::ranges::find(record, event.id, &StoredEvent::id);
            (known == record.end() ? record.emplace_back() : *known) = event;
        }
        Strings lines;
        for (const auto& one : record)
            lines.push_back(strf("{}-{} {}: {}", one.began - 1000,
                                 one.ended ? std::to_string(*one.ended - 1000) : "",
                                 name_of(one.code), one.message));
        return lines;
    }

    Findings findings() const {
        return health::evaluate(
            {.recording = health::Recording{.ports = {{rail, state.ports.at(rail).history}}}});
    }

    Tracking state;
    bool is_booting = false;
    Tracker tracker{state,
                    {[](auto&, double) { return PortUsers{{7, 1000, "alice"}}; },
                     [this] { return is_booting; }}};
    health::Facts facts{.hardware = health::DeviceFacts{}};
    std::vector<StoredEvent> record;
};

TEST_F(Tracked, ADropHasItsTimesItsReasonAndItsUser) {
    look(0);
    tracker.see_link(rail, false, {}, at(5));
    port().state = host::PortState::down;
    look(6);
    tracker.see_link(rail, true, {}, at(9));
    EXPECT_THAT(events(),
                ElementsAre("5-9 port_down: mlx5_0/1 is down: its physical state is Polling"));
    EXPECT_EQ(record[0].users.at(0).user, "alice");
}

TEST_F(Tracked, CountersRevealADropThatWasMissedAndNeverCountOneTwice) {
    look(0);
    count(0, {{"link_downed", 40}});
    bounce(1);
    count(5, {{"link_downed", 43}});
    count(10, {{"link_downed", 44}});
    EXPECT_THAT(events(), ElementsAre("1-2 port_down: mlx5_0/1 lost its link",
                                      "5-10 port_down: mlx5_0/1 lost its link for a moment"));
    tracker.see_link(rail, true, 7, at(11));
    tracker.see_link(rail, false, {}, at(12));
    tracker.see_link(rail, false, 8, at(12));
    tracker.see_link(rail, true, 10, at(13));
    EXPECT_EQ(state.ports.at(rail).history.drops, 5U);
}

TEST_F(Tracked, ThreeDropsAreAFlapForAQuarterOfAnHour) {
    look(0);
    for (const int seconds : {10, 20}) bounce(seconds);
    EXPECT_THAT(findings(), IsEmpty());
    bounce(30);
    bounce(40);
    EXPECT_EQ(findings().at(0).message, "mlx5_0/1 lost its link 4 times within 15 minutes");
    EXPECT_EQ(tracker.take_drops().at(rail), 4U);
    tracker.advance(at(1000));
    EXPECT_THAT(findings(), IsEmpty());
    EXPECT_THAT(events(), testing::Contains("10-40 link_flapping: mlx5_0/1 kept losing its link"));
}

TEST_F(Tracked, NoFlapComesOfABootOrOfAPortThatNeverWorked) {
    look(0);
    is_booting = true;
    for (const int seconds : {2, 4, 6}) bounce(seconds);
    is_booting = false;
    facts.worked_ports.clear();
    look(8);
    for (const int seconds : {10, 12, 14}) bounce(seconds);
    EXPECT_THAT(findings(), IsEmpty());
    EXPECT_EQ(events().size(), 6U);
}

TEST_F(Tracked, ACarrierThatGoesWithoutItsLinkIsNoFlap) {
    port().link_layer = host::LinkLayer::ethernet;
    look(0);
    const auto bounce_thrice = [this](int seconds, uint64_t physical_drops) {
        for (const int later : {0, 2, 4}) bounce(seconds + later);
        count(seconds + 6, {{"netdev_link_down_events_phy", physical_drops}});
    };
    count(0, {{"netdev_link_down_events_phy", 5}});
    bounce_thrice(10, 5);
    EXPECT_THAT(findings(), IsEmpty());
    bounce_thrice(20, 8);
    EXPECT_EQ(findings().at(0).code, Code::link_flapping);
}

TEST_F(Tracked, ADropCountsThoughItsCounterWasReadBeforeItsNews) {
    port().link_layer = host::LinkLayer::ethernet;
    look(0);
    count(0, {{"netdev_link_down_events_phy", 0}});
    for (const int drops : {1, 2, 3}) {
        count(10 * drops, {{"netdev_link_down_events_phy", drops}});
        bounce(10 * drops + 1);
        count(10 * drops + 3, {{"netdev_link_down_events_phy", drops}});
    }
    EXPECT_EQ(findings().at(0).code, Code::link_flapping);
}

TEST_F(Tracked, DropsOfHoursWithoutARecorderAreNoFlap) {
    look(0);
    count(0, {{"link_downed", 1}});
    count(9000, {{"link_downed", 6}});
    EXPECT_THAT(events(), ElementsAre("0-9000 port_down: mlx5_0/1 lost its link for a moment"));
    EXPECT_THAT(findings(), IsEmpty());
}

TEST_F(Tracked, EndlessDropsAreCountedInFewEvents) {
    look(0);
    for (int seconds = 0; seconds < 7000; seconds += 2) bounce(seconds);
    EXPECT_LE(events().size(), 2 * max_hourly_events + 1);
    uint64_t drops = 0;
    for (const auto& event : record) drops += event.code == Code::port_down ? event.count : 0;
    EXPECT_EQ(drops, 3500U);
}

TEST_F(Tracked, RisingCountersAreOneEventUntilTheyStandStill) {
    look(0);
    count(0, {{"symbol_error", 5000}, {"packet_seq_err", 0}, {"port_xmit_wait", 0}});
    count(5, {{"symbol_error", 0}, {"packet_seq_err", 3}});
    count(10, {{"symbol_error", 9}, {"packet_seq_err", 3}});
    EXPECT_THAT(findings(), IsEmpty());
    count(15, {{"symbol_error", 10}, {"packet_seq_err", 4}, {"port_xmit_wait", 99}});
    count(30, {{"symbol_error", 10}, {"packet_seq_err", 4}, {"port_xmit_wait", 99}});
    EXPECT_THAT(events(),
                testing::UnorderedElementsAre(
                    "0-15 packet_loss: mlx5_0/1 lost packets: packet_seq_err +4",
                    "5-15 link_degraded: mlx5_0/1 counted errors: symbol_error +10",
                    "10-15 pauses: mlx5_0/1 was paused, or paused others: port_xmit_wait +99"));
    EXPECT_EQ(findings().at(0).code, Code::link_degraded);
}

TEST_F(Tracked, APortThatTrainsIsNoEventAndOneThatNeverComesUpIs) {
    port().state = host::PortState::down;
    look(0);
    tracker.advance(at(100));
    EXPECT_THAT(events(), IsEmpty());
    tracker.advance(at(200));
    EXPECT_THAT(events(), ElementsAre("0- port_down: mlx5_0/1 did not come up"));
    tracker.see_link(rail, true, {}, at(300));
    EXPECT_THAT(events(), ElementsAre("0-300 port_down: mlx5_0/1 did not come up"));
    EXPECT_EQ(state.ports.at(rail).history.drops, 0U);
}

TEST_F(Tracked, DevicesComeGoAndAreRenamed) {
    look(0);
    const auto devices = std::exchange(facts.hardware->devices, {});
    look(5);
    facts.hardware->devices = devices;
    look(9);
    port().device = facts.hardware->devices[0].name = "ibp1s0";
    look(10);
    facts.hardware->devices.push_back(devices[0]);
    facts.hardware->devices[1].virtual_function = true;
    look(11);
    EXPECT_THAT(events(), ElementsAre("5-9 no_device: mlx5_0/1 vanished",
                                      "10-10 device_added: ibp1s0/1 is the new name of mlx5_0/1"));
}

TEST_F(Tracked, AnAddressMayTakeAMomentToFollowItsLink) {
    const auto give = [this](const Strings& addresses) {
        port().interfaces = {{{.name = "ib0", .addresses = addresses}}};
    };
    give({"10.0.0.1/8", "2001:db8::1/64"});
    look(0);
    bounce(1);
    give({});
    look(3);
    give({"10.0.0.1/8", "2001:db8::2/64"});
    look(20);
    give({});
    look(30);
    EXPECT_THAT(events(), ElementsAre("1-2 port_down: mlx5_0/1 lost its link",
                                      "30- no_address: mlx5_0/1 lost the address 10.0.0.1/8, its "
                                      "IPv6 address on ib0"));
}

TEST_F(Tracked, ASuccessorGoesOnFromTheSavedState) {
    look(0);
    tracker.see_membership(rail, {3, 1, {0xffff, 0x8001}}, at(0));
    tracker.see_link(rail, false, {}, at(5));
    events();
    state = from_json<Tracking>(to_json(state)).value();
    look(9);
    tracker.see_membership(rail, {3, 2, {0xffff}}, at(9));
    EXPECT_THAT(events(), ElementsAre("5-9 port_down: mlx5_0/1 lost its link",
                                      testing::StartsWith("9-9 master_changed"),
                                      "9-9 pkeys_changed: mlx5_0/1 lost the P_Key 0x8001"));
}

}  // namespace
}  // namespace rdmactl::monitor
