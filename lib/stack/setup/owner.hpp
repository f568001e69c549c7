// Who else sets the things that we set.
#pragma once

#include "health/setup/state.hpp"

namespace rdmactl::stack {

// A guess, from what runs on the host and manages the interface.
std::string likely_owner(const Root& root, const health::Setting& setting,
                         const health::NetworkState& state);

}  // namespace rdmactl::stack
