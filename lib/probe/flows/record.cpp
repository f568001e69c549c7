#include "probe/flows/record.hpp"

#include <cmath>

namespace rdmactl::probe {
namespace {

// Ways of unequal length, and the waking of a process, make up less than this.
constexpr double least_lag_us = 100;
constexpr double lag_factor = 2.5;
constexpr uint32_t samples_to_show_lag = 12;

std::optional<api::FlowFault> fault_of(const FlowRecord& flow, double usual_us,
                                       bool loss_is_uneven) {
    using enum api::FlowFault;
    if (flow.silent_s >= dead_after_s)
        return flow.is_greeted && flow.answered == 0 ? drops_large : dead;
    if (flow.answered >= samples_to_show_lag &&
        flow.least_rtt_us > lag_factor * usual_us + least_lag_us)
        return slow;
    if (loss_is_uneven && flow.late > 0) return lossy;
    return std::nullopt;
}

}  // namespace

double usual_rtt_us(const FlowRecords& flows) {
    std::vector<double> times;
    for (const auto& flow : flows)
        if (flow.answered > 0) times.push_back(flow.least_rtt_us);
    std::ranges::sort(times);
    return times.empty() ? 0 : times[(times.size() - 1) / 4];
}

bool may_lag(const FlowRecord& flow, double usual_us) {
    return flow.answered > 0 && flow.least_rtt_us > 2 * usual_us + least_lag_us;
}

LossComparison::LossComparison(const FlowRecords& before, const FlowRecords& now) {
    for (size_t i = 0; i < now.size(); ++i) {
        Losses as_control;
        if (before[i].late == 0)
            as_control = {
                (now[i].late == 0 ? now[i].answered : now[i].until_late) - before[i].answered,
                std::min(now[i].late, 1U)};
        controls.messages += as_control.messages;
        controls.late += as_control.late;
        very_late += now[i].very_late - before[i].very_late;
        suspects.messages += now[i].answered - before[i].answered - as_control.messages;
        suspects.late += now[i].late - before[i].late - as_control.late;
    }
}

bool LossComparison::is_uneven() const {
    // It is asked after every message, so the bound is far below the false alarms that we accept.
    constexpr double chance_bound = 1e-4;
    constexpr double least_ratio = 3;
    if (suspects.messages == 0 || controls.messages == 0) return false;
    // A device that is short of time may serve some flows last, but not for so long.
    if (5 * very_late < suspects.late) return false;
    const double share =
        suspects.messages / static_cast<double>(suspects.messages + controls.messages);
    if (suspects.late * (1 - share) < least_ratio * controls.late * share) return false;
    // The tail of the binomial distribution.
    const uint32_t all = suspects.late + controls.late;
    double chance = 0;
    double term = std::pow(share, all);
    for (uint32_t others = 0; others <= controls.late; ++others) {
        chance += term;
        term *= (all - others) / (others + 1.0) * (1 - share) / share;
    }
    return chance < chance_bound;
}

FlowFaults judge_flows(const Screening& screening) {
    const auto& [flows, usual_us, loss_is_uneven, is_stuck, first_has_stalled] = screening;
    if (is_stuck) return FlowFaults(flows.size());
    FlowFaults faults;
    bool any_passes = false;
    for (auto flow : flows) {
        if (first_has_stalled && faults.empty() && flow.answered == 0 && flow.silent_s > 0)
            flow.silent_s = dead_after_s;
        faults.push_back(fault_of(flow, usual_us, loss_is_uneven));
        any_passes = any_passes || (!faults.back() && flow.answered > 0);
    }
    return any_passes ? faults : FlowFaults(flows.size());
}

}  // namespace rdmactl::probe
