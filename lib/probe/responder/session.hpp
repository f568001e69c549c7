// The responder's side of our own protocol, as a state machine. Requests and RDMA messages go in,
// and actions come out. It has no socket and no device: serve.cpp has those.
#pragma once

#include <span>

#include "probe/local/side.hpp"
#include "probe/protocol/wire.hpp"

namespace rdmactl::probe {

class ResponderSession {
  public:
    // What to do before replying. After `end` there is nobody to reply to.
    enum class Action { none, list_ports, open, poll, listen, examine, flows, trace, close, end };

    // Takes what read_request() gave. An error ends the session.
    Result<Action> on_request(const Result<ControlRequest>& request, bool cpu_is_free);
    // Where to listen for rdma_cm: on the open port, or else on the one that has the address.
    std::optional<Side> rdma_cm_side(const std::string& wanted) const;
    void on_ports(std::vector<PortAdvert> ports) { ports_ = std::move(ports); }

    // While this holds, RDMA messages go straight back and not through on_message().
    bool echoes() const { return state_ == State::greeted && sink_batch_ == 0; }
    // Whether to reply with the first eight bytes of the buffer, which it may have changed.
    Result<bool> on_message(std::span<std::byte> message);

    // The same for a message of a flow. It gives how many bytes of it to send back, if any.
    Result<std::optional<size_t>> on_flow_message(size_t flow, std::span<std::byte> message);

    // These two belong to the latest `open`.
    const Side& side() const { return side_; }
    uint64_t token() const { return token_; }

  private:
    enum class State { awaiting_hello, idle, awaiting_token, awaiting_nonce, greeted };

    Result<Action> on_read_error(const Error& error) const;
    Result<Action> on_open(const OpenRequest& open);

    State state_ = State::awaiting_hello;
    std::vector<PortAdvert> ports_;
    Side side_;
    uint64_t token_ = 0;
    uint64_t nonce_ = 0;
    uint32_t sink_batch_ = 0;
    uint64_t sunk_ = 0;
    std::vector<uint64_t> sunk_by_flow_;  // empty unless flows are open
    bool is_caller_proved_ = false;       // to be at the address that it has named
};

}  // namespace rdmactl::probe
