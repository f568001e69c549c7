// Pairing and diagnosis, for the fabrics that the lab lacks.

#include <gmock/gmock.h>

#include "probe/client/diagnosis.hpp"
#include "probe/stock/stock.hpp"

namespace rdmactl::probe {
namespace {

using host::GidType;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using Ports = std::vector<PortAdvert>;

// As mlx5 does, each address has a v1 GID and then a v2 one.
PortAdvert roce(int number, Strings addresses) {
    PortAdvert port{.device = strf("mlx5_{}", number), .port = 1, .active = true};
    port.netdev = strf("eth{}", number);
    if (addresses.empty()) port.problems = {error_finding(Code::no_address, port.device)};
    addresses.insert(addresses.begin(), strf("fe80::{}", number + 1));
    for (const auto& text : addresses)
        for (const auto type : {GidType::roce_v1, GidType::roce_v2})
            port.addresses.push_back({text, mentions(text, ":") ? 64 : 24,
                                      static_cast<int>(port.addresses.size()), type, port.netdev});
    return port;
}

PortAdvert infiniband(int number, int sm_lid, std::vector<uint16_t> pkeys = {0xffff}) {
    return {.device = strf("mlx5_{}", number),
            .port = 1,
            .transport = host::Transport::infiniband,
            .active = true,
            .lid = 10 + number,
            .sm_lid = sm_lid,
            .addresses = {{.text = strf("fe80::{}", number + 1), .gid_index = 0}},
            .pkeys = std::move(pkeys)};
}

PortAdvert down(PortAdvert port) {
    port.active = false;
    port.problems = {error_finding(Code::port_down, port.device)};
    return port;
}

PortPairing plan(
    const Ports& local, const Ports& peer, const api::ProbeRequest& request = {},
    const HasRoute& has_route = [](const Address&, const Address&) { return false; }) {
    return plan_paths(local, peer, chosen_ports(local, request.tuning).value(), request, has_route);
}

// "0>1" for local mlx5_0 to the peer's mlx5_1.
Strings choices(const PortPairing& made) {
    Strings found;
    for (const auto& rail : made.rails)
        found.push_back(strf("{}>{}", rail.candidates.at(0).local.port.device.back(),
                             rail.candidates.at(0).peer.port.device.back()));
    return found;
}

Strings codes(const Findings& findings) {
    Strings found;
    for (const auto& finding : findings)
        found.push_back(strf("{}@{}{}", name_of(finding.code), name_of(finding.where),
                             finding.severity == Severity::warning ? "?" : ""));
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
            .rails.at(0)
            .candidates.at(0)
            .local.address.gid_index;
    };
    EXPECT_EQ(index({"10.0.0.2", "fd00::2"}), 5);
    EXPECT_EQ(index({"10.9.0.2", "fd00::2"}), 3);
    EXPECT_EQ(index({"10.0.0.2"}, {.tuning = {.gid_index = 4}}), 4);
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
    EXPECT_THAT(codes(plan(good, bad).rails.at(1).peer_problems), ElementsAre("port_down@peer"));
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

Attempt attempt_at(Stage stage) {
    return {
        .pairing = plan({roce(0, {"10.0.0.1"})}, {roce(0, {"10.0.0.2"})}).rails[0].candidates[0],
        .stage = stage,
        .silent = stage != Stage::finished,
        .local_mtu = 4096,
        .peer_mtu = 4096,
        .mtu = 4096,
        .sent = 1,
        .packets = 1000};
}

TEST(Diagnosis, BlamesLossOnlyWhenBothEndsAgree) {
    auto attempt = attempt_at(Stage::finished);
    attempt.local.counters = {{"packet_seq_err", 9}, {"local_ack_timeout_err", 9}};
    attempt.peer.counters = {{"duplicate_request", 9}};
    EXPECT_THAT(diagnose(attempt, {}), IsEmpty());
    attempt.peer.counters["out_of_sequence"] = 3;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("packet_loss@path"));
    attempt.starved = true;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("packet_loss@path?"));
    attempt.starved = false;
    attempt.peer.counters["duplicate_request"] = 2000;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("packet_loss@path?"));
    attempt.peer.counters["duplicate_request"] = 9;
    attempt.local.counters["port_xmit_packets"] = attempt.peer.counters["port_xmit_packets"] =
        1000000;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("packet_loss@path?"));
}

TEST(Diagnosis, AnotherRouteMattersOnlyWithStrictFiltering) {
    auto attempt = attempt_at(Stage::greeting);
    attempt.peer.routed_by = "eth1";
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("rdma_traffic_blocked@path"));
    attempt.peer.strict_filter = "rp_filter";
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("route_mismatch@peer"));
}

TEST(Diagnosis, ShowsTheEvidenceWhenItDoesNotDecide) {
    auto attempt = attempt_at(Stage::greeting);
    attempt.silent = false;
    attempt.local.failure = "local protection error";
    attempt.peer.counters = {{"symbol_error", 2}};
    const auto findings = diagnose(attempt, {});
    EXPECT_THAT(codes(findings), ElementsAre("unknown@path"));
    EXPECT_THAT(findings[0].message,
                testing::AllOf(HasSubstr("local protection error"), HasSubstr("symbol_error +2")));
}

TEST(Diagnosis, AStallAfterFullFramesPassedIsNotAboutTheirSize) {
    auto attempt = attempt_at(Stage::sizes);
    attempt.small_passes = true;
    attempt.largest_passed = 1024;
    attempt.last_size = 2048;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("large_frames_dropped@path"));
    attempt.largest_passed = 4096;
    attempt.last_size = 65536;
    EXPECT_THAT(codes(diagnose(attempt, {})), ElementsAre("unknown@path"));
}

TEST(Diagnosis, OrdersFindingsFromTheBottomUp) {
    Findings findings{warning_finding(Code::mtu_mismatch, ""), error_finding(Code::unknown, ""),
                      error_finding(Code::packet_loss, ""), error_finding(Code::port_down, ""),
                      error_finding(Code::port_down, "")};
    order_findings(findings);
    EXPECT_THAT(codes(findings), ElementsAre("port_down@local", "packet_loss@local",
                                             "unknown@local", "mtu_mismatch@local?"));
}

}  // namespace
}  // namespace rdmactl::probe
