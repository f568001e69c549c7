// Whom the responder answers, and how much of it they may occupy.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "config/config.hpp"
#include "host/network.hpp"
#include "probe/protocol/bounds.hpp"

namespace rdmactl::probe {

using OwnSubnets = std::function<std::vector<host::Subnet>()>;

// Code::responder_denied, unless RESPONDER_ALLOW or the default rule admits the address.
Result<> check_allowed(const host::Ip& from, const config::Config& config,
                       const OwnSubnets& own_subnets);
// Code::responder_busy, unless there is room beside the sessions of `holders`.
Result<> check_room(const host::Ip& from, const std::vector<host::Ip>& holders);

// What the sessions must know of one another. Each is a process, so this is in shared memory.
class SessionTable {
  public:
    // A stock client never says that it has finished, so its session may be ended once it is idle.
    enum class State { free, active, idle };

    static Result<SessionTable> create();

    State state(size_t slot) const { return (*slots_)[slot].state; }
    void set_state(size_t slot, State state);
    size_t active_sessions() const;
    // Replaces what the slot has pinned, or fails with Code::responder_busy.
    Result<> pin(size_t slot, size_t bytes);

  private:
    struct Slot {
        std::atomic<State> state;
        std::atomic<size_t> pinned;
    };
    using Slots = std::array<Slot, max_sessions>;

    std::shared_ptr<Slots> slots_;
};

}  // namespace rdmactl::probe
