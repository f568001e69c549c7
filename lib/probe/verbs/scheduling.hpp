// What a timed loop asks of the kernel's scheduler.
#pragma once

namespace rdmactl::probe {

// Lets this thread run as soon as it wakes, by asking for the shortest time slice. Its share of the
// processor stays as it was. Only a hint: Linux heeds it from 6.12, and a sandbox may refuse it.
void ask_for_prompt_wakeups();

}  // namespace rdmactl::probe
