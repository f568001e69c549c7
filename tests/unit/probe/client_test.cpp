// The client's two state machines, with no socket, no device and a clock of our own.

#include <gmock/gmock.h>

#include "probe/client/session.hpp"
#include "tests/unit/probe/adverts.hpp"

namespace rdmactl::probe {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

bool no_route(const Address& /*from*/, const Address& /*to*/) {
    return false;
}

TrialSpec spec_for(const PortAdvert& local, const PortAdvert& peer) {
    return {
        pair_ports({local}, {peer}, {local.label()}, {}, no_route).plans.at(0).candidates.at(0)};
}

TrialSpec roce_spec() {
    return spec_for(roce(0, {"10.0.0.1"}), roce(0, {"10.0.0.2"}));
}

// Every stage before `end` passes. Gives the stages, each with the verb of its request.
std::string run_until(Trial& trial, Stage end, const OpenReply& opened = {.mtu = 1024},
                      bool requires_grh = false) {
    Strings stages;
    while (trial.is_running() && trial.result.stage < end) {
        const auto request = trial.request();
        stages.push_back(strf("{}{}", name_of(trial.result.stage),
                              request ? strf("({})", name_of(request->verb)) : ""));
        if (trial.result.stage == Stage::create)
            trial.on_created({.gid = trial.result.pairing.local.address.text}, 4096, requires_grh);
        trial.on_stage_end(ControlReply{.opened = opened}, false);
    }
    return join(stages, " ");
}

TEST(Trial, GoesThroughTheStagesThatWereAskedFor) {
    const auto stages = [](const TrialSpec& spec, const api::ProbeRequest& request, size_t cpus) {
        Trial trial(spec, request, cpus);
        const auto names = run_until(trial, Stage::finished);
        EXPECT_EQ(trial.result.stage, Stage::finished);
        EXPECT_EQ(trial.result.path.mtu, 1024);
        EXPECT_EQ(to_json(trial.request()), to_json(ControlRequest{.verb = ControlOp::close}));
        return names;
    };
    const std::string start = "create open(open) connect greet";
    EXPECT_EQ(stages(roce_spec(), {.bandwidth = true}, 1),
              start + " sizes poll_for_timing(poll) time sink(sink) poll_for_stream(poll) stream");
    EXPECT_EQ(stages(roce_spec(), {.tuning = {.events = true}}, 8), start + " sizes time");
    EXPECT_EQ(stages({roce_spec().pairing, Stage::greet}, {.bandwidth = true}, 8), start);
    const auto loopback = spec_for(roce(0, {"10.0.0.1"}), roce(0, {"10.0.0.1"}));
    EXPECT_EQ(stages(loopback, {}, 1), start + " sizes time");
}

TEST(Trial, UsesAGrhOnInfinibandOnlyWhenAskedToOrAPortRequiresIt) {
    const auto gid = [](const api::ProbeRequest& request, bool requires_grh) {
        Trial trial(spec_for(infiniband(0, 1), infiniband(1, 1)), request, 8);
        run_until(trial, Stage::open, {}, requires_grh);
        EXPECT_EQ(trial.request()->open->caller_gid, "fe80::1");
        return trial.request()->open->caller.gid;
    };
    EXPECT_EQ(gid({}, false), "::");
    EXPECT_EQ(gid({}, true), "fe80::1");
    EXPECT_EQ(gid({.tuning = {.gid_index = 0}}, false), "fe80::1");
}

TEST(Trial, NeverSendsToAThirdHostThatTheResponderNames) {
    const api::ProbeRequest request;
    Trial trial(roce_spec(), request, 8);
    run_until(trial, Stage::connect, {.responder = {.gid = "10.9.9.9"}, .mtu = 1024});
    EXPECT_EQ(trial.opened.responder.gid, "10.0.0.2");
}

TEST(Trial, OpensNothingWithoutACommonPartition) {
    const api::ProbeRequest request;
    const Trial trial(spec_for(infiniband(0, 1, {0x7fff}), infiniband(1, 1, {0x7fff})), request, 8);
    EXPECT_FALSE(trial.is_running());
    EXPECT_FALSE(trial.request());
    EXPECT_THAT(codes(diagnose(trial.result, request)), ElementsAre("pkey_mismatch@path"));
}

TEST(Trial, ClosesAndAsksForTheCauseWhenThePeerCannotOpen) {
    const api::ProbeRequest request;
    Trial trial(roce_spec(), request, 8);
    run_until(trial, Stage::open);
    trial.on_stage_end(ControlReply{.findings = {error_finding(Code::memlock_low, "")}}, false);
    EXPECT_FALSE(trial.is_running());
    EXPECT_TRUE(trial.request()->failed);
    EXPECT_THAT(codes(diagnose(trial.result, request)), ElementsAre("memlock_low@peer"));
}

TEST(Trial, DoesNotConnectWithAnMtuThatThePeerLacks) {
    const api::ProbeRequest request{.tuning = {.mtu = 2048}};
    Trial trial(roce_spec(), request, 8);
    EXPECT_EQ(run_until(trial, Stage::finished), "create open(open)");
    EXPECT_THAT(codes(diagnose(trial.result, request)), ElementsAre("mtu_mismatch@peer"));
}

TEST(Trial, ALostResponderFailsItUnlessOnlyTheTimeToCloseWasMissing) {
    const api::ProbeRequest request;
    for (const bool deadline_passed : {false, true}) {
        Trial trial(roce_spec(), request, 8);
        run_until(trial, Stage::finished);
        trial.on_responder_lost(error_finding(Code::peer_unreachable, ""), deadline_passed);
        EXPECT_EQ(trial.result.findings.empty(), deadline_passed);
    }
}

TEST(Qos, EachKeyIsForOneLinkLayerAndAnyOptionWins) {
    const auto qos = [](const PortAdvert& port, const api::ProbeRequest& request) {
        ClientSession session(request);
        session.on_hello({.survey = PortList{{port}}},
                         {{port}, {port.label()}, 0, {.sl = 3, .tclass = 104}}, no_route, 10s);
        Trial trial(session.next_trial().value(), request, 8);
        run_until(trial, Stage::open);
        return std::pair(trial.request()->open->sl, trial.request()->open->tclass);
    };
    EXPECT_EQ(qos(roce(0, {"10.0.0.1"}), {}), std::pair(0, 104));
    EXPECT_EQ(qos(roce(0, {"10.0.0.1"}), {.tuning = {.service_level = 1}, .tclass = 0}),
              std::pair(1, 0));
    EXPECT_EQ(qos(infiniband(0, 1), {}), std::pair(3, 0));
    EXPECT_EQ(qos(infiniband(0, 1), {.tuning = {.service_level = 0}}), std::pair(0, 0));
    EXPECT_EQ(qos(infiniband(0, 1), {.tuning = {.service_level = 5}}), std::pair(5, 0));
}

TEST(ControlConnection, EachFailureNamesItsPlace) {
    const auto cause = [](const Failure& failure, bool keepalive = false) {
        return codes({responder_failure(failure.value(), keepalive)}).at(0);
    };
    EXPECT_EQ(cause(fail_errno("", ECONNRESET)), "responder_absent@peer");
    EXPECT_EQ(cause(fail_errno("", ETIMEDOUT)), "peer_unreachable@path");
    EXPECT_EQ(cause(fail_errno("", ETIMEDOUT), true), "peer_unreachable@peer");
    EXPECT_EQ(cause(fail(Code::responder_busy, "")), "responder_busy@peer");
    EXPECT_EQ(cause(fail(Code::protocol, "")), "responder_absent@peer");
    EXPECT_EQ(cause(fail(Code::data_corrupt, "")), "data_corrupt@path");
}

class Client : public testing::Test {
  protected:
    void hello(const Ports& local, const std::optional<PortList>& peer) {
        session.on_hello({.survey = peer}, {local, chosen_ports(local, {}).value()}, no_route,
                         left);
    }

    // Runs the next trial, which meets silence at `end`, and gives its ports as "0>1".
    std::string run(Stage end = Stage::finished, const std::function<void(Trial&)>& then = {}) {
        if (!session.next_trial()) return "nothing";
        Trial trial(*session.next_trial(), request, 8);
        run_until(trial, end, {.mtu = 4096});
        if (trial.is_running()) trial.on_stage_end(fail_errno("silence", ETIMEDOUT), false);
        if (then) then(trial);
        session.on_result(trial.result, left -= 1s);
        const auto& pairing = trial.result.pairing;
        return strf("{}>{}", pairing.local.port.device.back(), pairing.peer.port.device.back());
    }

    Strings verdict() const {
        EXPECT_FALSE(session.next_trial());
        return codes(session.result().findings);
    }

    // Two ports in one subnet.
    static Ports two_rails(int host) {
        return {roce(0, {strf("10.0.0.{}", host)}), roce(1, {strf("10.0.0.{}1", host)})};
    }

    static Ports many_rails(int host) {
        Ports ports;
        for (int rail = 0; rail < 80; ++rail)
            ports.push_back(roce(rail, {strf("10.0.{}.{}", rail, host)}));
        return ports;
    }

    api::ProbeRequest request{.timeout = 12};
    ClientSession session{request};
    Duration left = 12s;
};

TEST_F(Client, TriesEachRailOnceAndSharesOutTheTime) {
    hello(two_rails(1), PortList{two_rails(2)});
    const auto first = session.next_trial().value();
    EXPECT_EQ(first.silence, 1s);
    EXPECT_EQ(first.stop, 4s);
    EXPECT_EQ(first.limit, 10800ms);
    EXPECT_EQ(run(), "0>0");
    EXPECT_GT(session.next_trial()->stop, 7s);
    EXPECT_EQ(run(), "1>1");
    EXPECT_THAT(verdict(), IsEmpty());
    EXPECT_EQ(std::ranges::count(session.result().paths, true, &api::Path::ok), 2);
}

TEST_F(Client, ManyRailsDoNotShortenTheSilenceThatCountsAsAFault) {
    hello(many_rails(1), PortList{many_rails(2)});
    EXPECT_EQ(session.next_trial()->silence, 150ms);
    EXPECT_EQ(session.next_trial()->stop, 100ms);
}

TEST_F(Client, RailsThatHadNoTimeAreCountedAndBlameNobody) {
    left = 2500ms;
    hello(many_rails(1), PortList{many_rails(2)});
    run();
    run();
    run(Stage::open, [](Trial& trial) {
        trial.on_responder_lost(responder_failure(fail_errno("", ETIMEDOUT).value(), false), true);
    });
    EXPECT_THAT(verdict(), ElementsAre("timeout@local?"));
    EXPECT_EQ(session.result().findings[0].message, "there was time for only 2 of 80 rails");
}

TEST_F(Client, APeerWithoutPortsMustSayWhy) {
    hello(two_rails(1), PortList{.findings = {error_finding(Code::no_device, "")}});
    EXPECT_THAT(verdict(), ElementsAre("no_device@peer"));
    for (const auto& list : {std::optional<PortList>(), std::optional(PortList{})}) {
        hello(two_rails(1), list);
        EXPECT_THAT(verdict(), ElementsAre("unknown@peer"));
    }
}

TEST_F(Client, TriesAnotherPairingOnceEachRailHasHadItsFirst) {
    hello(two_rails(1), PortList{two_rails(2)});
    EXPECT_EQ(run(Stage::greet), "0>0");
    EXPECT_EQ(run(), "1>1");
    EXPECT_EQ(run(), "0>1");
    EXPECT_THAT(verdict(), ElementsAre("rdma_traffic_blocked@path?"));
    EXPECT_EQ(session.result().paths.at(0).peer.device, "mlx5_1");
}

TEST_F(Client, ReportsTheFirstChoiceWhenNoPairingWorks) {
    hello({infiniband(0, 1)}, PortList{{infiniband(0, 1), infiniband(1, 1), infiniband(2, 7)}});
    for (const char* ports : {"0>0", "0>1", "0>2"}) EXPECT_EQ(run(Stage::greet), ports);
    EXPECT_THAT(verdict(), ElementsAre("rdma_traffic_blocked@path"));
    EXPECT_EQ(session.result().paths.at(0).peer.device, "mlx5_0");
}

TEST_F(Client, TriesNoPairingThatHasNoRoute) {
    hello({roce(0, {"10.0.0.1"})}, PortList{{roce(0, {"10.0.0.2"}), roce(1, {"10.0.1.2"})}});
    run(Stage::greet);
    EXPECT_THAT(verdict(), ElementsAre("rdma_traffic_blocked@path"));
}

TEST_F(Client, TriesNoOtherPairingWhenTimeIsShort) {
    hello({roce(0, {"10.0.0.1"})}, PortList{two_rails(2)});
    left = 3900ms;
    run(Stage::greet);
    EXPECT_THAT(verdict(), ElementsAre("rdma_traffic_blocked@path"));
}

TEST_F(Client, BlamesTheDeadPortOfThePeerAndNotThePathToItsOther) {
    hello({roce(0, {"10.0.0.1"})}, PortList{{down(roce(0, {"10.0.0.2"})), roce(1, {"10.0.1.2"})}});
    EXPECT_EQ(run(Stage::greet), "0>1");
    EXPECT_THAT(verdict(), ElementsAre("port_down@peer"));
}

TEST_F(Client, StopsWhenTheResponderIsLost) {
    hello(two_rails(1), PortList{two_rails(2)});
    run(Stage::sizes, [](Trial& trial) {
        trial.on_responder_lost(responder_failure({Code::responder_busy}, true), false);
    });
    EXPECT_THAT(verdict(), ElementsAre("responder_busy@peer"));
}

TEST_F(Client, AfterAStallANewGreetingTellsLargeFramesFromADeadPath) {
    for (const auto second : {Stage::finished, Stage::greet}) {
        ClientSession fresh(request);
        fresh.on_hello({.survey = {{{roce(0, {"10.0.0.2"})}}}},
                       {{roce(0, {"10.0.0.1"})}, {"mlx5_0/1"}}, no_route, 12s);
        const auto pairing = fresh.next_trial()->pairing;
        fresh.on_result({.pairing = pairing,
                         .stage = Stage::sizes,
                         .path = {.mtu = 4096},
                         .silent = true,
                         .last_size = 2048,
                         .largest_passed = 1024},
                        4200ms);
        EXPECT_EQ(fresh.next_trial()->last, Stage::greet);
        EXPECT_EQ(fresh.next_trial()->silence, 1s);
        fresh.on_result({.pairing = pairing, .stage = second}, 2s);
        EXPECT_THAT(codes(fresh.result().findings),
                    ElementsAre(HasSubstr(second == Stage::finished ? "large_frames" : "blocked")));
    }
}

TEST_F(Client, ConnectsTwiceOnIwarp) {
    const auto iwarp = [](const char* address) {
        auto port = roce(0, {address});
        port.transport = host::Transport::iwarp;
        return port;
    };
    hello({iwarp("10.0.0.1")}, PortList{{iwarp("10.0.0.2")}});
    EXPECT_EQ(run(Stage::connect), "0>0");
    EXPECT_EQ(run(Stage::connect), "0>0");
    EXPECT_THAT(verdict(), ElementsAre("rdma_traffic_blocked@path"));
}

TEST_F(Client, NamesThePeersDeadPortAlthoughItsOtherServesBothRails) {
    auto peer = two_rails(2);
    peer[1] = down(peer[1]);
    hello(two_rails(1), PortList{peer});
    EXPECT_EQ(run(), "0>0");
    EXPECT_EQ(run(), "1>0");
    EXPECT_THAT(verdict(), ElementsAre("port_down@peer?"));
}

}  // namespace
}  // namespace rdmactl::probe
