// Unloading ib_ipoib destroys its interfaces. This gives the new ones what the old ones had.
#pragma once

#include "host/ipoib.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

// Whether anybody has set the interface up, so that a new one would differ from it.
bool is_configured(const host::IpoibInterface& interface);

// The present interface that takes the place of a saved one, or null.
const host::IpoibInterface* find_successor(const host::IpoibInterface& saved,
                                           const host::IpoibInterfaces& present);

// By the name of each saved interface, what has not come back and why. A network manager goes
// first, and nothing is ever removed.
std::map<std::string, Strings> restore_ipoib(const host::IpoibInterfaces& saved, const Call& call);

}  // namespace rdmactl::stack
