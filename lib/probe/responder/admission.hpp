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

// What the sessions, each a process, must know of one another.
class Ledger {
  public:
    static Result<Ledger> create();

    void open(size_t seat);
    void close(size_t seat);

    // Replaces what the seat has pinned, or fails with Code::responder_busy.
    Result<> pin(size_t seat, size_t bytes);
    size_t sessions() const;

    // A stock client never says that it has finished, so its session may give way once it is idle.
    void set_idle(size_t seat, bool idle) { (*seats_)[seat].idle = idle; }
    bool is_idle(size_t seat) const { return (*seats_)[seat].idle; }

  private:
    struct Seat {
        std::atomic<bool> taken;
        std::atomic<bool> idle;
        std::atomic<size_t> pinned;
    };
    using Seats = std::array<Seat, max_sessions>;

    std::shared_ptr<Seats> seats_;
};

}  // namespace rdmactl::probe
