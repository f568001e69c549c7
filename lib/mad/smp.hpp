// Subnet management packets, sent through a local port's umad device.
#pragma once

#include <array>

#include "base/deadline.hpp"
#include "host/devices.hpp"

namespace rdmactl::mad {

// The port to leave by at each hop. It needs no subnet manager; empty is the local port itself.
using Route = std::vector<uint8_t>;
using Payload = std::array<uint8_t, 64>;

struct Smp {
    uint16_t attribute = 0;
    Route route;
    uint32_t modifier = 0;
    int lid = 0;                 // used in place of the route, unless it is 0
    std::optional<Payload> set;  // makes it a Set
};

// It never opens issmN, which would announce this port as a subnet manager.
class Agent {
  public:
    static Result<Agent> open(const Root& root, const host::Port& port, uint64_t m_key,
                              Deadline deadline);
    Agent(Agent&& other) noexcept;
    Agent& operator=(Agent&&) = delete;
    ~Agent();

    Deadline deadline() const { return deadline_; }
    void set_deadline(Deadline deadline) { deadline_ = deadline; }

    // The answers in order. One that is refused, lost or too late is absent.
    std::vector<std::optional<Payload>> ask_all(const std::vector<Smp>& smps);
    std::optional<Payload> ask(const Smp& smp) { return ask_all({smp})[0]; }

  private:
    Agent(int port, uint64_t m_key, Deadline deadline)
        : port_(port), m_key_(m_key), deadline_(deadline) {}
    bool send(const Smp& smp, uint32_t transaction);

    int port_;
    int by_route_ = -1;
    int by_lid_ = -1;
    uint64_t m_key_;
    Deadline deadline_;
    // From the clock, so that an answer meant for an earlier agent matches nothing of ours.
    uint32_t last_transaction_ = std::chrono::steady_clock::now().time_since_epoch() / 1us;
};

}  // namespace rdmactl::mad
