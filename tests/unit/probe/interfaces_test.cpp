// Which interfaces are tried through rdma_cm, and what a failed step means.

#include <gmock/gmock.h>

#include "probe/client/interface_diagnosis.hpp"
#include "probe/client/interface_plan.hpp"
#include "tests/unit/probe/adverts.hpp"

namespace rdmactl::probe {
namespace {

using api::InterfaceStep;
using host::IpoibMode;
using host::PortInterface;
using testing::HasSubstr;

// It has IPoIB in the default partition and in a tenant's.
PortAdvert with_tenant(int host) {
    auto port = infiniband(host, 1, {0xffff, 0x8010});
    port.netdev = "ib0";
    port.ipoib = strf("10.1.0.{}/24", host);
    port.interfaces = {
        {"ib0", 0xffff, IpoibMode::datagram, true, true, {port.ipoib}},
        {"tenant", 0x8010, IpoibMode::datagram, true, true, {strf("10.16.0.{}/24", host)}}};
    return port;
}

PortAdvert with_vlan(int host) {
    auto port = roce(0, {strf("10.1.0.{}", host)});
    port.interfaces = {
        {.name = "eth0", .up = true, .carrier = true, .addresses = {strf("10.1.0.{}/24", host)}},
        {.name = "eth0.7",
         .up = true,
         .carrier = true,
         .addresses = {strf("10.7.0.{}/24", host)},
         .vlan = 7}};
    return port;
}

// For each pair of interfaces the address to try, or else its findings, or else "-".
std::string planned(const PortAdvert& local, const PortAdvert& peer,
                    const api::ProbeRequest& request = {}, bool is_routed = false,
                    const HostPorts& all = {}) {
    const Pairing pairing{{local, local.addresses.back()}, {peer, peer.addresses.back()}};
    Strings outcomes;
    for (const auto& plan :
         plan_interfaces(pairing, all, request, [=](auto&, auto&) { return is_routed; })) {
        const auto text = plan.path.peer_address + join(codes(plan.path.findings), "+");
        EXPECT_EQ(plan.is_to_be_tried(), !plan.path.peer_address.empty());
        EXPECT_TRUE(!text.empty() || !plan.path.untried.empty());
        outcomes.push_back(text.empty() ? "-" : text);
    }
    return join(outcomes, " ");
}

template <class Change>
PortAdvert changed(PortAdvert port, size_t index, Change change) {
    change(port.interfaces->at(index));
    return port;
}

TEST(InterfacePlan, HasEveryPartitionUnlessOneIsNamed) {
    EXPECT_EQ(planned(with_tenant(1), with_tenant(2)), "10.1.0.2 10.16.0.2");
    EXPECT_EQ(planned(with_tenant(1), with_tenant(2), {.pkey = 0x10}), "10.16.0.2");
    EXPECT_EQ(planned(with_tenant(1), with_tenant(2), {.pkey = 0x11}), "ipoib_down@path");
}

TEST(InterfacePlan, StopsAtTheEndThatLacksItsLinkOrItsAddress) {
    const auto off = [](PortInterface& one) { one.up = one.carrier = false; };
    const auto bare = [](PortInterface& one) { one.addresses.clear(); };
    EXPECT_EQ(planned(with_tenant(1), changed(with_tenant(2), 1, off)), "10.1.0.2 ipoib_down@peer");
    EXPECT_EQ(planned(changed(changed(with_tenant(1), 0, off), 0, bare), with_tenant(2)),
              "ipoib_down@local 10.16.0.2");
    EXPECT_EQ(planned(changed(with_tenant(1), 0, bare), with_tenant(2)),
              "no_address@local 10.16.0.2");
    EXPECT_EQ(planned(changed(with_tenant(1), 0, bare), changed(with_tenant(2), 0, bare)),
              "10.16.0.2");
    auto left_out = with_tenant(2);
    left_out.pkeys.pop_back();
    EXPECT_EQ(planned(with_tenant(1), left_out), "10.1.0.2 pkey_mismatch@peer");
}

TEST(InterfacePlan, AHostNeedNotBeInEveryPartitionOfItsPeer) {
    auto plain = with_tenant(1);
    plain.interfaces->pop_back();
    EXPECT_EQ(planned(plain, with_tenant(2)), "10.1.0.2 ipoib_down@local?");
    EXPECT_EQ(planned(plain, with_tenant(2), {.pkey = 0x10}), "ipoib_down@local");
    plain.pkeys.pop_back();
    EXPECT_EQ(planned(plain, with_tenant(2)), "10.1.0.2 -");
    plain.interfaces->clear();
    EXPECT_EQ(planned(plain, with_tenant(2)), "ipoib_down@local -");
    EXPECT_EQ(planned(plain, plain), "-");
}

TEST(InterfacePlan, LimitedMembersProveNothing) {
    auto first = with_tenant(1);
    auto second = with_tenant(2);
    first.pkeys[1] = 0x10;
    EXPECT_EQ(planned(first, second), "10.1.0.2 10.16.0.2");
    EXPECT_EQ(planned(first, first, {.loopback = true}), "10.1.0.1 -");
    second.pkeys[1] = 0x10;
    EXPECT_EQ(planned(first, second), "10.1.0.2 pkey_mismatch@path?");
}

TEST(InterfacePlan, DifferentModesAreAWarning) {
    const auto connected = [](PortInterface& one) { one.mode = IpoibMode::connected; };
    EXPECT_EQ(planned(changed(with_tenant(1), 0, connected), with_tenant(2)),
              "10.1.0.2ipoib_mode@path? 10.16.0.2");
}

TEST(InterfacePlan, ABondIsTriedOnThePortThatItUses) {
    auto bonded = with_tenant(1);
    auto bond = bonded.interfaces->front();
    bond.name = "bond0";
    bonded.interfaces = {{.name = "ib0", .pkey = 0xffff, .master = "bond0", .is_member = true},
                         bond};
    EXPECT_EQ(planned(bonded, with_tenant(2), {.pkey = 0xffff}), "10.1.0.2");
    bonded.interfaces->back().is_standby = true;
    EXPECT_EQ(planned(bonded, with_tenant(2), {.pkey = 0xffff}), "-");
}

TEST(InterfacePlan, AHostMayKeepItsAddressOnAnotherPort) {
    const api::ProbeRequest request{.pkey = 0xffff};
    const auto bare = changed(with_tenant(3), 0, [](auto& one) { one.addresses.clear(); });
    const auto standby = changed(with_tenant(2), 0, [](auto& one) { one.is_standby = true; });
    const HostPorts one_each{{with_tenant(1), bare}, {with_tenant(2), bare, standby}};
    EXPECT_EQ(planned(with_tenant(1), bare, request, false, one_each), "10.1.0.2");
    EXPECT_EQ(planned(with_tenant(1), standby, request, false, one_each), "10.1.0.2");
    EXPECT_EQ(planned(bare, with_tenant(2), request, false, one_each), "-");
    const HostPorts one_fewer{{with_tenant(1), bare}, {with_tenant(2), with_tenant(4)}};
    EXPECT_EQ(planned(bare, with_tenant(4), request, false, one_fewer), "no_address@local");
}

TEST(InterfacePlan, VlansGoByTheirSubnetAndThenByTheirNumber) {
    EXPECT_EQ(planned(with_vlan(1), with_vlan(2)), "10.1.0.2 10.7.0.2");
    EXPECT_EQ(planned(with_vlan(1), changed(with_vlan(2), 1, [](auto& one) { one.vlan = 8; })),
              "10.1.0.2 10.7.0.2");
    const auto far = changed(with_vlan(2), 1, [](auto& one) { one.addresses = {"10.8.0.2/24"}; });
    EXPECT_EQ(planned(with_vlan(1), far), "10.1.0.2 no_address@path");
    EXPECT_EQ(planned(with_vlan(1), far, {}, true), "10.1.0.2 10.8.0.2");
}

TEST(InterfacePlan, EachFamilyIsTried) {
    const auto both = [](int host) {
        return changed(with_vlan(host), 1,
                       [host](auto& one) { one.addresses.push_back(strf("fd00::{}/64", host)); });
    };
    EXPECT_EQ(planned(both(1), both(2)), "10.1.0.2 10.7.0.2 fd00::2");
    EXPECT_EQ(planned(both(1), with_vlan(2)), "10.1.0.2 10.7.0.2");
}

TEST(InterfacePlan, APeerThatListsNoInterfacesIsTriedOnlyAtTheAddressThatItTells) {
    auto old = with_tenant(2);
    old.interfaces.reset();
    EXPECT_EQ(planned(with_tenant(1), old), "10.1.0.2 -");
    EXPECT_EQ(planned(with_tenant(1), old, {.pkey = 0x8010}), "unknown@peer?");
    old = with_vlan(2);
    old.interfaces.reset();
    EXPECT_EQ(planned(with_vlan(1), old), "10.1.0.2 -");
}

TEST(Side, ListensOnlyAtAnAddressOfItsOwn) {
    const Side side{with_tenant(2)};
    EXPECT_EQ(side.rdma_cm_address("")->text, "10.1.0.2");
    EXPECT_EQ(side.rdma_cm_address("10.16.0.2")->netdev, "tenant");
    EXPECT_FALSE(side.rdma_cm_address("10.16.0.3"));
}

// It has failed at the step, and neither end has found anything wrong.
InterfaceAttempt failed_at(InterfaceStep step) {
    return {
        .local = {with_tenant(1), *parse_address("10.1.0.1/24", "ib0")},
        .peer = {with_tenant(2), *parse_address("10.1.0.2/24", "ib0")},
        .step = step,
        .failure = step == InterfaceStep::proved ? "" : "it failed",
        .here = {.routed_by = "ib0", .unbound_by = "ib0", .unbound_source = "10.1.0.1", .mac = "a"},
        .there = {.routed_by = "ib0", .mac = "b"}};
}

template <class Change>
std::string cause_if(InterfaceStep step, Change change) {
    auto attempt = failed_at(step);
    change(attempt);
    return join(codes(diagnose(attempt)));
}

TEST(InterfaceDiagnosis, TheStepIsTheFindingWhenNoRuleKnowsWhy) {
    EXPECT_EQ(join(codes(diagnose(failed_at(InterfaceStep::proved)))), "");
    EXPECT_EQ(join(codes(diagnose(failed_at(InterfaceStep::neighbour)))), "neighbour_wrong@path");
    const auto finding = diagnose(failed_at(InterfaceStep::send)).at(0);
    EXPECT_EQ(finding.code, Code::cm_unreachable);
    EXPECT_THAT(finding.message, HasSubstr("'send' from 10.1.0.1 on ib0 to 10.1.0.2: it failed"));
}

TEST(InterfaceDiagnosis, NamesTheEndWhoseRouteOrSettingIsWrong) {
    const auto step = InterfaceStep::connect;
    EXPECT_EQ(cause_if(step, [](auto& one) { one.here.unbound_by = "eth9"; }),
              "route_mismatch@local");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.here.unbound_source = "10.9.0.1"; }),
              "route_mismatch@local");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.there.routed_by = ""; }), "route_mismatch@peer");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.there.refuses_input = true; }),
              "route_mismatch@peer");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.here.gateway = "10.1.0.77"; }),
              "route_mismatch@local");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.there.arp_is_off = true; }),
              "neighbour_wrong@peer");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.there.ignores_arp = "a"; }),
              "neighbour_wrong@peer");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.there.holder = "ib0"; }),
              "duplicate_address@path");
    const auto drops = [](auto& one) { one.here.queue = StuckQueue{"ib0", "netem", 3}; };
    EXPECT_EQ(cause_if(InterfaceStep::neighbour, drops), "rdma_traffic_blocked@local");
    EXPECT_EQ(cause_if(step, drops), "cm_unreachable@path");
}

TEST(InterfaceDiagnosis, APassMayStillRaiseADoubt) {
    const auto step = InterfaceStep::proved;
    EXPECT_EQ(cause_if(step, [](auto& one) { one.waited_for_ibacm = true; }), "cm_slow@local?");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.resolution = 3s; }), "cm_slow@path?");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.ping = Answer::missing; }), "ipoib_blocked@path?");
    EXPECT_EQ(cause_if(step, [](auto& one) { one.ping = one.tcp = Answer::missing; }),
              "ipoib_blocked@path");
    // Another rail of the same subnet has the route, as source routing means it to.
    EXPECT_EQ(cause_if(step, [](auto& one) { one.needs_source = true; }), "");
    EXPECT_EQ(cause_if(step,
                       [](auto& one) {
                           one.needs_source = true;
                           one.here.unbound_source = "192.168.0.1";
                       }),
              "route_mismatch@local?");
}

}  // namespace
}  // namespace rdmactl::probe
