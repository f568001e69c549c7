// Brings the rails' QoS, MTUs and routing to what rdma.conf says, and keeps them there.
#pragma once

#include "stack/state.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

struct SetupRequest {
    health::Occasion occasion = health::Occasion::upkeep;
    bool dry_run = false;
    // It reads all of /proc, and is called only before a link is disturbed.
    std::function<Result<HostState>()> observe_users;
};

// From here on the keys count as applied: the daemon keeps them, and `wait` waits for them.
Result<> adopt_keys(const Root& root, const config::Config& config);

// The daemon's upkeep goes by the keys that were last adopted, and not by `config`.
api::ChangeReply set_up_rails(const SetupRequest& request, const config::Config& config,
                              const Call& call);

}  // namespace rdmactl::stack
