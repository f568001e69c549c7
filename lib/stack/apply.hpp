// Carries out the steps of a plan.
#pragma once

#include "host/systemd.hpp"
#include "stack/plan.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

enum class OnFailure {
    carry_on,   // a start: one bad module must not keep the others down
    roll_back,  // a stop: undo what can be undone, rather than leave half a stack
};

// What came of an action that succeeded.
struct Effect {
    Outcome outcome = Outcome::done;
    Findings findings;
};
using Perform = std::function<Result<Effect>(const action::Any&)>;

// Gives each planned step to `perform`, and sets its outcome. Returns the first failure.
Result<> take_steps(StackPlan& plan, OnFailure on_failure, const Call& call,
                    const Perform& perform);

// The same, on the host. Steps that only edit files need no `systemd`, and so work in an image.
Result<> apply(StackPlan& plan, OnFailure on_failure, const Call& call, host::Systemd* systemd);

// HoldModules has none: the hold must outlast a rollback, until the settings are back too.
std::optional<action::Any> inverse_of(const Step& step);

// Whether any of the steps has changed something, or would.
bool changes_anything(const api::Steps& steps);

}  // namespace rdmactl::stack
