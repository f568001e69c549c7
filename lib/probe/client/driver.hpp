// Runs the client's state machines on a real socket, device and clock.
#pragma once

#include "base/handle.hpp"
#include "probe/client/client.hpp"

namespace rdmactl::probe {

// `socket` is connected to a responder.
HostResult run_session(Fd socket, const Caller& caller, const api::ProbeRequest& request,
                       Deadline overall);

}  // namespace rdmactl::probe
