// The thresholds that docs/fabric.md, docs/monitoring.md and docs/ports.md give.

#include "host/counters.hpp"

#include <gtest/gtest.h>

namespace rdmactl::host {
namespace {

// The least rises that give a warning and an error, with 0 for none up to 1,000.
std::pair<int, int> least_rises(const std::string& name, CounterWindow window) {
    std::pair<int, int> least;
    for (int rise = 1000; rise >= 0; --rise)
        if (const auto verdict = judge_counters({{name, rise}}, window); !verdict.excessive.empty())
            (verdict.severity == Severity::warning ? least.first : least.second) = rise;
    return least;
}

TEST(CounterThresholds, AreThoseOfTheManual) {
    const CounterWindow hour{.unit = Per::hour, .seconds = 1};
    const struct {
        const char* name;
        CounterWindow window;
        std::pair<int, int> least;
    } rows[] = {
        {"symbol_error", hour, {0, 10}},
        {"symbol_error", {.unit = Per::hour, .seconds = 7200}, {0, 20}},
        {"port_rcv_errors", {.unit = Per::hour, .seconds = 7200}, {1, 20}},
        {"link_error_recovery", hour, {1, 2}},
        {"local_link_integrity_errors", hour, {0, 1}},
        {"link_downed", hour, {3, 6}},
        {"link_downed", {.unit = Per::hour, .between_switches = true}, {0, 2}},
        {"port_xmit_discards", hour, {100, 0}},
        {"symbol_error", {Per::second}, {1, 10}},
        {"packet_seq_err", {Per::second}, {1, 0}},
        {"link_downed", {Per::second}, {0, 0}},
        {"symbol_error", {Per::quarter_hour}, {10, 0}},
        {"packet_seq_err", {Per::quarter_hour}, {100, 0}},
        {"symbol_error", {Per::test}, {0, 1}},
        {"rx_roce_errors", {Per::test}, {0, 10}},
        {"packet_seq_err", {Per::test}, {0, 0}},
        {"port_xmit_data", {Per::test}, {0, 0}},
    };
    for (const auto& [name, window, least] : rows)
        EXPECT_EQ(least_rises(name, window), least) << name << ' ' << static_cast<int>(window.unit);
}

TEST(CounterThresholds, OnlyAFullCounterThatHidesErrorsCounts) {
    EXPECT_EQ(full_counters({{"symbol_error", 65535},
                             {"link_downed", 254},
                             {"port_xmit_discards", 65535},
                             {"excessive_buffer_overrun_errors", 15},
                             {"packet_seq_err", 0}}),
              (Counters{{"symbol_error", 65535}}));
}

}  // namespace
}  // namespace rdmactl::host
