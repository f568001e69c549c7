// What --debug and LOG_LEVEL=debug show: lines on standard error, from every process of a command.
#pragma once

#include <chrono>
#include <string>

namespace rdmactl {

// Children inherit it, as RDMACTL_DEBUG=1. `prefix` may give the lines a priority for the journal.
void start_debugging(std::string_view prefix = {});
bool is_debugging();

// Passes on the lines that another process has written.
void relay_debug(std::string_view lines);

// Logs what happened during its life, and how long that took.
class DebugTimer {
  public:
    explicit DebugTimer(std::string what) : what_(std::move(what)) {}
    DebugTimer(const DebugTimer&) = delete;
    DebugTimer& operator=(const DebugTimer&) = delete;
    ~DebugTimer();

    void set_outcome(std::string_view outcome) { outcome_ = outcome; }

  private:
    std::string what_;
    std::string outcome_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

}  // namespace rdmactl
