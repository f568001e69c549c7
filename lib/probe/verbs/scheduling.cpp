#include "probe/verbs/scheduling.hpp"

#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/files.hpp"

namespace rdmactl::probe {
namespace {

// The first version of struct sched_attr, which glibc declares only from 2.41.
struct SchedulingAttributes {
    uint32_t size;
    uint32_t policy;
    uint64_t flags;
    int32_t nice;
    uint32_t priority;
    uint64_t runtime_ns;
    uint64_t deadline_ns;
    uint64_t period_ns;
};

constexpr uint64_t shortest_slice_ns = 100'000;

}  // namespace

void ask_for_prompt_wakeups() {
    SchedulingAttributes attributes{};
    if (syscall(SYS_sched_getattr, 0, &attributes, sizeof attributes, 0) != 0) return;
    if (attributes.policy != SCHED_OTHER) return;  // the user has chosen with chrt
    attributes.runtime_ns = shortest_slice_ns;
    syscall(SYS_sched_setattr, 0, &attributes, 0);
}

bool is_starved() {
    constexpr uint64_t a_second = 1'000'000'000;
    const auto times = split(Root{}.attribute("/proc/self/schedstat"));
    if (times.size() < 2) return false;
    const auto running = parse_int<uint64_t>(times[0]).value_or(0);
    const auto waiting = parse_int<uint64_t>(times[1]).value_or(0);
    return waiting > a_second && waiting > 10 * running;
}

size_t usable_cpus() {
    cpu_set_t cpus;
    if (sched_getaffinity(0, sizeof cpus, &cpus) == 0) return CPU_COUNT(&cpus);
    return CPU_SETSIZE;  // there are more than the set can hold
}

}  // namespace rdmactl::probe
