// The facts that every view starts from: all that is quick to read and opens no device.
#pragma once

#include "health/gather.hpp"

namespace rdmactl::health {

// First hand, together with the `more`.
Facts observe(const Call& call, const Sources& more = {});
// From the system's daemon, which may ask the subnet manager on anybody's behalf.
Result<Facts> ask_daemon(Deadline deadline);
// From the daemon if it answers and sees the same devices as the caller, and otherwise first hand.
Facts ask_daemon_or_observe(const Call& call);
// The same, but if a device is silent it waits and looks again, to tell a pause from a fault.
Facts observe_patiently(const Call& call);
// That, as the first source of a view that gathers more.
Source observation_source();

}  // namespace rdmactl::health
