#include <gmock/gmock.h>
#include <sys/file.h>

#include "config/config.hpp"
#include "health/verdict.hpp"
#include "host/marker.hpp"
#include "monitor/tick.hpp"
#include "temp_tree.hpp"
#include "views/metrics/metrics.hpp"

namespace rdmactl::monitor {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using namespace health;

Moment at(int seconds) {
    return {1'000'000 + seconds, 100.0 + seconds};
}

Strings messages(const Changes& changes) {
    Strings all;
    for (const auto& change : changes) all.push_back(change.message);
    return all;
}

Facts facts_at(const History& history, int seconds) {
    Facts facts{.now = at(seconds), .history = history, .hardware = DeviceFacts{}};
    facts.history->started = true;
    return facts;
}

Findings findings_at(const History& history, int seconds) {
    return evaluate(facts_at(history, seconds));
}

api::ProbeReply probed(const std::string& host, std::optional<Code> failure = {}) {
    api::ProbeReply reply{.hosts = {{host, !failure}}};
    if (failure)
        reply.hosts[0].findings = {error_finding(*failure, std::string(name_of(*failure)))};
    if (!failure)
        reply.paths = {{.host = host,
                        .ok = true,
                        .local = {"mlx5_0", 1},
                        .iterations = 3,
                        .rtt_us = {.p50 = 2.5},
                        .histogram = {{2.49, 2.51, 2}, {3e6, 3e6, 1}}}};
    return reply;
}

TEST(Peers, FlowsTakeTurnsAndABadOneIsKept) {
    History history;
    const auto first = flows_to_try(history, {"a"});
    auto failing = probed("a", Code::flows_failing);
    failing.paths = {{.host = "a",
                      .local = {"mlx5_0", 1},
                      .flows = api::Flows{.failed = 1, .failing = {{first[2]}}}}};
    due_peers(history, {"a"}, 0);
    EXPECT_THAT(need_all_flows(history, failing), ElementsAre("a"));
    observe_probe(history, failing, at(0));
    EXPECT_TRUE(history.peers["a"].was_reached());
    EXPECT_THAT(need_all_flows(history, failing), IsEmpty());
    observe_probe(history, probed("a", Code::peer_unreachable), at(1));
    EXPECT_THAT(flows_to_try(history, {"a"}),
                ElementsAre(first[0] + 8, first[1] + 8, first[2] + 8, first[3] + 8, first[2]));
    observe_probe(history, probed("a"), at(2));
    EXPECT_EQ(flows_to_try(history, {"a"}).size(), first.size());
}

TEST(Ports, AFaultAndItsEndAreEachAnnouncedOnce) {
    History history;
    const auto look = [&history](host::PortState state) {
        auto facts = facts_at(history, 0);
        facts.hardware->devices = {{.ports = {{.device = "mlx5_0",
                                               .port = 1,
                                               .state = state,
                                               .physical_state = "Polling",
                                               .link_layer = host::LinkLayer::infiniband,
                                               .transport = host::Transport::infiniband}}}};
        return messages(observe_host(history, facts));
    };
    EXPECT_THAT(look(host::PortState::active), IsEmpty());
    EXPECT_THAT(look(host::PortState::down),
                ElementsAre("mlx5_0/1 is down: its physical state is Polling"));
    EXPECT_THAT(troubles_of(history, false), IsEmpty()) << "the recorder sees it for itself";
    EXPECT_THAT(look(host::PortState::down), IsEmpty());
    EXPECT_THAT(look(host::PortState::active),
                ElementsAre(HasSubstr("no longer so: mlx5_0/1 is down")));
}

TEST(Peers, AFailingOneGoesToTheRecordAndItsNameMayBePrivate) {
    History history;
    observe_probe(history, probed("vault", Code::packet_loss), at(0));
    EXPECT_THAT(troubles_of(history, false).at("packet_loss vault").message, HasSubstr("vault"));
    const auto hidden = troubles_of(history, true).at("packet_loss vault");
    EXPECT_THAT(hidden.message, Not(HasSubstr("vault")));
    EXPECT_THAT(hidden.whole_message(), HasSubstr("vault"));
}

TEST(Peers, EachChangeOfCauseIsAnnouncedOnceAndBusyIsNoChange) {
    History history;
    const auto probe = [&history](int seconds, std::optional<Code> failure = {}) {
        return messages(observe_probe(history, probed("b", failure), at(seconds)));
    };
    EXPECT_THAT(probe(0), IsEmpty());
    EXPECT_THAT(probe(1, Code::responder_busy), IsEmpty());
    EXPECT_THAT(probe(2, Code::port_down), ElementsAre("peer b fails: port_down"));
    EXPECT_THAT(probe(3, Code::port_down), IsEmpty());
    EXPECT_EQ(history.peers["b"].latest.since, at(2).unix_s);
    EXPECT_THAT(probe(4, Code::peer_unreachable), ElementsAre("peer b fails: peer_unreachable"));
    EXPECT_THAT(probe(5), ElementsAre("peer b is healthy again"));
    EXPECT_EQ(history.peers["b"].probes, 5);
    EXPECT_EQ(history.peers["b"].failures, 3);
}

TEST(Peers, ThoseWithOneCauseShareAWarningAndOldResultsSaySo) {
    History history{.checked = at(0), .interval_s = 60};
    for (const char* host : {"n2", "n1"})
        observe_probe(history, probed(host, Code::packet_loss), at(0));
    observe_probe(history, probed("cut off by our own port", Code::port_down), at(0));
    const auto findings = findings_at(history, 1);
    ASSERT_EQ(findings.size(), 1);
    EXPECT_FALSE(has_error(findings));
    EXPECT_THAT(findings[0].message, HasSubstr("n[1-2]"));
    EXPECT_THAT(findings_at(history, 3600).back().message, HasSubstr("has not run for 3600 s"));
}

TEST(Peers, TheLongestWaitingGoFirstAndThisHostNever) {
    History history;
    for (const auto& [host, seconds] :
         {std::pair{"gone", 0}, {"older", 1}, {"old", 2}, {"fresh", 9}})
        observe_probe(history, probed(host), at(seconds));
    EXPECT_THAT(due_peers(history, {"fresh", "old", "older", "new"}, at(5).uptime_s),
                ElementsAre("new", "older", "old"));
    EXPECT_FALSE(history.peers.contains("gone"));
    EXPECT_THAT(other_hosts({"N1", "n1.lab", "n10", "n1-ib"}, "n1"), ElementsAre("n10", "n1-ib"));
    EXPECT_EQ(tick_seconds(5), 5);
    EXPECT_EQ(tick_seconds(90), 45);
    EXPECT_EQ(tick_seconds(3600), 60);
}

TEST(Metrics, UseBaseUnitsCumulativeBucketsAndEscapedLabels) {
    constexpr auto infiniband = host::Transport::infiniband;
    Facts facts{.history = History{}, .opensm_units = host::OpensmUnits{{"ours", {}}}};
    facts.hardware = {
        {{.ports = {{.device = "a\"\\\n\xff", .port = 1, .rate_gbps = 200},
                    {.device = "mlx5_0", .port = 1, .transport = infiniband, .guid = "ours"},
                    {.device = "mlx5_1", .port = 1, .transport = infiniband}}}}};
    facts.memlock = health::MemlockFacts{{.login = {.soft_bytes = 65536}}};
    facts.subnets = {{"mlx5_0/1", {.local_manager = mad::Manager{.state = mad::SmState::standby}}}};
    facts.subnet_errors["mlx5_1/1"] = {};
    observe_probe(*facts.history, probed("b"), at(0));
    observe_probe(*facts.history, probed("c", Code::no_device), at(0));
    const auto text = metrics::metrics_text(facts, {});
    for (const char* line : {
             R"(port_rate_bytes_per_second{device="a\"\\\\x0a\\xff",port="1"} 25000000000)",
             R"(stack_state{state="degraded"} 1)",
             R"(sm_state{device="mlx5_0",port="1",state="standby"} 1)",
             R"(sm_master_present{device="mlx5_0",port="1"} 0)",
             R"(memlock_limit_bytes{launcher="login"} 65536)",
             R"(memlock_need_bytes +Inf)",
             R"(probe_success{peer="b"} 1)",
             R"(probe_failure_info{peer="c",code="no_device",where="local"} 1)",
             R"(probe_path_round_trip_seconds{peer="b",device="mlx5_0",port="1"} 2.5e-06)",
             R"(probe_round_trip_seconds_bucket{device="mlx5_0",port="1",le="2e-06"} 0)",
             R"(probe_round_trip_seconds_bucket{device="mlx5_0",port="1",le="1"} 2)",
             R"(probe_round_trip_seconds_bucket{device="mlx5_0",port="1",le="+Inf"} 3)",
             R"(probe_round_trip_seconds_sum{device="mlx5_0",port="1"} 3.000005)",
         })
        EXPECT_THAT(text, HasSubstr(strf("\nrdmactl_{}\n", line)));
    EXPECT_THAT(text, Not(HasSubstr(R"(sm_master_present{device="mlx5_1")")));
}

TEST(Metrics, PublishingFollowsNoLinkAndReplacesOnlyOurOwn) {
    const TempTree tree{{"/secret", "kept"}, {"/text/rdmactl.prom", "rdmactl_old 1\n"}};
    tree.link("/link.prom", "text/rdmactl.prom");
    tree.link("/text/.rdmactl.prom.rdmactl-new", "../secret");
    for (const auto* const path : {"/secret", "/link.prom", "/text"}) {
        EXPECT_FALSE(metrics::publish(tree.root(), path, "new")) << path;
        metrics::withdraw(tree.root(), path);
        EXPECT_TRUE(tree.root().exists(path));
    }
    EXPECT_TRUE(metrics::publish(tree.root(), "/text/rdmactl.prom", "new"));
    EXPECT_EQ(tree.root().read("/secret"), "kept");
    EXPECT_EQ(tree.root().read("/text/rdmactl.prom"), "new");
    EXPECT_THAT(tree.root().list("/text"), ElementsAre("rdmactl.prom"));
}

class Tick : public testing::Test {
  protected:
    Result<std::optional<Duration>> turn() {
        said.clear();
        return tick({.root = tree.root(), .deadline = Deadline(60s)},
                    [this](const Change& change) { said.push_back(change.message); });
    }

    TempTree tree{
        {"/sys/class/infiniband/mlx5_0/ports/1/state", "4: ACTIVE\n"},
        {"/proc/modules", "ib_core 1 0 - Live\nib_uverbs 1 0 - Live\nrdma_ucm 1 0 - Live\n"},
        {"/text/other.prom", ""}};
    Strings said;
};

TEST_F(Tick, WritesNothingUntilAKeyIsSetAndCleansUpAfterIt) {
    EXPECT_EQ(turn().value(), std::nullopt);
    EXPECT_FALSE(tree.root().exists("/run"));

    tree.write(config::main_file, "METRICS_FILE=/text/a.prom\nMONITOR_INTERVAL=10\n");
    EXPECT_THAT(turn().value(),
                testing::Optional(testing::AllOf(testing::Ge(4500ms), testing::Le(11s))));
    EXPECT_FALSE(load_history(tree.root()).value().started) << "the stack is not started";
    tree.write(config::main_file, "METRICS_FILE=/text/b.prom\n");
    ASSERT_TRUE(turn());
    EXPECT_THAT(tree.root().list("/text"), ElementsAre("b.prom", "other.prom"));

    tree.write(config::main_file, "");
    EXPECT_EQ(turn().value(), std::nullopt);
    EXPECT_THAT(tree.root().list("/text"), ElementsAre("other.prom"));
    EXPECT_FALSE(tree.root().exists(history_file));
}

TEST_F(Tick, RemembersAcrossTurnsAndSurvivesADamagedFile) {
    tree.write(config::main_file, "METRICS_FILE=/missing/a.prom\nRESPONDER=no\n");
    tree.write(history_file, "{\"ports\": [1,");
    ASSERT_TRUE(host::write_marker(tree.root(), {.started = true}));
    ASSERT_TRUE(turn());
    EXPECT_THAT(said,
                ElementsAre(HasSubstr("METRICS_FILE is not fresh: cannot write /missing/a.prom")));
    tree.write("/sys/class/infiniband/mlx5_0/ports/1/state", "1: DOWN\n");
    ASSERT_TRUE(turn());
    EXPECT_THAT(said, ElementsAre(HasSubstr("mlx5_0/1 is down")));
    ASSERT_TRUE(turn());
    EXPECT_THAT(said, IsEmpty());
}

TEST_F(Tick, DoesNotJoinATurnThatIsStuck) {
    tree.write(config::main_file, "METRICS_FILE=/text/a.prom\n");
    ASSERT_TRUE(turn());
    const Fd lock(open(tree.root().path(strf("{}/lock", monitor_directory)).c_str(), O_RDONLY));
    ASSERT_EQ(flock(lock.get(), LOCK_EX), 0);
    EXPECT_EQ(turn().error().code, Code::busy);
}

}  // namespace
}  // namespace rdmactl::monitor
