// Preloaded into two pingpong programs on one host, lets them run in turns of a few messages, so
// that both meet the machine at the same speed. Each prints its mean time from post to post.
// A pipe in each direction joins the two, and one of them has LEADER in its environment.

#include <unistd.h>

#include <chrono>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "interpose.hpp"

namespace {

using Clock = std::chrono::steady_clock;

// A prime, so that work which a program does once in so many messages cannot escape the timing.
constexpr unsigned posts_in_a_turn = 13;
// Until this post of a turn, the other program's last message is still on its way.
constexpr unsigned first_timed_post = 2;
constexpr int pipe_from_other = 3;
constexpr int pipe_to_other = 4;

unsigned posts = 0;
Clock::time_point started;
std::chrono::duration<double, std::micro> timed;

// Signals wait too, or the other program would pay for them.
void wait_for_turn(bool hand_over) {
    sigset_t all;
    sigset_t before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    char baton = 0;
    if (hand_over && write(pipe_to_other, &baton, 1) != 1) std::abort();
    if (read(pipe_from_other, &baton, 1) < 0) std::abort();
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

// The very first post belongs to no turn. After it, the leader waits for the other to get as far.
int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    const unsigned place = posts++ % posts_in_a_turn;
    if (place == first_timed_post) started = Clock::now();
    if (place == 0 && posts > 1) timed += Clock::now() - started;
    const int status = provider.post_send(qp, request, refused);
    if (place == 0) wait_for_turn(posts > 1 || std::getenv("LEADER") == nullptr);
    return status;
}

[[gnu::destructor]] void report() {
    if (posts <= posts_in_a_turn) return;
    const unsigned turns = (posts - 1) / posts_in_a_turn;
    const unsigned round_trips = turns * (posts_in_a_turn - first_timed_post);
    std::printf("%u turns, %f us a round trip\n", turns, timed.count() / round_trips);
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
    return open_interposed(device, [](ibv_context_ops& ops) { ops.post_send = post_send; });
}
