// What each flow has done, and which of them are at fault. These functions are pure.
#pragma once

#include "api/flows.hpp"

namespace rdmactl::probe {

struct FlowRecord {
    uint32_t label = 0;
    bool is_greeted = false;  // a small message has come back
    uint32_t answered = 0;    // messages of the path's MTU
    uint32_t late = 0;        // of those: as slow as a retransmission, while others passed them
    uint32_t until_late = 0;  // how many were answered up to the first that was late
    uint32_t very_late = 0;   // so late that no queue in a busy host explains it
    double least_rtt_us = 0;
    double recent_rtt_us = 0;  // the least in the last pass, if it took part in that
    bool is_waiting = false;   // for an answer
    double silent_s = 0;  // for which its last message has been on its way, while others came back
    bool is_witness = false;  // that message was sent only to show that others come back

    bool is_lively() const { return answered > 0 && !is_waiting; }
};
using FlowRecords = std::vector<FlowRecord>;

// The shortest round trip of a flow that is well. It holds while up to three in four are slow.
double usual_rtt_us(const FlowRecords& flows);

// Whether the flow is worth a closer look.
bool may_lag(const FlowRecord& flow, double usual_us);

struct Losses {
    uint32_t messages = 0;
    uint32_t late = 0;
};

// The messages since an earlier record, by whether their flow had already been late when they were
// sent. Loss that all flows share makes no difference between the two.
struct LossComparison {
    Losses suspects;
    Losses controls;
    uint32_t very_late = 0;  // of both

    LossComparison(const FlowRecords& before, const FlowRecords& now);
    // Whether the suspects lose so many more that it is no chance.
    bool is_uneven() const;
};

struct Screening {
    FlowRecords flows;
    double usual_us = 0;  // also while those that lag were timed again
    bool loss_is_uneven = false;
    bool is_stuck = false;           // no flow carries a full packet any more
    bool first_has_stalled = false;  // before, as the trial's own flow, so it needs no long wait
};

// One for each flow. All are empty if none passes, for then the fault is the whole path's.
using FlowFaults = std::vector<std::optional<api::FlowFault>>;
FlowFaults judge_flows(const Screening& screening);

// Longer than two retransmissions of an adapter, whose timeout is half a second at least.
inline constexpr double dead_after_s = 1.2;

}  // namespace rdmactl::probe
