#include "probe/ticker.hpp"

#include <sys/time.h>

namespace rdmactl::probe {
namespace {

void tick_every(timeval period) {
    const itimerval timer{.it_interval = period, .it_value = period};
    setitimer(ITIMER_REAL, &timer, nullptr);
}

}  // namespace

// None of these calls can fail with valid arguments.
Ticker::Ticker() {
    struct sigaction interrupt{};  // without SA_RESTART
    interrupt.sa_handler = [](int) {};
    sigaction(SIGALRM, &interrupt, &old_action_);

    // Whoever started us may have blocked it.
    sigset_t alarm_only;
    sigemptyset(&alarm_only);
    sigaddset(&alarm_only, SIGALRM);
    pthread_sigmask(SIG_UNBLOCK, &alarm_only, &old_mask_);
    tick_every({.tv_usec = 250'000});
}

Ticker::~Ticker() {
    tick_every({});
    pthread_sigmask(SIG_SETMASK, &old_mask_, nullptr);
    sigaction(SIGALRM, &old_action_, nullptr);
}

}  // namespace rdmactl::probe
