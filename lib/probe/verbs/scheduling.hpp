// What a timed loop asks of the kernel's scheduler.
#pragma once

#include <cstddef>

namespace rdmactl::probe {

// Lets this thread run as soon as it wakes, by asking for the shortest time slice. Its share of the
// processor stays as it was. Only a hint: Linux heeds it from 6.12, and a sandbox may refuse it.
void ask_for_prompt_wakeups();

// The CPUs that this process may use.
size_t usable_cpus();
// Whether this process has waited for a CPU far longer than it has had one.
bool is_starved();

}  // namespace rdmactl::probe
