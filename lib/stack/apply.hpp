// Carries out the steps of a plan.
#pragma once

#include "base/call.hpp"
#include "host/systemd.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {

enum class OnFailure {
    carry_on,   // a start: one bad module must not keep the others down
    roll_back,  // a stop: half a stack serves nobody
};

// Sets the outcome of each planned step, and returns the first failure.
Result<> apply(Plan& plan, OnFailure on_failure, const Call& call, host::Systemd& systemd);

}  // namespace rdmactl::stack
