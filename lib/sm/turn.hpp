// Taking turns at walking the fabric. Switches drop a burst of SMPs, the master's among them.
#pragma once

#include "varlink/call.hpp"

namespace rdmactl::sm {

// Held until the descriptor is closed. Root and the other users queue apart, so that no user can
// hold up root, and at most two such walks overlap. Code::busy at the deadline.
Result<Fd> take_turn(const Call& call, Deadline deadline);

}  // namespace rdmactl::sm
