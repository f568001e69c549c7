// What a timed loop asks of the kernel's scheduler.
#pragma once

#include <sched.h>

#include <optional>

#include "base/files.hpp"

namespace rdmactl::probe {

// Lets this thread run as soon as it wakes, by asking for the shortest time slice. Its share of the
// processor stays as it was. Only a hint: Linux heeds it from 6.12, and a sandbox may refuse it.
void ask_for_prompt_wakeups();

// Those of the `allowed` CPUs that are on the device's NUMA node, if it has one and there are any.
std::optional<cpu_set_t> local_cpus(const Root& root, const std::string& device,
                                    const cpu_set_t& allowed);

// While it lives, the process runs on the device's local CPUs, and so allocates its memory there.
class NumaBinding {
  public:
    explicit NumaBinding(const std::string& device);
    NumaBinding(const NumaBinding&) = delete;
    NumaBinding& operator=(const NumaBinding&) = delete;
    ~NumaBinding();

  private:
    cpu_set_t before_{};
    bool bound_ = false;
};

// The CPUs that this process may use.
size_t usable_cpus();
// Whether this process has waited for a CPU far longer than it has had one.
bool is_starved();

}  // namespace rdmactl::probe
