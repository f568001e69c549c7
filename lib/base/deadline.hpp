// Every wait ends at a Deadline.
#pragma once

#include <chrono>
#include <ctime>
#include <string>
#include <string_view>

#include "base/error.hpp"

namespace rdmactl {

using Duration = std::chrono::milliseconds;
using namespace std::chrono_literals;

Duration from_seconds(double seconds);
double to_seconds(Duration duration);

// "2026-01-31 12:00:00 UTC"; by default now.
std::string local_time(time_t when = time(nullptr));

class Deadline {
  public:
    explicit Deadline(Duration from_now) : end_(std::chrono::steady_clock::now() + from_now) {}

    Duration left() const;  // never negative
    bool passed() const { return left() == 0ms; }
    int poll_timeout() const;
    // This deadline, or `limit` from now if that is sooner.
    Deadline within(Duration limit) const;
    // For a step that must leave time for later ones, however long it hangs.
    Deadline half() const { return Deadline(left() / 2); }
    // For work that must still have the time to report before this deadline ends it.
    Deadline most() const { return Deadline(left() * 7 / 8); }
    // Sleeps for `interval`, but not past the deadline.
    void pause(Duration interval) const;

  private:
    std::chrono::steady_clock::time_point end_;
};

// Polls a condition for which the kernel has no event. False when the deadline came first.
template <class Condition>
bool wait_until(Deadline deadline, Condition holds, Duration interval = 20ms) {
    while (!holds()) {
        if (deadline.passed()) return false;
        deadline.pause(interval);
    }
    return true;
}

// These fail with Code::timeout at the deadline. They need non-blocking descriptors to keep it.
Result<> wait_for_fd(int fd, short events, Deadline deadline);
Result<> write_all(int fd, std::string_view bytes, Deadline deadline);  // no SIGPIPE on sockets
// Appends at most `most` bytes to `into` and returns how many; 0 is the end of the stream.
Result<size_t> read_some(int fd, std::string& into, size_t most, Deadline deadline);

}  // namespace rdmactl
