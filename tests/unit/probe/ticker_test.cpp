#include "probe/verbs/ticker.hpp"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/child.hpp"

namespace rdmactl::probe {
namespace {

TEST(Ticker, EndsABlockingReadAgainAndAgain) {
    const auto ends = socket_pair().value();
    ASSERT_EQ(fcntl(ends.first.get(), F_SETFL, 0), 0);
    const Ticker ticker(-1);
    for (int round = 0; round < 2; ++round) {
        Ticker::forget();
        char byte = 0;
        ASSERT_EQ(read(ends.first.get(), &byte, 1), -1);
        EXPECT_EQ(errno, EINTR);
        EXPECT_FALSE(ticker.is_quiet());
    }
}

TEST(Ticker, TicksWhenTheSocketHasData) {
    const auto ends = socket_pair().value();
    const Ticker ticker(ends.first.get());
    Ticker::forget();
    ASSERT_EQ(write(ends.second.get(), "x", 1), 1);
    EXPECT_FALSE(ticker.is_quiet());
}

TEST(Ticker, LeavesNoSignalThatWouldKillTheProcess) {
    const auto use_the_socket_afterwards = [] {
        const auto ends = socket_pair().value();
        std::optional<Ticker>(std::in_place, ends.first.get()).reset();
        _exit(write(ends.second.get(), "x", 1) == 1 ? 0 : 1);
    };
    EXPECT_EXIT(use_the_socket_afterwards(), testing::ExitedWithCode(0), "");
}

TEST(Ticker, IsNeverQuietWithoutItsTimer) {
    const auto start_without_timer = [] {
        const rlimit none{};
        setrlimit(RLIMIT_SIGPENDING, &none);
        const Ticker ticker(-1);
        Ticker::forget();
        _exit(ticker.is_quiet() ? 1 : 0);
    };
    EXPECT_EXIT(start_without_timer(), testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace rdmactl::probe
