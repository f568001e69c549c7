// Bounds a blocking system call that has no timeout of its own.
#pragma once

#include <csignal>

namespace rdmactl::probe {

// While it lives, such a call fails with EINTR several times a second. Because it repeats, a tick
// that comes just before the call loses nothing. It takes over SIGALRM and the timer of alarm().
class Ticker {
  public:
    Ticker();
    ~Ticker();
    Ticker(const Ticker&) = delete;
    Ticker& operator=(const Ticker&) = delete;

  private:
    struct sigaction old_action_{};
    sigset_t old_mask_{};
};

}  // namespace rdmactl::probe
