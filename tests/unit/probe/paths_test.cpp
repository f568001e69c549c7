// Pairing and diagnosis, for the fabrics that the lab lacks.

#include <gmock/gmock.h>

#include "probe/client/diagnosis.hpp"
#include "probe/stock/stock.hpp"
#include "tests/unit/probe/adverts.hpp"

namespace rdmactl::probe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

PortPairing plan(
    const Ports& local, const Ports& peer, const api::ProbeRequest& request = {},
    const HasRoute& has_route = [](const Address&, const Address&) { return false; }) {
    return pair_ports(local, peer, chosen_ports(local, request.tuning).value(), request, has_route);
}

// "0>1" for local mlx5_0 to the peer's mlx5_1.
Strings choices(const PortPairing& made) {
    Strings found;
    for (const auto& one : made.plans)
        found.push_back(strf("{}>{}", one.candidates.at(0).local.port.device.back(),
                             one.candidates.at(0).peer.port.device.back()));
    return found;
}

TEST(Pairing, GoesBySubnetThenByRouteThenByOrder) {
    const Ports local{roce(0, {"10.0.0.1"}), roce(1, {"10.0.1.1"})};
    EXPECT_THAT(choices(plan(local, {roce(0, {"10.0.1.2"}), roce(1, {"10.0.0.2"})})),
                ElementsAre("0>1", "1>0"));
    const Ports far{roce(0, {"10.1.0.2"}), roce(1, {"10.1.1.2"})};
    const auto crossed = [](const Address& from, const Address& to) {
        return from.netdev != to.netdev;
    };
    EXPECT_THAT(choices(plan(local, far, {}, crossed)), ElementsAre("0>1", "1>0"));
    EXPECT_THAT(choices(plan(local, far)), ElementsAre("0>0", "1>1"));
    EXPECT_THAT(choices(plan(local, far, {.tuning = {.device = "mlx5_1"}})), ElementsAre("1>1"));
    EXPECT_THAT(choices(plan(local, far, {.all_pairs = true})),
                ElementsAre("0>0", "0>1", "1>1", "1>0"));
}

TEST(Pairing, AnIgnoredPortTakesPartOnlyWhenItIsNamed) {
    Ports local{infiniband(0, 1), infiniband(1, 1)};
    Ports peer{infiniband(0, 1), infiniband(1, 1)};
    local[0].ignored = peer[1].ignored = true;
    EXPECT_THAT(choices(plan(local, peer)), ElementsAre("1>0"));
    EXPECT_THAT(choices(plan(local, peer, {.tuning = {.device = "mlx5_0"}})), ElementsAre("0>1"));
    local[1].ignored = true;
    EXPECT_THAT(chosen_ports(local, {}).error().message, HasSubstr("IGNORE_PORTS"));
}

TEST(Pairing, GoesBySubnetManagerOnInfiniband) {
    const Ports local{infiniband(0, 1), infiniband(1, 7)};
    EXPECT_THAT(choices(plan(local, {infiniband(0, 7), infiniband(1, 1)})),
                ElementsAre("0>1", "1>0"));
    EXPECT_THAT(choices(plan(local, {roce(0, {"10.0.0.2"}), infiniband(1, 1), infiniband(2, 1)})),
                ElementsAre("0>1", "1>2"));
}

TEST(Pairing, PrefersRoceV2AndIpv4) {
    const Ports local{roce(0, {"fd00::1", "10.0.0.1"})};
    const auto index = [&local](const Strings& peer, const api::ProbeRequest& request = {}) {
        return plan(local, {roce(0, peer)}, request)
            .plans.at(0)
            .candidates.at(0)
            .local.address.gid_index;
    };
    EXPECT_EQ(index({"10.0.0.2", "fd00::2"}), 5);
    EXPECT_EQ(index({"10.9.0.2", "fd00::2"}), 3);
    EXPECT_EQ(index({"10.0.0.2"}, {.tuning = {.gid_index = 4}}), 4);
}

TEST(Pairing, TestsTheAddressThatWasDialled) {
    const Ports local{roce(0, {"10.0.0.1", "10.0.5.1"})};
    const auto made = pair_ports(
        local, {roce(0, {"10.0.0.2", "10.0.5.2"})}, {"mlx5_0/1"}, {},
        [](const Address&, const Address&) { return false; }, *host::Ip::parse("10.0.5.2"));
    EXPECT_EQ(made.plans.at(0).candidates.at(0).local.address.text, "10.0.5.1");
}

TEST(Pairing, ASparePortIsNoFault) {
    const Ports peer{roce(0, {"10.0.0.2"}), roce(1, {})};
    for (const auto& spare :
         {down(roce(1, {})), roce(1, {}), down(infiniband(1, 0)), infiniband(1, 1)}) {
        const auto made = plan({roce(0, {"10.0.0.1"}), spare}, peer);
        EXPECT_THAT(choices(made), ElementsAre("0>0"));
        EXPECT_THAT(made.findings, IsEmpty());
    }
}

TEST(Pairing, NamesThePortThatIsMissed) {
    const Ports good{roce(0, {"10.0.0.2"}), roce(1, {"10.0.1.2"})};
    const Ports bad{roce(0, {"10.0.0.1"}), down(roce(1, {"10.0.1.1"}))};
    EXPECT_THAT(codes(plan(bad, good).findings), ElementsAre("port_down@local"));
    EXPECT_THAT(codes(plan(good, bad).plans.at(1).peer_problems), ElementsAre("port_down@peer"));
    EXPECT_THAT(codes(plan({bad[0], roce(1, {})}, good).findings), ElementsAre("no_address@local"));
    EXPECT_THAT(codes(plan(good, {roce(0, {})}).findings), testing::Each("no_address@peer"));
    EXPECT_THAT(codes(plan({roce(0, {"fd00::1"})}, good).findings),
                ElementsAre("no_address@local"));
    EXPECT_THAT(codes(plan({infiniband(0, 1)}, good).findings), ElementsAre("no_device@peer"));
}

TEST(Pairing, UsesLinkLocalAddressesWhenThereAreNoOthers) {
    EXPECT_THAT(choices(plan({roce(0, {})}, {roce(1, {})})), ElementsAre("0>1"));
}

TEST(Pairing, FindsACommonPartition) {
    const auto local = infiniband(0, 1, {0x7fff, 0, 0x8005});
    const auto common = common_partition(local, infiniband(0, 1, {0x7fff, 0x0005}), {}).value();
    EXPECT_EQ(common.local, 2);
    EXPECT_EQ(common.peer, 1);
    EXPECT_EQ(common_partition(local, infiniband(0, 1, {0xffff, 0x8005}), 5)->local, 2);
    // Two limited members cannot talk.
    EXPECT_EQ(common_partition(local, infiniband(0, 1, {0x7fff}), {}).error().code,
              Code::pkey_mismatch);
}

TEST(Stock, ChoosesTheGidThatSuitsTheOtherEnd) {
    const Ports ports{infiniband(0, 1), roce(1, {"fd00::1", "10.0.0.1", "10.0.1.1"})};
    const auto answer = [&ports](const QpAddress& remote) {
        const auto side = choose_stock_side(ports, {.remote = remote}).value();
        return strf("{} {} {}", side.port.device, side.address.gid_index, side.address.text);
    };
    EXPECT_EQ(answer({.gid = "10.0.1.2"}), "mlx5_1 7 10.0.1.1");
    EXPECT_EQ(answer({.gid = "fd00::2"}), "mlx5_1 3 fd00::1");
    EXPECT_EQ(answer({.lid = 4}), "mlx5_0 0 ::");
    EXPECT_EQ(answer({.lid = 4, .gid = "fe80::9"}), "mlx5_0 0 fe80::1");
}

TrialResult trial_at(Stage stage) {
    return {
        .pairing = plan({roce(0, {"10.0.0.1"})}, {roce(0, {"10.0.0.2"})}).plans[0].candidates[0],
        .stage = stage,
        .path = {.mtu = 4096},
        .silent = stage != Stage::finished,
        .local_mtu = 4096,
        .peer_mtu = 4096,
        .sent = 1,
        .packets = 1000};
}

TEST(Diagnosis, BlamesLossOnlyWhenBothEndsAgree) {
    auto trial = trial_at(Stage::finished);
    trial.local.counters = {{"packet_seq_err", 9}, {"local_ack_timeout_err", 9}};
    trial.peer.counters = {{"duplicate_request", 9}};
    EXPECT_THAT(diagnose(trial, {}), IsEmpty());
    trial.peer.counters["out_of_sequence"] = 3;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("packet_loss@path"));
    trial.starved = true;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("packet_loss@path?"));
    trial.starved = false;
    trial.peer.counters["duplicate_request"] = 2000;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("packet_loss@path?"));
    trial.peer.counters["duplicate_request"] = 9;
    trial.local.counters["port_xmit_packets"] = trial.peer.counters["port_xmit_packets"] = 1000000;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("packet_loss@path?"));
}

TEST(Diagnosis, SeesALossForWhichTheSenderCountedNoNak) {
    const auto verdict = [](host::Counters sender, host::Counters receiver) {
        auto trial = trial_at(Stage::finished);
        trial.local.counters = std::move(sender);
        trial.peer.counters = std::move(receiver);
        return join(codes(diagnose(trial, {})));
    };
    EXPECT_EQ(verdict({{"completer_retry_err", 9}}, {{"out_of_seq_request", 9}}),
              "packet_loss@path");
    EXPECT_EQ(verdict({{"local_ack_timeout_err", 2}}, {{"port_rcv_errors", 2}}),
              "packet_loss@path");
    // Late acknowledgements, a timeout beside another sender's gaps, and damage to other traffic.
    EXPECT_EQ(verdict({{"completer_retry_err", 9}}, {{"duplicate_request", 9}}), "");
    EXPECT_EQ(verdict({{"local_ack_timeout_err", 9}}, {{"out_of_sequence", 9}}), "");
    EXPECT_EQ(verdict({}, {{"port_rcv_errors", 9}}), "");
}

TEST(Diagnosis, LossNamesTheLinkErrorsOfTheReceiverAndSuitsTheLinkLayer) {
    auto trial = trial_at(Stage::finished);
    trial.local.counters = {{"packet_seq_err", 9}, {"symbol_error", 4}};
    trial.peer.counters = {{"out_of_sequence", 9}, {"port_xmit_discards", 2}};
    EXPECT_THAT(diagnose(trial, {}).at(0).message, testing::EndsWith("about 1000 packets"));
    EXPECT_THAT(diagnose(trial, {}).at(0).remedy.text, HasSubstr("PFC"));
    trial.pairing.local.port.transport = host::Transport::infiniband;
    EXPECT_THAT(diagnose(trial, {}).at(0).remedy.text, HasSubstr("ibqueryerrors"));
    trial.peer.counters["port_rcv_errors"] = 9;
    EXPECT_THAT(diagnose(trial, {}).at(0).message,
                testing::EndsWith("the peer's port counted port_rcv_errors +9"));
}

TEST(Diagnosis, AnotherRouteMattersOnlyWithStrictFiltering) {
    auto trial = trial_at(Stage::greet);
    trial.peer.routed_by = "eth1";
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("rdma_traffic_blocked@path"));
    trial.peer.strict_filter = "rp_filter";
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("route_mismatch@peer"));
}

TEST(Diagnosis, RulesOutAddressesAndNeighboursBeforeItNamesAFirewall) {
    const auto cause = [](const std::function<void(TrialResult&)>& change) {
        auto trial = trial_at(Stage::greet);
        trial.local.mac = trial.peer.neighbour = "02:01";
        trial.peer.mac = trial.local.neighbour = "02:02";
        change(trial);
        return join(codes(diagnose(trial, {})));
    };
    EXPECT_EQ(cause([](auto& trial) { trial.local.neighbour_is_static = true; }),
              "rdma_traffic_blocked@path");
    EXPECT_EQ(cause([](auto& trial) { trial.tcp_failure = "timed out"; }), "unknown@path");
    EXPECT_EQ(cause([](auto& trial) { trial.peer.no_neighbour = true; }), "neighbour_wrong@path");
    EXPECT_EQ(cause([](auto& trial) { trial.peer.holder = "eth0"; }), "duplicate_address@path");
    EXPECT_EQ(cause([](auto& trial) { trial.local.neighbour = "02:03"; }),
              "duplicate_address@path");
    EXPECT_EQ(cause([](auto& trial) {
                  trial.peer.neighbour = "02:03";
                  trial.peer.neighbour_is_static = true;
              }),
              "neighbour_wrong@peer");
    EXPECT_EQ(cause([](auto& trial) {
                  trial.local.neighbour = "02:03";
                  trial.local.neighbour_is_proxy = true;
              }),
              "rdma_traffic_blocked@path");
    EXPECT_EQ(cause([](auto& trial) { trial.pairing.local.address.unassigned = true; }),
              "no_address@local");
}

TEST(Diagnosis, NamesAHostsFirewallOnlyIfItSeesTheTraffic) {
    const auto remedy = [](host::Transport transport, bool local_is_software,
                           bool peer_is_software) {
        auto trial = trial_at(Stage::greet);
        trial.pairing.local.port.transport = transport;
        trial.pairing.local.port.software = local_is_software;
        trial.pairing.peer.port.software = peer_is_software;
        return diagnose(trial, {}).at(0).remedy.text;
    };
    using host::Transport;
    using testing::AllOf, testing::Not;
    EXPECT_THAT(remedy(Transport::roce, false, false),
                AllOf(Not(HasSubstr("firewall")), HasSubstr("ACLs"), HasSubstr("VLAN"),
                      HasSubstr("class")));
    EXPECT_THAT(remedy(Transport::roce, false, true), HasSubstr("4791 in the peer's firewall"));
    EXPECT_THAT(remedy(Transport::roce, true, true), HasSubstr("4791 in both hosts' firewalls"));
    EXPECT_THAT(remedy(Transport::iwarp, true, true),
                AllOf(HasSubstr("any port, in both hosts'"), Not(HasSubstr("3935"))));
    EXPECT_THAT(
        remedy(Transport::iwarp, false, false),
        AllOf(Not(HasSubstr("Allow TCP")), HasSubstr("3935, for the port mapper iwpmd, in both")));
    EXPECT_THAT(remedy(Transport::infiniband, true, true), Not(HasSubstr("firewall")));
}

TEST(Diagnosis, ShowsTheEvidenceWhenItDoesNotDecide) {
    auto trial = trial_at(Stage::greet);
    trial.silent = false;
    trial.local.failure = "local protection error";
    trial.peer.counters = {{"symbol_error", 2}};
    const auto findings = diagnose(trial, {});
    EXPECT_THAT(codes(findings), ElementsAre("unknown@path"));
    EXPECT_THAT(findings[0].message,
                testing::AllOf(HasSubstr("local protection error"), HasSubstr("symbol_error +2")));
}

TEST(Diagnosis, AStallAfterFullFramesPassedIsNotAboutTheirSize) {
    auto trial = trial_at(Stage::sizes);
    trial.small_passes = true;
    trial.largest_passed = 1024;
    trial.last_size = 2048;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("large_frames_dropped@path"));
    trial.largest_passed = 4096;
    trial.last_size = 65536;
    EXPECT_THAT(codes(diagnose(trial, {})), ElementsAre("unknown@path"));
}

TEST(Diagnosis, OrdersFindingsFromTheBottomUp) {
    Findings findings{warning_finding(Code::mtu_mismatch, ""), error_finding(Code::unknown, ""),
                      error_finding(Code::packet_loss, ""), error_finding(Code::port_down, ""),
                      error_finding(Code::port_down, "")};
    order_findings(findings);
    EXPECT_THAT(codes(findings), ElementsAre("port_down@local", "packet_loss@local",
                                             "unknown@local", "mtu_mismatch@local?"));
}

TEST(Diagnosis, TheLossThatAPortCountsIsNotOnItsPathToItself) {
    for (const auto& port : {roce(0, {"10.0.0.1"}), infiniband(0, 1)})
        for (const auto& counters : {host::Counters{{"packet_seq_err", 9}, {"out_of_sequence", 9}},
                                     host::Counters{{"send_err", 9}}}) {
            auto trial = trial_at(Stage::finished);
            trial.pairing = plan({port}, {port}).plans.at(0).candidates.at(0);
            trial.local.counters = trial.peer.counters = counters;
            EXPECT_THAT(diagnose(trial, {}), IsEmpty());
        }
}

TEST(Pairing, FindsThePeersDeadPortsAsThePeerWould) {
    const Ports local{infiniband(0, 1), infiniband(1, 1)};
    Ports peer{infiniband(0, 1), down(infiniband(1, 0))};
    EXPECT_THAT(codes(plan(local, peer).dead_at_peer), ElementsAre("port_down@peer"));
    EXPECT_THAT(codes(plan(local, peer, {.tuning = {.device = "mlx5_1"}}).dead_at_peer),
                ElementsAre("port_down@peer"));
    EXPECT_THAT(plan(local, peer, {.tuning = {.device = "mlx5_0"}}).dead_at_peer, IsEmpty());
    EXPECT_THAT(plan({local[0]}, peer).dead_at_peer, IsEmpty());
    peer[1].spare = true;
    EXPECT_THAT(plan(local, peer).dead_at_peer, IsEmpty());
}

TEST(Pairing, ASparePortIsNoFaultWhenARouteReachesThePeer) {
    auto spare = down(roce(0, {}));
    spare.spare = true;
    const auto made = plan({spare, roce(1, {"10.0.0.1"})}, {roce(0, {"10.1.0.2"})}, {},
                           [](const Address&, const Address&) { return true; });
    EXPECT_THAT(made.findings, IsEmpty());
}

}  // namespace
}  // namespace rdmactl::probe
