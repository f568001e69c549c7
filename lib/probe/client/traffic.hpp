// The caller's side of the traffic: messages whose echoes are timed and checked.
#pragma once

#include <functional>

#include "probe/client/histogram.hpp"
#include "probe/verbs/link.hpp"

namespace rdmactl::probe {

void fill_randomly(std::span<std::byte> bytes);
// Code::data_corrupt unless they are the same.
Result<> compare_echo(std::span<const std::byte> sent, std::span<const std::byte> echo);

// The link's buffer must be two equal halves: what is sent, and what comes back.
class Traffic {
  public:
    // Returns once the peer has shown that it is running.
    using Ping = std::function<Result<>()>;

    // A wait fails with the number ETIMEDOUT once the fabric has been silent for `timeout` both
    // before and after a ping, so a host that is merely slow is never taken for a broken path. It
    // fails with Code::timeout if the deadline comes first.
    Traffic(Link& link, Duration timeout, Deadline deadline, Ping ping);

    std::span<std::byte> outgoing() const;

    // Trades the responder's token for its nonce, and returns the nonce.
    Result<> greet(uint64_t token);
    // One round trip of fresh random bytes.
    Result<> verify(uint32_t size);
    // Round trips of `path.size` bytes: at least one, and no new one after `stop`. With `vary`,
    // each has its own payload. `path` gets their figures even after a failure.
    Result<> time(uint64_t count, bool vary, Deadline stop, bool histogram, api::Path& path);
    // Gb/s. The peer replies once for each batch, which keeps it from running out of receives.
    Result<double> stream(uint32_t size, uint32_t batch, Deadline stop);
    // Gb/s in each direction, while the peer echoes a window of messages.
    Result<double> load(uint32_t size, Deadline stop);

    // Such a wait for any other traffic of the session, of which so many bytes are on their way.
    Result<> await_patiently(const std::function<Result<Wake>(Duration)>& wait, uint64_t bytes);

    uint32_t last_size() const { return last_size_; }
    uint32_t largest_passed() const { return largest_passed_; }

  private:
    using Wait = Result<Wake> (Link::*)(Duration);

    std::span<std::byte> incoming() const;
    Result<> await(Wait wait);
    Result<> prepare(uint32_t size);
    Result<> check_echo(uint32_t size);
    Result<uint64_t> burst(uint32_t size, Deadline stop);
    Result<> timed_loop(uint32_t size, uint64_t count, bool vary, Deadline stop, Histogram& times);

    Link& link_;
    Duration timeout_;
    Deadline deadline_;
    Ping ping_;
    uint32_t last_size_ = 0;
    uint32_t largest_passed_ = 0;
};

}  // namespace rdmactl::probe
