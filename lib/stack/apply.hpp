// Carries out the steps of a plan.
#pragma once

#include "host/systemd.hpp"
#include "stack/plan.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

enum class OnFailure {
    carry_on,   // a start: one bad module must not keep the others down
    roll_back,  // a stop: half a stack serves nobody
};

// Sets the outcome of each planned step, and returns the first failure. Steps that only edit
// files need no `systemd`, so they can be taken in an image.
Result<> apply(StackPlan& plan, OnFailure on_failure, const Call& call, host::Systemd* systemd);

// Whether any of the steps has changed something, or would.
bool changes_anything(const api::Steps& steps);

}  // namespace rdmactl::stack
