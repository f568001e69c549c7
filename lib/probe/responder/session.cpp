#include "probe/responder/session.hpp"

#include <endian.h>

#include <cstring>

namespace rdmactl::probe {

Result<ResponderSession::Action> ResponderSession::on_request(const Result<ControlRequest>& request,
                                                              bool cpu_is_free) {
    if (!request) return on_read_error(request.error());
    const auto verb = request->verb;
    if (state_ == State::awaiting_hello && verb == ControlOp::hello) {
        state_ = State::idle;
        return Action::list_ports;
    }
    const bool needs_queue_pair = verb != ControlOp::ping && verb != ControlOp::open;
    if (state_ == State::awaiting_hello || verb == ControlOp::hello ||
        (state_ == State::idle && needs_queue_pair))
        return fail(Code::protocol, "the request is out of turn");

    if (verb == ControlOp::open) return on_open(*request->open);
    if (verb == ControlOp::poll && cpu_is_free) return Action::poll;
    if (verb == ControlOp::listen) return Action::listen;
    if (verb == ControlOp::examine) return Action::examine;
    // A trace sends datagrams towards the caller, and so must not be aimed at a third host.
    // Only on RoCE v2 does RDMA prove the caller's IP address.
    if (verb == ControlOp::trace)
        return (is_caller_proved_ || state_ == State::greeted) &&
                       side_.address.type == host::GidType::roce_v2
                   ? Action::trace
                   : Action::none;
    if (verb == ControlOp::open_flows) sunk_by_flow_.assign(request->flows->labels.size(), 0);
    if (verb == ControlOp::open_flows || verb == ControlOp::connect_flows ||
        verb == ControlOp::close_flows) {
        if (sunk_by_flow_.empty()) return fail(Code::protocol, "the request is out of turn");
        if (verb == ControlOp::close_flows) sunk_by_flow_.clear();
        sink_batch_ = 0;
        return Action::flows;
    }
    if (verb == ControlOp::sink) sink_batch_ = request->count;
    if (verb != ControlOp::close) return Action::none;
    state_ = State::idle;
    return Action::close;
}

Result<ResponderSession::Action> ResponderSession::on_read_error(const Error& error) const {
    // Also before the handshake: a health check calls only to see that somebody answers.
    if (state_ <= State::idle && error.number == ECONNRESET) return Action::end;
    if (state_ != State::awaiting_hello || error.number != ETIMEDOUT) return Failure(error);
    return fail(
        Code::responder_busy,
        strf("the responder waits only {:g} s for the handshake", to_seconds(handshake_limit)),
        "Try again when both hosts are less busy.");
}

Result<ResponderSession::Action> ResponderSession::on_open(const OpenRequest& open) {
    if (open.port >= ports_.size() || open.address >= ports_[open.port].addresses.size())
        return fail(Code::protocol, "the responder has no such port or address");
    state_ = State::awaiting_token;
    side_ = {ports_[open.port], ports_[open.port].addresses[open.address]};
    token_ = random_number();
    nonce_ = random_number();
    sunk_ = sink_batch_ = 0;
    sunk_by_flow_.clear();
    is_caller_proved_ = false;
    return Action::open;
}

std::optional<Side> ResponderSession::rdma_cm_side(const std::string& wanted) const {
    std::vector<Side> sides{side_};
    for (const auto& port : ports_)
        if (!wanted.empty()) sides.push_back({port});
    for (const auto& side : sides)
        if (const auto address = side.rdma_cm_address(wanted))
            if (Side found{side.port, *address}; !found.interface().is_standby) return found;
    return std::nullopt;
}

// The nonce travels over RDMA alone, so whoever returns it really is at the caller's address.
Result<bool> ResponderSession::on_message(std::span<std::byte> message) {
    if (state_ == State::greeted) return ++sunk_ % sink_batch_ == 0;
    const bool is_first = state_ == State::awaiting_token;
    const uint64_t expected = is_first ? htobe64(token_) : nonce_;
    if (message.size() != nonce_size || std::memcmp(message.data(), &expected, nonce_size) != 0)
        return fail(Code::data_corrupt, "the opening message reached the responder changed",
                    "Suspect an adapter, its firmware or either host's memory.");
    state_ = is_first ? State::awaiting_nonce : State::greeted;
    std::memcpy(message.data(), &nonce_, nonce_size);
    return true;
}

// Each flow begins with the token. They all lead to one address, so one nonce proves them all.
Result<std::optional<size_t>> ResponderSession::on_flow_message(size_t flow,
                                                                std::span<std::byte> message) {
    const auto begins_with = [message](uint64_t number) {
        return message.size() >= nonce_size &&
               std::memcmp(message.data(), &number, nonce_size) == 0;
    };
    if (is_caller_proved_ && sink_batch_ > 0)
        return ++sunk_by_flow_.at(flow) % sink_batch_ == 0
                   ? std::optional(std::min(nonce_size, message.size()))
                   : std::nullopt;
    if (message.size() == nonce_size && begins_with(htobe64(token_))) {
        std::memcpy(message.data(), &nonce_, nonce_size);
        return nonce_size;
    }
    is_caller_proved_ = is_caller_proved_ || begins_with(nonce_);
    if (is_caller_proved_) return message.size();
    return fail(Code::data_corrupt, "the opening message of a flow reached the responder changed",
                "Suspect an adapter, its firmware or either host's memory.");
}

}  // namespace rdmactl::probe
