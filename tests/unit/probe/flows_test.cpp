// Judging flows by their records. cluster/flows_test.cpp has the tracing.

#include <gmock/gmock.h>

#include <random>

#include "probe/flows/finding.hpp"
#include "probe/flows/record.hpp"

namespace rdmactl::probe {
namespace {

using api::FlowFault;

constexpr FlowRecord sound_flow{.is_greeted = true, .answered = 5, .least_rtt_us = 5};

std::optional<FlowFault> fault_beside_a_sound_one(const FlowRecord& flow,
                                                  bool loss_is_uneven = false) {
    return judge_flows({{sound_flow, flow}, 5, loss_is_uneven})[1];
}

TEST(Flows, EachFaultNeedsItsEvidence) {
    EXPECT_EQ(fault_beside_a_sound_one({.silent_s = 2}), FlowFault::dead);
    EXPECT_EQ(fault_beside_a_sound_one({.silent_s = 1}), std::nullopt);
    EXPECT_EQ(fault_beside_a_sound_one({.is_greeted = true, .silent_s = 2}),
              FlowFault::drops_large);
    EXPECT_EQ(fault_beside_a_sound_one({.answered = 13, .least_rtt_us = 200}), FlowFault::slow);
    EXPECT_EQ(fault_beside_a_sound_one({.answered = 5, .least_rtt_us = 200}), std::nullopt);
    EXPECT_EQ(fault_beside_a_sound_one({.answered = 13, .least_rtt_us = 50}), std::nullopt);
    EXPECT_EQ(fault_beside_a_sound_one({.answered = 9, .late = 1}, true), FlowFault::lossy);
    EXPECT_EQ(fault_beside_a_sound_one({.answered = 9, .late = 1}), std::nullopt);
    EXPECT_EQ(judge_flows({{{.silent_s = 2}, {.silent_s = 2}}}), FlowFaults(2))
        << "the whole path's";
}

TEST(Flows, TheTrialsOwnFlowNeedsNoSecondLongWait) {
    const FlowRecords flows{{.silent_s = 0.2}, {.silent_s = 0.2}, sound_flow};
    EXPECT_EQ(judge_flows({.flows = flows, .usual_us = 5, .first_has_stalled = true}),
              (FlowFaults{FlowFault::dead, {}, {}}));
}

// Half of the flows have been late before. It looks after every round, as the probe does.
bool looks_uneven(double suspects_loss, double controls_loss, unsigned seed,
                  bool is_very_late = true) {
    std::mt19937 random(seed);
    FlowRecords flows(24, sound_flow);
    for (size_t i = 0; i < 12; ++i) flows[i].late = 1;
    const auto before = flows;
    for (int round = 0; round < 100; ++round) {
        for (size_t i = 0; i < flows.size(); ++i) {
            ++flows[i].answered;
            if (std::bernoulli_distribution(i < 12 ? suspects_loss : controls_loss)(random) &&
                flows[i].late++ == 0)
                flows[i].until_late = flows[i].answered;
            if (is_very_late) flows[i].very_late = flows[i].late - before[i].late;
        }
        if (LossComparison(before, flows).is_uneven()) return true;
    }
    return false;
}

TEST(Flows, LossThatAllShareIsNotThatOfSome) {
    for (unsigned seed = 0; seed < 100; ++seed) {
        EXPECT_TRUE(looks_uneven(0.05, 0, seed));
        EXPECT_FALSE(looks_uneven(0.05, 0, seed, false));
        EXPECT_FALSE(looks_uneven(0.05, 0.05, seed));
        EXPECT_FALSE(looks_uneven(0.005, 0.005, seed));
    }
}

TEST(Flows, TheFindingClaimsNoMoreThanIsKnown) {
    const auto finding = [](FlowFault fault, double lag_us, bool pinned) {
        return flows_failing(
            {}, sum_up_flows({{.label = 1, .fault = fault, .lag_us = lag_us}, {.has_passed = true}},
                             pinned));
    };
    EXPECT_THAT(finding(FlowFault::dead, 0, true).message,
                testing::HasSubstr("from the ports 49153"));
    EXPECT_THAT(finding(FlowFault::dead, 0, false).message,
                testing::EndsWith("sampled and not pinned"));
    EXPECT_FALSE(finding(FlowFault::slow, 300, true).is_error());
    EXPECT_TRUE(finding(FlowFault::slow, 3000, true).is_error());
    EXPECT_THAT(too_few_flows({}, sum_up_flows({{}, {.has_passed = true}}, true))->message,
                testing::StartsWith("only 1 of 2 flows"));
}

}  // namespace
}  // namespace rdmactl::probe
