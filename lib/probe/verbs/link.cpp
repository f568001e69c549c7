#include "probe/verbs/link.hpp"

#include <fcntl.h>
#include <poll.h>

namespace rdmactl::probe {

Result<std::unique_ptr<Link>> Link::open(const EndpointSpec& spec) {
    auto link = std::make_unique<Link>(TRY(Endpoint::open(spec)));
    TRY(link->post_receives());
    return link;
}

Link::Link(Endpoint endpoint)
    : endpoint_(std::move(endpoint)),
      send_depth_(endpoint_.spec_.send_depth),
      receive_depth_(endpoint_.spec_.receive_depth) {
    if (endpoint_.spec_.tuning.new_send) extended_qp_ = ibv_qp_to_qp_ex(endpoint_.qp_.get());
    const auto buffer = endpoint_.buffer();
    const auto base = endpoint_.device_memory_ ? 0 : reinterpret_cast<uintptr_t>(buffer.data());
    const uint32_t key = endpoint_.mr_->lkey;

    send_part_ = {base, 0, key};
    send_request_.sg_list = &send_part_;
    send_request_.opcode = IBV_WR_SEND;

    const size_t offset = endpoint_.spec_.receive_offset;
    receive_part_ = {base + offset, static_cast<uint32_t>(buffer.size() - offset), key};
    ibv_recv_wr* next = nullptr;
    for (auto& request : receive_chain_) {
        request = {receive_id, next, &receive_part_, 1};
        next = &request;
    }
}

Result<> Link::post_receives() {
    const uint32_t batch = std::clamp(receive_depth_ / 2, 1U, receive_batch);
    while (posted_ - arrived_ + batch <= receive_depth_) {
        ibv_recv_wr* refused = nullptr;
        if (const int status =
                ibv_post_recv(endpoint_.qp_.get(), &receive_chain_[batch - 1], &refused))
            return fail_errno("cannot post a receive", std::abs(status));
        posted_ += batch;
    }
    return {};
}

[[gnu::always_inline]] inline Result<> Link::post(uint32_t size, bool last) {
    if (posted_ == arrived_) TRY(post_receives());

    unsigned flags = size > 0 && size <= endpoint_.max_inline_ ? IBV_SEND_INLINE : 0;
    if (++sent_ - signalled_ >= send_depth_ / 2 || last) {
        flags |= IBV_SEND_SIGNALED;
        signalled_ = sent_;
    }
    send_part_.length = size;
    send_request_.wr_id = sent_;
    // A part of length 0 means 2 GiB to some devices, so an empty message has none.
    send_request_.num_sge = size > 0 ? 1 : 0;
    send_request_.send_flags = flags;
    ibv_send_wr* refused = nullptr;
    const int status = extended_qp_ == nullptr
                           ? ibv_post_send(endpoint_.qp_.get(), &send_request_, &refused)
                           : post_extended();
    if (status != 0) return fail_errno("cannot post a send", std::abs(status));
    // Now, while the message is on its way, this costs no time.
    return post_receives();
}

int Link::post_extended() {
    ibv_wr_start(extended_qp_);
    extended_qp_->wr_id = send_request_.wr_id;
    extended_qp_->wr_flags = send_request_.send_flags;
    ibv_wr_send(extended_qp_);
    if ((send_request_.send_flags & IBV_SEND_INLINE) != 0)
        ibv_wr_set_inline_data(extended_qp_, endpoint_.memory_.get(), send_part_.length);
    else
        ibv_wr_set_sge_list(extended_qp_, send_request_.num_sge, &send_part_);
    return ibv_wr_complete(extended_qp_);
}

inline bool Link::take(uint64_t id, ibv_wc_status status, uint32_t size) {
    if (status != IBV_WC_SUCCESS) {
        status_ = status;
        return false;
    }
    if (id == receive_id) {
        ++arrived_;
        received_size_ = size;
    } else {
        completed_ = id;
    }
    return true;
}

// These give the number of completions, or a negative number after a failure. They ask for only
// one, or the provider would look for a second before it gave us the first.
inline int Link::poll() {
    if (endpoint_.extended_cq_ != nullptr) return poll_extended();
    const int count = ibv_poll_cq(endpoint_.cq_.get(), 1, &completion_);
    if (count <= 0) return count;
    return take(completion_.wr_id, completion_.status, completion_.byte_len) ? 1 : -1;
}

int Link::poll_extended() {
    ibv_cq_ex* const cq = endpoint_.extended_cq_;
    ibv_poll_cq_attr nothing{};
    if (const int status = ibv_start_poll(cq, &nothing)) return status == ENOENT ? 0 : -1;
    const bool message = cq->status == IBV_WC_SUCCESS && cq->wr_id == receive_id;
    const bool fine = take(cq->wr_id, cq->status, message ? ibv_wc_read_byte_len(cq) : 0);
    if (message && endpoint_.spec_.tuning.timestamps) {
        const uint64_t stamp = ibv_wc_read_completion_ts(cq);
        const uint64_t gap =
            (stamp - std::exchange(last_stamp_, stamp)) & endpoint_.timestamp_mask_;
        if (arrived_ > 1) {
            cycles_.min = std::min(cycles_.min, gap);
            cycles_.max = std::max(cycles_.max, gap);
            cycle_sum_ += gap;
        }
    }
    ibv_end_poll(cq);
    return fine ? 1 : -1;
}

std::optional<api::Cycles> Link::cycles() const {
    if (!endpoint_.spec_.tuning.timestamps || arrived_ < 2) return std::nullopt;
    return api::Cycles{cycles_.min, cycles_.max,
                       static_cast<double>(cycle_sum_) / static_cast<double>(arrived_ - 1)};
}

Failure Link::completion_failure() const {
    if (status_ == IBV_WC_SUCCESS) return fail(Code::system, "cannot poll the completion queue");
    auto failure =
        fail(Code::unknown, strf("a work request failed: {}", ibv_wc_status_str(status_)));
    if (status_ == IBV_WC_RETRY_EXC_ERR) failure.value().number = ETIMEDOUT;
    if (status_ == IBV_WC_LOC_LEN_ERR || status_ == IBV_WC_REM_INV_REQ_ERR)
        failure.value().number = EMSGSIZE;
    return failure;
}

void Link::sleep_in_read(bool wanted) {
    ticker_.reset();
    // What came on the control socket until now brings no tick, so the first sleep is a poll().
    flowing_ = false;
    const bool set = fcntl(endpoint_.channel_->fd, F_SETFL, wanted ? 0 : O_NONBLOCK) == 0;
    if (wanted && set) ticker_.emplace(control_);
}

// False when a signal came first.
Result<bool> Link::read_event() {
    ibv_cq* cq = nullptr;
    void* context = nullptr;
    if (ibv_get_cq_event(endpoint_.channel_.get(), &cq, &context) == 0) {
        ibv_ack_cq_events(cq, 1);
        return true;
    }
    if (errno == EINTR) return false;
    return fail(Code::no_device, strf("{} has gone away", endpoint_.spec_.device));
}

// The event that ended the last poll() is read only now, so that the reply did not wait for it.
Result<> Link::arm() {
    if (std::exchange(event_pending_, false)) TRY(read_event());
    if (const int status = ibv_req_notify_cq(endpoint_.cq_.get(), 0))
        return fail_errno("cannot ask for completion events", std::abs(status));
    armed_ = true;
    return {};
}

Result<> Link::prepare_to_wait() {
    if (polling_ || armed_) return {};
    return arm();
}

// Wake::done here means only that the queue is worth another look.
Result<Wake> Link::sleep(Duration timeout) {
    if (!armed_) {
        TRY(arm());
        return Wake::done;
    }
    if (flowing_ && ticker_ && ticker_->is_quiet() && TRY(read_event())) {
        armed_ = false;
        return Wake::done;
    }
    return await_event(Deadline(timeout));
}

Result<Wake> Link::await_event(Deadline deadline) {
    std::array<pollfd, 2> watched{{{endpoint_.channel_->fd, POLLIN}, {control_, POLLIN}}};
    while (true) {
        Ticker::forget();
        if (::poll(watched.data(), watched.size(), deadline.poll_timeout()) >= 0) break;
        if (errno != EINTR) return fail_errno("poll");
    }
    const bool event = watched[0].revents != 0;
    const bool control = watched[1].revents != 0;
    flowing_ = event && !control;
    if (!event) return control ? Wake::control : Wake::silence;
    armed_ = false;
    event_pending_ = true;
    return Wake::done;
}

template <class Condition>
[[gnu::always_inline]] inline Result<Wake> Link::wait(Duration timeout, Condition holds) {
    unsigned polls_left = polling_ ? max_empty_polls : 0;
    while (!holds()) {
        const int count = poll();
        if (count < 0) return completion_failure();
        if (count > 0) continue;
        if (polls_left > 0)
            --polls_left;
        else if (const Wake wake = TRY(sleep(timeout)); wake != Wake::done)
            return wake;
    }
    return Wake::done;
}

Result<> Link::send(uint32_t size, bool last) {
    return post(size, last);
}

Result<Wake> Link::receive(Duration timeout) {
    auto wake = wait(timeout, [this] { return arrived_ > taken_; });
    if (wake == Wake::done) ++taken_;
    return wake;
}

Result<Wake> Link::answer(Duration timeout, std::optional<uint32_t> size, bool last) {
    if (auto wake = wait(timeout, [this] { return arrived_ > taken_ && can_send(); });
        wake != Wake::done)
        return wake;
    ++taken_;
    TRY(post(size.value_or(received_size_), last));
    return Wake::done;
}

Result<Wake> Link::make_room(Duration timeout) {
    return wait(timeout, [this] { return can_send(); });
}

Result<Wake> Link::drain(Duration timeout) {
    return wait(timeout, [this] { return completed_ >= signalled_; });
}

}  // namespace rdmactl::probe
