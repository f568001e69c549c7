#include "base/times.hpp"

#include <gtest/gtest.h>

#include <ctime>

namespace rdmactl {
namespace {

TEST(Times, AreTakenAsPeopleTypeThem) {
    setenv("TZ", "CET-1CEST,M3.5.0,M10.5.0/3", 1);
    tzset();
    constexpr int64_t midnight = 1'769'814'000;  // of 31 January 2026 there
    constexpr int64_t hour = 3600;
    constexpr int64_t now = midnight + 15 * hour;
    const std::pair<const char*, int64_t> good[] = {{"now", now},
                                                    {"90", now - 90},
                                                    {"2h", now - 2 * hour},
                                                    {"-2h", now - 2 * hour},
                                                    {" 2 Hours ago ", now - 2 * hour},
                                                    {"1.5d", now - 36 * hour},
                                                    {"9999w", 0},
                                                    {"today", midnight},
                                                    {"yesterday", midnight - 24 * hour},
                                                    {"14:30", now - hour / 2},
                                                    {"2026-01-31", midnight},
                                                    {"2026-01-31 14:00:05", now - hour + 5},
                                                    {"2026-01-31T14:00", now - hour},
                                                    {"2026-01-31 14:00:00 CET", now - hour},
                                                    {"2026-01-31T14:00:00Z", now},
                                                    {"2026-01-31T16:00:00+02:00", now},
                                                    {"2026-07-01 02:00", 1'782'864'000},
                                                    {"@1769814000.25", midnight},
                                                    {"1769814000", midnight}};
    for (const auto& [text, when] : good) EXPECT_EQ(parse_time(text, now), when) << text;
    for (const auto* const text :
         {"", "soon", "2 fortnights", "2026-02-30", "25:00", "14:30 PST", "@-1", "1e400", "@x"})
        EXPECT_FALSE(parse_time(text, now)) << text;
    unsetenv("TZ");
    tzset();
}

}  // namespace
}  // namespace rdmactl
