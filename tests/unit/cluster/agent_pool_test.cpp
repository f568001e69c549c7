// The conversation between the pool and its agents, with no process and a clock of our own.

#include "cluster/mesh/agent_pool.hpp"

#include <gmock/gmock.h>

#include "base/json.hpp"
#include "cluster/mesh/blame.hpp"

namespace rdmactl::mesh {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using State = AgentPool::State;

std::string from_agent(const std::string& label, const Report& report) {
    return strf("{}: rdmactl-mesh-report {}", label, to_json(report));
}

std::string greets(const std::string& label) {
    return from_agent(label, {.protocol = agent_protocol});
}

std::string passes(const std::string& label, int order) {
    return from_agent(label, {.order = order, .outcome = ProbeSummary{.ok = true}});
}

Strings numbers(int count) {
    Strings names;
    for (int host = 0; host < count; ++host) names.push_back(std::to_string(host));
    return names;
}

// A pool that has launched once. A probe may take 10 s, and a host be silent for 30 s more.
struct Mesh {
    Mesh(Via via, const Strings& hosts) : targets{via, "", hosts, hosts} {
        EXPECT_EQ(pool.launch(now).value(), hosts);
    }

    // The launcher prints these lines, `after` from now.
    State hear(const Strings& lines, Duration after = 0ms) {
        const auto heard = pool.on_output(lines, true, now += after);
        EXPECT_TRUE(heard) << heard.error().message;
        return pool.state();
    }

    void greet_all() {
        for (const auto& name : targets.names) hear({greets(name)});
        ASSERT_EQ(pool.state(), State::idle);
    }

    // 0 probes 1, 2 probes 3, and so on.
    void begin_neighbours(bool may_overlap = false) {
        Round round{.may_overlap = may_overlap};
        for (HostId host = 0; host + 1 < results.size(); host += 2)
            round.pairs.push_back({host, host + 1});
        pool.begin(round, now);
    }

    Strings absent() const {
        Strings messages;
        for (const auto& [host, why] : results.absent)
            messages.push_back(strf("{} {}", results.name(host), why.message));
        return messages;
    }

    // A whole test with the product's own agents.
    void run_agents(const std::function<bool(HostId, HostId)>& passes) {
        std::vector<MeshAgent> agents;
        for (const auto& name : targets.names)
            hear({from_agent(name, agents.emplace_back(agents.size() + 100).greeting())});
        const auto schedule = shuffled_schedule(results, 1);
        pool.set_up(schedule);
        const auto run_round = [&](const Round& round) {
            pool.begin(round, now);
            const auto orders = split(pool.take_orders(), "\n");
            Strings reports;
            for (HostId host = 0; host < results.size(); ++host) {
                const auto probe = [&](const api::ProbeRequest& request) {
                    return api::ProbeReply{.ok = passes(host, std::stoi(request.hosts.at(0)))};
                };
                for (const auto& order : orders) EXPECT_TRUE(agents[host].on_line(order).value());
                while (agents[host].has_work())
                    reports.push_back(
                        from_agent(results.name(host), agents[host].probe_next(probe)));
            }
            EXPECT_EQ(hear(reports, 1s), State::idle);
            return Result<>{};
        };
        EXPECT_TRUE(run_rounds(results, schedule, {}, run_round));
    }

    Targets targets;
    MeshOptions options;
    Results results{targets.names};
    AgentPool pool{targets, options, results};
    Duration now = 1h;
};

TEST(AgentPool, AgentsProbeEachPairOnce) {
    Mesh mesh(Via::clush, numbers(7));
    std::multiset<std::pair<HostId, HostId>> probed;
    mesh.run_agents([&probed](HostId from, HostId to) {
        return probed.count(*probed.insert(std::minmax(from, to))) == 1;
    });
    EXPECT_EQ(probed.size(), 21);
    EXPECT_EQ(blame(mesh.results).counts.passed, 21);
}

TEST(AgentPool, AgentsStopProbingAHostThatHasBeenSetAside) {
    Mesh mesh(Via::clush, numbers(24));
    int failures = 0;
    mesh.run_agents([&failures](HostId from, HostId to) {
        failures += from == 3 || to == 3 ? 1 : 0;
        return from != 3 && to != 3;
    });
    EXPECT_TRUE(mesh.results.set_aside[3]);
    const auto reply = blame(mesh.results);
    EXPECT_EQ(reply.suspect_nodeset, "3");
    EXPECT_EQ(reply.counts.passed, 23 * 22 / 2);
    int recorded = 0;
    mesh.results.for_each(
        [&](HostPair, const Cell& cell) { recorded += cell.has_failed ? cell.probes : 0; });
    EXPECT_EQ(failures, recorded);
}

TEST(AgentPool, HostsThatCannotTakePartAreNamedAndTheRestGoOn) {
    Mesh mesh(Via::clush, {"a", "b", "c", "d", "e", "f", "g"});
    EXPECT_EQ(mesh.hear({"a: Welcome to the cluster", greets("a"), greets("b"), greets("stranger"),
                         "c: rdmactl-mesh-exit 127", "d: ssh: No route to host",
                         "clush: d: exited with exit code 255", "e: rdmactl: unknown command",
                         "e: rdmactl-mesh-exit 2", from_agent("f", {.protocol = 2})}),
              State::starting);
    EXPECT_EQ(mesh.pool.start_progress(), "Starting through clush: 6 of 7 hosts");
    EXPECT_EQ(mesh.hear({"g: rdmactl-mesh-report ["}), State::idle);
    EXPECT_THAT(
        mesh.absent(),
        ElementsAre("c does not have rdmactl installed", "d is unreachable: ssh: No route to host",
                    "e ended its part with status 2: rdmactl: unknown command",
                    HasSubstr("f has an rdmactl that"), HasSubstr("g has an rdmactl that")));
}

TEST(AgentPool, EachHostThatStartsGivesTheRestMoreTime) {
    Mesh mesh(Via::clush, {"a", "b", "c"});
    EXPECT_EQ(mesh.hear({greets("a")}, 29s), State::starting);
    EXPECT_EQ(mesh.hear({greets("b")}, 29s), State::starting);
    EXPECT_EQ(mesh.hear({"c: still logging in"}, 29900ms), State::starting);
    EXPECT_EQ(mesh.pool.timeout(), 100ms);
    EXPECT_EQ(mesh.hear({}, 100ms), State::idle);
    EXPECT_THAT(mesh.absent(), ElementsAre(HasSubstr("c is unreachable: nothing started there")));
}

TEST(AgentPool, AnOverdueAgentIsDroppedAndTheOthersAreTold) {
    Mesh mesh(Via::clush, numbers(4));
    mesh.greet_all();
    mesh.begin_neighbours();
    EXPECT_EQ(mesh.hear({passes("0", 1)}, 39s), State::probing);
    EXPECT_EQ(mesh.hear({}, 1s), State::idle);
    EXPECT_THAT(mesh.absent(), ElementsAre("2 is unreachable: it fell silent during the test"));
    mesh.pool.begin({.pairs = {{0, 3}}}, mesh.now);
    EXPECT_THAT(mesh.pool.take_orders(), HasSubstr(R"("leaving":[2])"));
}

TEST(AgentPool, ReportsThatNobodyAskedForAreIgnored) {
    Mesh mesh(Via::clush, numbers(2));
    mesh.greet_all();
    mesh.begin_neighbours();
    EXPECT_EQ(mesh.hear({passes("1", 1), passes("0", 7), passes("9", 1)}), State::probing);
    EXPECT_EQ(mesh.hear({passes("0", 1), passes("0", 1)}), State::idle);
    EXPECT_EQ(mesh.results.cell({0, 1}).probes, 1);
}

TEST(AgentPool, AStragglerGetsAsLongAgainAndThenCatchesUp) {
    Mesh mesh(Via::clush, numbers(20));
    mesh.greet_all();
    mesh.begin_neighbours(true);
    Strings nine;
    for (int host = 2; host < 20; host += 2) nine.push_back(passes(std::to_string(host), 1));
    EXPECT_EQ(mesh.hear(nine, 2s), State::probing);
    EXPECT_EQ(mesh.hear({}, 1999ms), State::probing);
    EXPECT_EQ(mesh.hear({}, 1ms), State::idle);

    mesh.pool.begin({.pairs = {{0, 2}}}, mesh.now);
    EXPECT_EQ(mesh.hear({passes("0", 1)}, 30s), State::probing);
    EXPECT_EQ(mesh.hear({}, 30s), State::probing);  // each report renews its time
    EXPECT_EQ(mesh.hear({passes("0", 2)}), State::idle);
    EXPECT_EQ(blame(mesh.results).counts.passed, 11);
}

TEST(AgentPool, SrunRunsAgainWithoutTheHostThatFailedItsStep) {
    Mesh mesh(Via::srun, {"a", "b", "c"});
    EXPECT_EQ(mesh.hear({" 0: rdmactl-mesh-node b", greets(" 0"),
                         "srun: error: Task launch for StepId=7.0 failed on node a: Timed out"}),
              State::starting);
    EXPECT_EQ(mesh.hear({}, 1s), State::must_launch);
    EXPECT_THAT(mesh.pool.launch(mesh.now).value(), ElementsAre("b", "c"));
    EXPECT_EQ(mesh.hear({" 0: rdmactl-mesh-node c", " 1: rdmactl-mesh-node b", greets(" 0"),
                         greets(" 1")}),
              State::idle);
    mesh.pool.begin({.pairs = {{2, 1}}}, mesh.now);
    EXPECT_EQ(mesh.hear({passes(" 0", 1)}), State::idle);
    EXPECT_THAT(mesh.absent(), ElementsAre("a is unreachable: Timed out"));
    EXPECT_EQ(mesh.results.cell({1, 2}).state, PairState::passed);
}

TEST(AgentPool, SrunRunsAtMostFourTimes) {
    Mesh mesh(Via::srun, numbers(8));
    for (int host = 0; host < 4; ++host) {
        const auto line = strf("srun: error: Task launch for 7.0 failed on node {}: x", host);
        EXPECT_TRUE(mesh.pool.on_output({line}, false, mesh.now));
        EXPECT_EQ(mesh.pool.launch(mesh.now).has_value(), host < 3);
    }
}

TEST(AgentPool, AFaultOfTheLauncherBlamesNoHost) {
    Mesh refused(Via::srun, {"a", "b"});
    EXPECT_THAT(refused.pool.on_output({"srun: Invalid account"}, false, 1h).error().details,
                ElementsAre("srun: Invalid account"));

    Mesh mesh(Via::clush, numbers(6));
    mesh.greet_all();
    mesh.begin_neighbours();
    EXPECT_EQ(mesh.pool.on_output({}, false, 1h).error().message, "clush ended during the test");
    EXPECT_EQ(mesh.pool.on_output({}, true, 2h).error().message, "clush has stopped relaying");
    EXPECT_THAT(mesh.absent(), IsEmpty());
}

TEST(AgentPool, FailsWhenNoHostStarts) {
    Mesh mesh(Via::clush, {"a", "b"});
    EXPECT_EQ(mesh.hear({"a: rdmactl-mesh-exit 127", "clush: b: exited with exit code 255"}),
              State::must_launch);
    const auto error = mesh.pool.launch(mesh.now).error();
    EXPECT_EQ(error.message, "clush could start rdmactl on no host");
    EXPECT_EQ(error.details.size(), 2);
}

TEST(Agent, CallsOffAQueuedProbeOfAHostThatHasLeft) {
    MeshAgent agent(7);
    for (const auto& line : {to_json(mesh::Setup{{{0, "a", 7}, {1, "b", 8}}}),
                             to_json(Order{.id = 1, .round = 0}), to_json(Order{.leaving = {1}})})
        EXPECT_TRUE(agent.on_line(line).value());
    ASSERT_TRUE(agent.has_work());
    EXPECT_FALSE(agent.probe_next({}).outcome);
    EXPECT_FALSE(MeshAgent(9).on_line(to_json(mesh::Setup{{{0, "a", 7}}})).value());
}

}  // namespace
}  // namespace rdmactl::mesh
