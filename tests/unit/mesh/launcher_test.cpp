// The agent, and the conversation with engines that misbehave. The real ones run in the lab.

#include "mesh/launcher.hpp"

#include <gmock/gmock.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include <atomic>
#include <thread>

#include "mesh/agent.hpp"
#include "temp_tree.hpp"

namespace rdmactl::mesh {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Puts shell scripts first in PATH.
class Engines : public testing::Test {
  protected:
    void SetUp() override {
        setenv("PATH", strf("{}:{}", tree_.directory(), path_).c_str(), 1);
        unsetenv("SLURM_JOB_ID");
        unsetenv("SLURM_JOB_NODELIST");
    }
    void TearDown() override { setenv("PATH", path_.c_str(), 1); }

    void script(const std::string& name, std::string_view body) const {
        tree_.write("/" + name,
                    strf("#!/bin/sh\n"
                         "hello() {{ echo \"$1: {0}{{\\\"protocol\\\":1}}\"; }}\n"
                         "passes() {{ echo \"$1: "
                         "{0}{{\\\"order\\\":$2,\\\"outcome\\\":{{\\\"ok\\\":true}}}}\"; }}\n"
                         "{1}\n",
                         report_prefix, body));
        chmod(tree_.root().path("/" + name).c_str(), 0755);
    }

    static Result<Results> mesh(Via via, const Strings& hosts, Duration timeout = 60s) {
        return run_mesh({via, join(hosts, ","), hosts, hosts},
                        {.probe = {.timeout = 0.001}, .host_timeout = timeout},
                        [](const std::string&) {});
    }

    // Real agents, in threads, behind a `clush` that only relays. The prober learns who calls.
    Result<Results> mesh_of_agents(int count, const std::function<bool(int, int)>& probe) const {
        const auto orders = tree_.root().path("/orders");
        const auto reports = tree_.root().path("/reports");
        EXPECT_EQ(mkfifo(orders.c_str(), 0600) | mkfifo(reports.c_str(), 0600), 0);
        script("clush", strf("cat {} & cat >{}; kill $!", reports, orders));
        const Fd to_engine(open(reports.c_str(), O_RDWR));
        const Deadline end(100s);

        Strings hosts;
        std::vector<std::pair<Fd, Fd>> links;
        links.reserve(count);
        std::vector<std::jthread> threads;
        for (int host = 0; host < count; ++host) {
            hosts.push_back(std::to_string(host));
            auto& link = links.emplace_back(socket_pair().value());
            threads.emplace_back([&, host] {
                (void)run_agent(link.second.get(), link.second.get(), [&](const auto& request) {
                    return api::ProbeReply{.ok = probe(host, std::stoi(request.hosts.at(0)))};
                });
                shutdown(link.second.get(), SHUT_RDWR);
            });
            threads.emplace_back([&, host] {
                Lines lines(max_report_size);
                for (std::string bytes;
                     read_some(link.first.get(), bytes, 4096, end).value_or(0) > 0; bytes.clear())
                    for (const auto& line : lines.feed(bytes))
                        (void)write_all(to_engine.get(), strf("{}: {}\n", host, line), end);
            });
        }
        threads.emplace_back([&] {
            const Fd from_engine(open(orders.c_str(), O_RDONLY));
            for (std::string bytes; read_some(from_engine.get(), bytes, 4096, end).value_or(0) > 0;
                 bytes.clear())
                for (const auto& link : links) (void)write_all(link.first.get(), bytes, end);
            for (const auto& link : links) shutdown(link.first.get(), SHUT_WR);
        });
        return mesh(Via::clush, hosts);
    }

  private:
    TempTree tree_;
    std::string path_ = getenv("PATH");
};

TEST_F(Engines, HostsThatCannotTakePartAreNamedAndTheRestGoOn) {
    script("clush", R"(
        echo 'a: Welcome to the cluster'; hello a; hello b
        echo 'c: rdmactl-mesh-exit 127'
        echo 'd: ssh: No route to host' >&2; echo 'clush: d: exited with exit code 255' >&2
        echo 'e: rdmactl: unknown command'; echo 'e: rdmactl-mesh-exit 2'
        echo 'f: rdmactl-mesh-report {"protocol":2}'
        echo 'g: rdmactl-mesh-report ['; hello stranger
        read -r setup; read -r order; passes a 1; passes b 1; read -r end)");
    const auto results = mesh(Via::clush, {"a", "b", "c", "d", "e", "f", "g"});
    ASSERT_TRUE(results) << results.error().message;
    const auto reply = blame(*results);
    EXPECT_EQ(reply.counts.passed, 1);
    Strings messages;
    for (const auto& suspect : reply.suspects)
        messages.push_back(suspect.host + " " + suspect.message);
    EXPECT_THAT(
        messages,
        ElementsAre("c does not have rdmactl installed", "d is unreachable: ssh: No route to host",
                    "e ended its part with status 2: rdmactl: unknown command",
                    HasSubstr("f has an rdmactl that"), HasSubstr("g has an rdmactl that")));
}

TEST_F(Engines, AgentsProbeEachPairOnceAndAStragglerHoldsNobodyUp) {
    constexpr int hosts = 24;
    constexpr int pairs = hosts * (hosts - 1) / 2;
    std::atomic<int> begun = 0;
    const auto results = mesh_of_agents(hosts, [&begun](int, int) {
        // The first probe lasts until most others are over, which strict rounds would never allow.
        const bool is_first = begun++ == 0;
        return !is_first || wait_until(Deadline(30s), [&begun] { return begun > pairs / 2; });
    });
    ASSERT_TRUE(results) << results.error().message;
    EXPECT_EQ(blame(*results).counts.passed, pairs);
    EXPECT_EQ(begun, pairs);
}

TEST_F(Engines, AgentsStopProbingAHostThatHasBeenSetAside) {
    std::atomic<int> failures = 0;
    // Fewer than ten pairs in a round, so that none overlaps and the count is certain.
    const auto results = mesh_of_agents(19, [&failures](int from, int to) {
        failures += from == 3 || to == 3 ? 1 : 0;
        return from != 3 && to != 3;
    });
    ASSERT_TRUE(results) << results.error().message;
    const auto reply = blame(*results);
    EXPECT_EQ(reply.suspect_nodeset, "3");
    EXPECT_EQ(reply.counts.passed, 18 * 17 / 2);
    int recorded = 0;
    results->for_each(
        [&](Pairing, const Cell& cell) { recorded += cell.has_failed ? cell.probes : 0; });
    EXPECT_EQ(failures, recorded);
    EXPECT_TRUE(results->set_aside[3]);
}

TEST_F(Engines, SilenceEndsAtTheDeadline) {
    script("clush", "hello a; hello b; while read -r line; do :; done");
    const auto results = mesh(Via::clush, {"a", "b", "c"}, 2s);
    ASSERT_TRUE(results) << results.error().message;
    EXPECT_EQ(results->absent.size(), 2);
    EXPECT_THAT(results->absent.at(2).message, HasSubstr("nothing started there"));
    EXPECT_THAT(results->absent.begin()->second.message, HasSubstr("fell silent"));
}

TEST_F(Engines, SrunRunsAgainWithoutTheHostThatSpoiledItsStep) {
    script("srun", R"(
        case "$*" in *--nodelist=a,b,c*)
            echo 'srun: error: Task launch for StepId=7.0 failed on node a: Socket timed out' >&2; exit 1
        esac
        echo ' 0: rdmactl-mesh-node c'; echo ' 1: rdmactl-mesh-node b'; hello ' 0'; hello ' 1'
        read -r setup; read -r order; passes ' 0' 1; passes ' 1' 1; read -r end)");
    const auto results = mesh(Via::srun, {"a", "b", "c"});
    ASSERT_TRUE(results) << results.error().message;
    EXPECT_EQ(results->absent.at(0).message, "is unreachable: Socket timed out");
    EXPECT_EQ(results->cell({1, 2}).verdict, Verdict::passed);
}

TEST_F(Engines, AFaultOfTheEngineBlamesNoHost) {
    script("srun", "echo 'srun: error: Invalid account' >&2; exit 1");
    EXPECT_THAT(mesh(Via::srun, {"a", "b"}).error().details,
                ElementsAre("srun: error: Invalid account"));
    script("clush", "hello a; hello b; read -r setup");
    EXPECT_EQ(mesh(Via::clush, {"a", "b"}).error().message, "clush ended during the test");
    script("clush", "for host in a b; do echo \"clush: $host: exited with exit code 255\"; done");
    EXPECT_EQ(mesh(Via::clush, {"a", "b"}).error().message, "clush could start rdmactl on no host");
}

TEST_F(Engines, TheNodesetIsCheckedAfterTheEngineExpandsIt) {
    script("clush", "");
    script(
        "nodeset",
        R"(case $2 in many*) seq -f n%.0f "${2#many}";; bad) echo 'Parse error' >&2; exit 1;; *) echo "$2";; esac)");
    const auto refusal = [](const std::optional<std::string>& nodeset) {
        const auto targets = find_targets(std::nullopt, nodeset);
        return targets || targets.error().code != Code::usage ? "" : targets.error().message;
    };
    EXPECT_EQ(find_targets(std::nullopt, strf("many{}", max_hosts))->names.size(), max_hosts);
    EXPECT_THAT(refusal(strf("many{}", max_hosts + 1)), HasSubstr("at most 16384 hosts"));
    EXPECT_THAT(refusal("a a"), HasSubstr("two hosts or more"));
    EXPECT_THAT(refusal("a b;c"), HasSubstr("'b;c' is not a host name"));
    EXPECT_THAT(refusal("--help"), HasSubstr("not a nodeset"));
    EXPECT_THAT(refusal("bad"), HasSubstr("Parse error"));
    EXPECT_THAT(refusal(std::nullopt), HasSubstr("needs a NODESET"));
}

TEST(Slurm, NodesThatSrunWouldWaitForAreRuledOut) {
    const Strings names{"idle", "silent", "draining", "down", "stranger"};
    const auto ruled_out = [&names](bool in_allocation) {
        Targets targets{Via::srun, "", names, names};
        apply_node_states(
            targets,
            "idle|10.0.0.1|idle|none\nsilent|silent|idle*|none\n"
            "draining|draining|draining|bad DIMM\ndown|down|down|moved\nother|other|down|x\n",
            in_allocation);
        EXPECT_EQ(targets.addresses[0], "10.0.0.1");
        Strings messages;
        for (const auto& [host, why] : targets.ruled_out) messages.push_back(why.message);
        return messages;
    };
    EXPECT_THAT(ruled_out(false),
                ElementsAre(HasSubstr("does not answer Slurm"), HasSubstr("draining (bad DIMM)"),
                            HasSubstr("down (moved)"), HasSubstr("no partition")));
    EXPECT_EQ(ruled_out(true).size(), 3);
}

TEST(Lines, DropsALongLineAndKeepsTheNext) {
    Lines lines(4);
    EXPECT_THAT(lines.feed("abcd\nabc"), ElementsAre("abcd"));
    EXPECT_THAT(lines.feed("de\nok\r\n\nx"), ElementsAre("ok", ""));
}

TEST(Agent, ALongReportFitsSlurmsLines) {
    const Report report{
        .outcome = Outcome{.finding = error_finding(Code::unknown, std::string(3000, 'x'))}};
    const auto text = encode(report);
    std::string json;
    for (const auto line : lines_of(text)) {
        EXPECT_LT(line.size(), 1000);
        json += line.substr(line.find(' ') + 1);
    }
    EXPECT_EQ(json, to_json(report));
}

}  // namespace
}  // namespace rdmactl::mesh
