// Sending and receiving on an endpoint. While all is well nothing here allocates, and a poller
// makes no system call.
#pragma once

#include "probe/verbs/endpoint.hpp"
#include "probe/verbs/ticker.hpp"

namespace rdmactl::probe {

// Some milliseconds on hardware. A count is cheaper than reading the clock.
inline constexpr unsigned max_empty_polls = 1U << 19;

enum class Wake {
    done,     // what was waited for has happened
    control,  // the control socket is readable
    silence,  // nothing completed for as long as was allowed
};

class Link {
  public:
    static Result<std::unique_ptr<Link>> open(const EndpointSpec& spec);
    explicit Link(Endpoint endpoint);
    Link(const Link&) = delete;
    Link& operator=(const Link&) = delete;

    Endpoint& endpoint() { return endpoint_; }
    // A poller spins for some milliseconds and then sleeps as well, so it never burns a core on a
    // dead peer.
    void set_polling(bool polling) { polling_ = polling; }
    // Sleep ends early when this socket is readable.
    void watch(int control) { control_ = control; }
    // Sleeps in the read of the completion event, which spares a poll() for each message. A ticker
    // runs meanwhile, so any call may fail with EINTR, and timeouts count from its first tick.
    void sleep_in_read(bool wanted);

    // Only now and then does a send ask for a completion; the `last` of a run must, for drain().
    Result<> send(uint32_t size, bool last = false);
    bool can_send() const { return sent_ - completed_ < send_depth_; }
    Result<> post_receives();
    // Arms the completion queue early, to keep that system call out of the next timed round trip.
    Result<> prepare_to_wait();

    // Each waits until `timeout` has passed without a completion.
    Result<Wake> receive(Duration timeout);
    // Receives a message and at once sends `size` bytes, or without it as many as came.
    Result<Wake> answer(Duration timeout, std::optional<uint32_t> size = {}, bool last = false);
    Result<Wake> make_room(Duration timeout);
    Result<Wake> drain(Duration timeout);

    uint64_t sent() const { return sent_; }
    uint64_t received() const { return taken_; }
    uint32_t received_size() const { return received_size_; }
    // Device clock cycles between receive completions, with the `timestamps` switch.
    std::optional<api::Cycles> cycles() const;

  private:
    static constexpr uint32_t receive_batch = 16;
    static constexpr uint64_t receive_id = UINT64_MAX;

    template <class Condition>
    Result<Wake> wait(Duration timeout, Condition holds);
    Result<bool> read_event();
    Result<> arm();
    Result<Wake> sleep(Duration timeout);
    Result<Wake> await_event(Deadline deadline);
    // Forced inline, like wait(), so that answer() makes no call between its poll and its post.
    Result<> post(uint32_t size, bool last);
    int post_extended();
    int poll();
    int poll_extended();
    bool take(uint64_t id, ibv_wc_status status, uint32_t size);
    Failure completion_failure() const;

    Endpoint endpoint_;
    ibv_qp_ex* extended_qp_ = nullptr;
    const uint32_t send_depth_;
    const uint32_t receive_depth_;

    ibv_sge send_part_{};
    ibv_send_wr send_request_{};
    ibv_sge receive_part_{};
    std::array<ibv_recv_wr, receive_batch> receive_chain_{};
    ibv_wc completion_{};

    std::optional<Ticker> ticker_;
    bool polling_ = false;
    bool flowing_ = false;  // the last poll() found an event, and nothing on the control socket
    bool armed_ = false;
    bool event_pending_ = false;
    int control_ = -1;
    uint64_t sent_ = 0;
    uint64_t signalled_ = 0;
    uint64_t completed_ = 0;
    uint64_t posted_ = 0;
    uint64_t arrived_ = 0;
    uint64_t taken_ = 0;
    uint32_t received_size_ = 0;
    ibv_wc_status status_ = IBV_WC_SUCCESS;

    uint64_t last_stamp_ = 0;
    uint64_t cycle_sum_ = 0;
    api::Cycles cycles_{.min = UINT64_MAX};
};

}  // namespace rdmactl::probe
