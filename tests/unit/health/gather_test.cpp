#include <gmock/gmock.h>

#include <csignal>

#include "fake_facts.hpp"
#include "health/observe.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Source raising(int signal, Duration limit) {
    return {"a sick source", Check::cgroup,
            [signal](const Facts&, const Call&) {
                raise(signal);
                return Facts{};
            },
            limit};
}

TEST(Gather, ASourceThatHangsCrashesOrIsDeniedCostsOnlyItsOwnFacts) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .state = "1: DOWN"}.add(tree);
    const Source denied{"a secret", Check::memlock, [](const Facts&, const Call&) {
                            return Result<Facts>(fail_errno("open", EACCES));
                        }};
    const auto facts =
        gather({raising(SIGSTOP, 100ms), raising(SIGKILL, 60s), denied, hardware_source()},
               {.root = tree.root(), .deadline = Deadline(60s)});
    EXPECT_THAT(codes_in(facts), ElementsAre("port_down", "unknown?", "unknown?", "unknown?"));
    const auto findings = evaluate(facts);
    EXPECT_THAT(findings.at(1).message, HasSubstr("did not finish in time"));
    EXPECT_THAT(findings.at(2).message, HasSubstr("crashed"));
    EXPECT_EQ(findings.at(3).message, "could not check a secret: open: Permission denied");
}

TEST(Gather, SoDoesOneThatSharesAChild) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .state = "1: DOWN"}.add(tree);
    for (auto source : {raising(SIGSTOP, 100ms), raising(SIGKILL, 60s)}) {
        source.isolation = Isolation::shared_child;
        const auto facts = observe({.root = tree.root(), .deadline = Deadline(60s)}, {source});
        EXPECT_EQ(facts.ports().size(), 1U);
        EXPECT_TRUE(facts.modules);
        ASSERT_EQ(facts.unread.size(), 1U);
        EXPECT_THAT(facts.unread[0].error.message, HasSubstr("a sick source"));
    }
}

TEST(Gather, AStageThatHangsLeavesTimeForTheNext) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    const auto facts = gather_in_stages({[](auto&) { return Sources{raising(SIGSTOP, 1h)}; },
                                         [](auto&) { return Sources{hardware_source()}; }},
                                        {.root = tree.root(), .deadline = Deadline(6s)});
    EXPECT_EQ(facts.ports().size(), 1U);
    EXPECT_EQ(facts.unread.size(), 1U);
}

TEST(Gather, AHostWhoseDevicesCannotBeReadIsNotHealthy) {
    auto devices = hardware_source();
    devices.read = raising(SIGKILL, 60s).read;
    const auto facts = gather({devices}, {.deadline = Deadline(60s)});
    EXPECT_THAT(codes_in(facts), ElementsAre("unknown"));
}

TEST(Facts, GiveTheSameVerdictAfterARoundTripThroughJson) {
    const TempTree tree;
    FakeAdapter{"mlx5_0", 1}.add(tree);
    const auto facts = facts_of(tree, "EXPECT_RATE=400\nSM_PRIORITY=high");
    EXPECT_THAT(codes_in(facts), ElementsAre("link_degraded", "bad_config?"));
    EXPECT_EQ(evaluate(from_json<Facts>(to_json(facts)).value()), evaluate(facts));
}

}  // namespace

}  // namespace rdmactl::health
