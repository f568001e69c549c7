// Bounds a blocking system call that has no timeout of its own.
#pragma once

#include <csignal>
#include <ctime>

namespace rdmactl::probe {

// While it lives, such a call fails with EINTR several times a second. Because it repeats, a tick
// that comes just before the call loses nothing. It takes over SIGIO, so a process has at most one.
class Ticker {
  public:
    // Whatever arrives on `socket` brings a tick at once. It may be -1.
    explicit Ticker(int socket);
    ~Ticker();
    Ticker(const Ticker&) = delete;
    Ticker& operator=(const Ticker&) = delete;

    // Whether a call may block: the timer runs, and has not ticked since the last forget().
    bool is_quiet() const { return runs_ && ticked_ == 0; }
    static void forget() { ticked_ = 0; }

  private:
    static inline volatile std::sig_atomic_t ticked_ = 0;

    int socket_;
    timer_t timer_{};
    bool runs_ = false;
    struct sigaction old_action_{};
    sigset_t old_mask_{};
};

}  // namespace rdmactl::probe
