#include "probe/verbs/scheduling.hpp"

#include <sys/syscall.h>
#include <unistd.h>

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

std::optional<cpu_set_t> local_cpus(const Root& root, const std::string& device,
                                    const cpu_set_t& allowed) {
    const auto function = strf("/sys/class/infiniband/{}/device/", device);
    if (parse_int<int>(root.attribute(function + "numa_node")).value_or(-1) < 0)
        return std::nullopt;
    cpu_set_t local{};
    for (const auto& range : split(root.attribute(function + "local_cpulist"), ",")) {
        const auto first = parse_int<int>(range.substr(0, range.find('-')));
        const auto last = parse_int<int>(range.substr(range.find('-') + 1));
        if (!first || !last) return std::nullopt;
        for (int cpu = *first; cpu <= std::min(*last, CPU_SETSIZE - 1); ++cpu)
            if (CPU_ISSET(cpu, &allowed)) CPU_SET(cpu, &local);
    }
    return CPU_COUNT(&local) > 0 ? std::optional(local) : std::nullopt;
}

NumaBinding::NumaBinding(const std::string& device) {
    if (sched_getaffinity(0, sizeof before_, &before_) != 0) return;
    const auto local = local_cpus(Root{}, device, before_);
    bound_ = local && sched_setaffinity(0, sizeof *local, &*local) == 0;
}

NumaBinding::~NumaBinding() {
    if (bound_) sched_setaffinity(0, sizeof before_, &before_);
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
