// What a change would do. These functions are pure: --dry-run prints what they return.
#pragma once

#include "stack/state.hpp"

namespace rdmactl::stack {

struct StackPlan {
    Steps steps;
    Blockers blockers;  // any of these refuses the whole plan
    Findings findings;  // an error among these fails it, after the other steps have run
    Saved saved;        // what its steps put back
};

// It also brings back what `host` has saved. Lifting the hold is its last step.
StackPlan plan_start(const HostState& host, const config::Config& config);
Steps plan_nfs_listener(const HostState& host, const config::Config& config);
Steps plan_sm(const HostState& host, const config::Config& config,
              sm::Occasion occasion = sm::Occasion::stack);
// The adapters' names, and what else their devices lose. Other steps go by those names.
Steps plan_adapter_settings(const AdapterSettings& settings);
// IPoIB interfaces and rdma_cm's defaults, for a start and after a stop that was rolled back.
StackPlan plan_restore(const Saved& saved);
StackPlan plan_reload(const HostState& host, const config::Config& config);
// Only the drivers and devices for what has appeared since the start.
StackPlan plan_reconcile(const HostState& host, const config::Config& config);
StackPlan plan_add_soft(const HostState& host, const config::Config& config,
                        const host::SoftKind& kind, const std::string& netdev);
// Brings the deny-list in line with the keys that say "no".
StackPlan plan_deny(const HostState& host, const config::Config& config);

StackPlan plan_stop(const HostState& host, bool force);
StackPlan plan_remove_soft(const HostState& host, const config::Config& config,
                           const std::string& netdev, bool only_iwarp);

struct LinkDevices {
    Strings names;
    Strings lent_functions;  // virtual ones, whose users cannot be seen from here
};
// Whoever would lose connections if the link of these devices went down.
Blockers users_of_link(const HostState& host, const LinkDevices& devices);

// The loaded modules that go with the stack, each before those that it depends on.
Strings unload_order(const HostState& host);

}  // namespace rdmactl::stack
