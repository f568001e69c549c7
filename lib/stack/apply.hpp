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

// Sets the outcome of each planned step, and returns the first failure.
Result<> apply(StackPlan& plan, OnFailure on_failure, const Call& call, host::Systemd& systemd);

}  // namespace rdmactl::stack
