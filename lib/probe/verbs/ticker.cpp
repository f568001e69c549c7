#include "probe/verbs/ticker.hpp"

#include <fcntl.h>
#include <unistd.h>

namespace rdmactl::probe {
namespace {

constexpr timespec period{.tv_nsec = 250'000'000};

void signal_arrivals(int socket, bool wanted) {
    if (socket < 0) return;
    const int flags = fcntl(socket, F_GETFL) & ~O_ASYNC;
    fcntl(socket, F_SETOWN, getpid());
    fcntl(socket, F_SETFL, wanted ? flags | O_ASYNC : flags);
}

}  // namespace

Ticker::Ticker(int socket) : socket_(socket) {
    struct sigaction interrupt{};  // without SA_RESTART
    interrupt.sa_handler = [](int) { ticked_ = 1; };
    sigaction(SIGIO, &interrupt, &old_action_);

    // Whoever started us may have blocked it.
    sigset_t ours;
    sigemptyset(&ours);
    sigaddset(&ours, SIGIO);
    sigprocmask(SIG_UNBLOCK, &ours, &old_mask_);

    // RLIMIT_SIGPENDING may forbid the timer. The other calls cannot fail with valid arguments.
    sigevent tick{.sigev_signo = SIGIO, .sigev_notify = SIGEV_SIGNAL};
    if (timer_create(CLOCK_MONOTONIC, &tick, &timer_) != 0) return;
    const itimerspec repeating{.it_interval = period, .it_value = period};
    timer_settime(timer_, 0, &repeating, nullptr);
    runs_ = true;
    signal_arrivals(socket_, true);
}

// The sources stop first, as SIGIO kills a process that has no handler for it.
Ticker::~Ticker() {
    if (runs_) {
        signal_arrivals(socket_, false);
        timer_delete(timer_);
    }
    sigprocmask(SIG_SETMASK, &old_mask_, nullptr);
    sigaction(SIGIO, &old_action_, nullptr);
}

}  // namespace rdmactl::probe
