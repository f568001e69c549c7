// Unloading ib_ipoib destroys its interfaces. This gives the new ones what the old ones had.
#pragma once

#include "host/ipoib.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

// By the name of each saved interface, what has not come back and why. A network manager goes
// first, what has been set since stays, and nothing is ever removed.
std::map<std::string, Strings> restore_ipoib(const host::IpoibInterfaces& saved, const Call& call);

}  // namespace rdmactl::stack
