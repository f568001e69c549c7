#include "probe/flows/screen.hpp"

#include "base/debug.hpp"

namespace rdmactl::probe {
namespace {

using Chosen = FlowExchange::Chosen;

constexpr size_t side_by_side = 4;
// With a quarter of the flows on a link that loses 5% in one direction, these miss it once in 100.
constexpr uint32_t screening_messages = 512;
constexpr uint32_t least_rounds = 5;
constexpr uint32_t most_rounds = 20;
constexpr Duration patience = 300ms;

// A busy host can delay a few messages in a row, so the flows that lag get many more, in turn with
// some that do not. Gives the usual round trip, which those may show to have risen.
Result<double> time_again(FlowExchange& exchange, double usual_us, Deadline deadline) {
    constexpr size_t most_controls = 3;
    constexpr size_t messages = 300;
    Chosen lagging;
    Chosen controls;
    const auto before = exchange.records();
    for (size_t i = 0; i < before.size(); ++i)
        if (may_lag(before[i], usual_us))
            lagging.push_back(i);
        else if (before[i].is_lively() && controls.size() < most_controls)
            controls.push_back(i);
    const auto none_lags = [&] {
        const auto now = exchange.records();
        return std::ranges::none_of(lagging, [&](size_t i) { return may_lag(now[i], usual_us); });
    };
    auto both = lagging;
    append(both, Chosen(controls));
    const auto rounds = std::clamp<uint32_t>(messages / both.size(), 8, 48);
    TRY(exchange.run(
        {both, rounds, lagging.size() > most_controls ? side_by_side : 1, patience, none_lags},
        deadline));
    const auto after = exchange.records();
    for (const size_t i : controls) usual_us = std::max(usual_us, after[i].recent_rtt_us);
    return usual_us;
}

// Those that have been late, and as many that have not.
Chosen suspects_and_controls(const FlowRecords& records, size_t most_of_each) {
    const double usual_us = usual_rtt_us(records);
    std::array<Chosen, 2> sides;
    for (size_t i = 0; i < records.size(); ++i)
        if (auto& side = sides[records[i].late > 0 ? 0 : 1];
            side.size() < most_of_each && records[i].answered > 0 && !may_lag(records[i], usual_us))
            side.push_back(i);
    if (sides[0].empty() || sides[1].empty()) return {};
    append(sides[0], std::move(sides[1]));
    return sides[0];
}

// Loss that all flows share is the whole path's, and is left for the trial to name.
Result<bool> is_loss_uneven(FlowExchange& exchange, Deadline deadline) {
    constexpr size_t most_of_each = 12;
    constexpr uint32_t searching_rounds = 12;
    constexpr uint32_t most_messages = 1200;
    constexpr uint32_t most_late_controls = 24;
    if (suspects_and_controls(exchange.records(), 1).empty()) return false;
    const auto has_enough_suspects = [&exchange] {
        return std::cmp_greater_equal(std::ranges::count_if(exchange.records(), &FlowRecord::late),
                                      most_of_each);
    };
    TRY(exchange.run(
        {exchange.all(), searching_rounds, side_by_side, patience, has_enough_suspects},
        deadline.half()));

    DebugTimer timer("compare the loss of flows");
    const auto before = exchange.records();
    const auto is_enough = [&] {
        const LossComparison losses(before, exchange.records());
        const uint32_t messages = std::min(losses.suspects.messages, losses.controls.messages);
        return losses.is_uneven() || messages > most_messages ||
               losses.controls.late > most_late_controls ||
               (losses.suspects.late == 0 && messages > most_messages / 3);
    };
    TRY(exchange.run({suspects_and_controls(before, most_of_each), most_messages, side_by_side,
                      from_seconds(dead_after_s), is_enough},
                     deadline));
    const LossComparison losses(before, exchange.records());
    timer.set_outcome(strf("late again: {} of {}; for the first time: {} of {}",
                           losses.suspects.late, losses.suspects.messages, losses.controls.late,
                           losses.controls.messages));
    return losses.is_uneven();
}

// A flow is dead only if another has answered long after it, so that both hosts have run meanwhile.
Result<> outwait_silent_flows(FlowExchange& exchange, Deadline deadline) {
    const auto are_all_decided = [&exchange] {
        return std::ranges::none_of(exchange.records(), [](const FlowRecord& flow) {
            return flow.is_waiting && !flow.is_witness && flow.silent_s < dead_after_s;
        });
    };
    return exchange.run({exchange.all(), 0, 1, from_seconds(2 * dead_after_s), are_all_decided},
                        deadline);
}

}  // namespace

Result<Screening> screen(FlowExchange& exchange, Duration silence, Deadline stop,
                         Deadline deadline) {
    std::optional<DebugTimer> timer("try each flow");
    const auto all = exchange.all();
    const auto rounds =
        std::clamp<uint32_t>(screening_messages / all.size(), least_rounds, most_rounds);
    TRY(exchange.run({all, rounds, side_by_side, std::min(patience, silence)},
                     Deadline(std::max(stop.left(), patience))));
    const auto records = exchange.records();
    Screening screening{.flows = records, .usual_us = usual_rtt_us(records)};
    screening.is_stuck =
        exchange.is_stuck() || std::ranges::all_of(records, &FlowRecord::is_waiting);
    if (screening.is_stuck) return screening;
    if (std::ranges::any_of(records,
                            [&](auto& flow) { return may_lag(flow, screening.usual_us); })) {
        timer.emplace("time the lagging flows again");
        screening.usual_us = TRY(time_again(exchange, screening.usual_us, deadline.half()));
    }
    if (std::ranges::any_of(records, &FlowRecord::late)) {
        timer.emplace("look for loss on some flows");
        screening.loss_is_uneven = TRY(is_loss_uneven(exchange, Deadline(deadline.left() / 3)));
    }
    if (std::ranges::any_of(exchange.records(), &FlowRecord::is_waiting)) {
        timer.emplace("wait for the silent flows");
        TRY(outwait_silent_flows(exchange, deadline));
    }
    screening.flows = exchange.records();
    return screening;
}

}  // namespace rdmactl::probe
