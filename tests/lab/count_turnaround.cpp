// Preloaded into a verbs program, counts the instructions that it takes to answer a message: from
// the poll that finds the message to the post of the next send. Prints one count for each answer.

#include <x86intrin.h>

#include <algorithm>
#include <csignal>
#include <cstdio>

#include "interpose.hpp"

namespace {

// While it is set, the processor raises SIGTRAP after each instruction.
constexpr unsigned long long trap_flag = 0x100;

volatile std::sig_atomic_t steps = 0;

int poll_cq(ibv_cq* cq, int most, ibv_wc* completions) {
    const int count = provider.poll_cq(cq, most, completions);
    if (std::any_of(completions, completions + std::max(count, 0),
                    [](const ibv_wc& completion) { return completion.opcode == IBV_WC_RECV; }))
        __writeeflags(__readeflags() | trap_flag);
    return count;
}

int post_send(ibv_qp* qp, ibv_send_wr* request, ibv_send_wr** refused) {
    __writeeflags(__readeflags() & ~trap_flag);
    if (steps > 0) std::fprintf(stderr, "turnaround %d\n", steps);
    steps = 0;
    return provider.post_send(qp, request, refused);
}

}  // namespace

ibv_context* ibv_open_device(ibv_device* device) {
    std::signal(SIGTRAP, [](int) { steps = steps + 1; });
    return open_interposed(device, [](ibv_context_ops& ops) {
        ops.poll_cq = poll_cq;
        ops.post_send = post_send;
    });
}
