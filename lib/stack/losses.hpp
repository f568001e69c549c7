// What a start cannot put back, or has no step for.
#pragma once

#include "stack/saved.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

bool has_exclusive_netns(const Root& root);

// A warning for each device, module parameter and namespace mode that is not as it was.
Findings find_losses(const Saved& saved, const Call& call);

}  // namespace rdmactl::stack
