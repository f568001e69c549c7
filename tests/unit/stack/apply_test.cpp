// Taking the steps of a plan, and undoing them.
#include "stack/apply.hpp"

#include <gmock/gmock.h>

#include <csignal>

#include "base/child.hpp"
#include "temp_tree.hpp"

namespace rdmactl::stack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

std::vector<Outcome> outcomes(const StackPlan& plan) {
    std::vector<Outcome> found;
    for (const auto& step : plan.steps) found.push_back(step.outcome);
    return found;
}

// Notes each action as "unload ib_core", and fails those that it is told to.
struct ActionLog {
    std::map<std::string, Code> failing;
    Strings performed;

    Result<> take(StackPlan& plan, OnFailure on_failure) {
        return take_steps(plan, on_failure, {}, [this](const action::Any& any) -> Result<Effect> {
            const auto shown = Step{any}.for_reply();
            const auto title = strf("{} {}", name_of(shown.action), shown.subject);
            performed.push_back(title);
            if (failing.contains(title)) return fail(failing.at(title), "cannot " + title);
            return Effect{};
        });
    }
};

StackPlan a_stop() {
    return {.steps = {Step{action::HoldModules{}}, Step{action::SuspendSm{{"0x1", "mlx5_0/1"}}},
                      Step{action::StopUnit{"ibacm.service"}},
                      Step{action::RemoveDevice{{"rxe_eth0", "rxe", "eth0"}}},
                      Step{action::Unload{"extra"}, Outcome::kept}, Step{action::Unload{"ib_umad"}},
                      Step{action::Unload{"ib_uverbs"}}, Step{action::Unload{"ib_core"}}}};
}

TEST(Apply, AFailedStopIsUndoneInReverseButKeepsTheHold) {
    auto plan = a_stop();
    ActionLog log{{{"unload ib_uverbs", Code::module_in_use}}};
    EXPECT_EQ(log.take(plan, OnFailure::roll_back).error().code, Code::module_in_use);
    EXPECT_THAT(Strings(log.performed.begin() + 5, log.performed.end()),
                ElementsAre("unload ib_uverbs", "load ib_umad", "add_device rxe_eth0",
                            "start_unit ibacm.service", "start_sm mlx5_0/1"));
    EXPECT_THAT(outcomes(plan),
                ElementsAre(Outcome::done, Outcome::undone, Outcome::undone, Outcome::undone,
                            Outcome::kept, Outcome::undone, Outcome::failed, Outcome::skipped));
    EXPECT_EQ(plan.steps[6].for_reply().detail, "cannot unload ib_uverbs");
}

TEST(Apply, ARollbackNamesWhatItCannotUndoAndGoesOn) {
    auto plan = a_stop();
    ActionLog log{{{"unload ib_core", Code::module_in_use}, {"load ib_umad", Code::module_failed}}};
    EXPECT_THAT(log.take(plan, OnFailure::roll_back).error().details,
                ElementsAre("could not restore ib_umad: cannot load ib_umad"));
    EXPECT_EQ(plan.steps[5].outcome, Outcome::done);
    EXPECT_EQ(plan.steps[1].outcome, Outcome::undone);
}

TEST(Apply, AStartGoesOnAndReturnsTheFirstFailureThatMatters) {
    StackPlan plan{.steps = {Step{.action = action::Load{"saved"}, .optional = true},
                             Step{action::StartSm{}}, Step{action::Load{"ib_srp"}},
                             Step{action::Load{"ib_iser"}}, Step{action::Load{"ib_ipoib"}}}};
    ActionLog log{{{"load saved", Code::module_failed},
                   {"start_sm opensm", Code::not_infiniband},
                   {"load ib_srp", Code::module_failed},
                   {"load ib_iser", Code::module_blocked}}};
    EXPECT_EQ(log.take(plan, OnFailure::carry_on).error().message, "cannot load ib_srp");
    EXPECT_THAT(outcomes(plan), ElementsAre(Outcome::skipped, Outcome::skipped, Outcome::failed,
                                            Outcome::failed, Outcome::done));
    EXPECT_EQ(plan.findings.size(), 2U);
    EXPECT_FALSE(has_error(plan.findings));
}

TEST(Apply, EditsTheFilesOfAnImage) {
    const TempTree tree;
    const Call call{.root = tree.root()};
    StackPlan plan{.steps = {Step{action::DenyModules{{"ib_srp"}}},
                             Step{action::SetKey{config::Key::soft_roce, "eth0 eth1"}},
                             Step{action::SetEnabled{true}}}};
    ASSERT_TRUE(stack::apply(plan, OnFailure::roll_back, call, nullptr));
    EXPECT_THAT(call.root.read(host::refused_file).value(), HasSubstr("\nblacklist ib_srp\n"));
    EXPECT_EQ(call.root.read(config::main_file), "SOFT_ROCE='eth0 eth1'\n");
    EXPECT_TRUE(host::is_enabled(call.root));

    plan.steps = {Step{action::DenyModules{}}};
    ASSERT_TRUE(stack::apply(plan, OnFailure::roll_back, call, nullptr));
    EXPECT_FALSE(call.root.exists(host::refused_file));
}

TEST(Apply, SignalsOnlyProcessesThatStillHoldADevice) {
    auto holder = Child::start({.argv = {"sleep", "600"}});
    auto other = Child::start({.argv = {"sleep", "600"}});
    ASSERT_TRUE(holder && other);
    // The tree goes on showing the holder, as /proc would for one that is stuck in the kernel.
    const TempTree tree{{"/sys/class/infiniband_verbs/uverbs0/dev", "231:192\n"},
                        {strf("/proc/{}/maps", holder->pid()), "0-1 /dev/infiniband/uverbs0\n"}};
    StackPlan plan{
        .steps = {Step{action::EndProcess{holder->pid()}}, Step{action::EndProcess{other->pid()}}}};
    const Call call{.root = tree.root(), .deadline = Deadline(100ms)};
    EXPECT_THAT(stack::apply(plan, OnFailure::roll_back, call, nullptr).error().message,
                HasSubstr("survives SIGKILL"));
    EXPECT_THAT(outcomes(plan), ElementsAre(Outcome::failed, Outcome::done));
    EXPECT_THAT(holder->wait(Deadline(60s)).value(), testing::AnyOf(128 + SIGTERM, 128 + SIGKILL));
    EXPECT_FALSE(other->wait(Deadline(0ms)));
}

}  // namespace
}  // namespace rdmactl::stack
