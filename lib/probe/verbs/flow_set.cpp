#include "probe/verbs/flow_set.hpp"

#include <poll.h>

namespace rdmactl::probe {
namespace {

// A work request's id is its flow, and for a send the number of sends up to it.
constexpr uint64_t ids_of_a_send = api::max_flows;

}  // namespace

Result<std::unique_ptr<FlowSet>> FlowSet::open(const EndpointSpec& spec,
                                               const FlowsRequest& request, Deadline deadline) {
    const size_t count = request.labels.size();
    auto set = std::make_unique<FlowSet>(
        TRY(Endpoint::open({.device = spec.device,
                            .port = spec.port,
                            .pkey_index = spec.pkey_index,
                            .buffer_size = (count + 1) * request.size,
                            .send_depth = static_cast<int>(request.depth),
                            .receive_depth = static_cast<int>(request.depth),
                            .queue_pairs = static_cast<int>(count),
                            .relaxed_ordering = spec.relaxed_ordering})),
        request);
    set->flows_.push_back({set->endpoint_.qp_.get()});
    while (set->flows_.size() < count) {
        if (deadline.passed())
            return fail(Code::timeout, "there was no time to make their queue pairs");
        set->flows_.push_back(
            {set->more_qps_.emplace_back(TRY(set->endpoint_.create_initialised_qp())).get()});
    }
    for (size_t flow = 0; flow < count; ++flow)
        for (uint32_t i = 0; i < request.depth; ++i) TRY(set->post_receive(flow));
    return set;
}

FlowEnds FlowSet::ends() const {
    FlowEnds own{.psn = endpoint_.psn_};
    for (const auto& flow : flows_) own.qpns.push_back(flow.qp->qp_num);
    return own;
}

Result<> FlowSet::connect(QpPath path, const FlowEnds& theirs, Deadline deadline) {
    if (theirs.qpns.size() != size())
        return fail(Code::protocol, "the other end has another number of flows");
    path.to.psn = theirs.psn;
    for (size_t flow = 0; flow < size(); ++flow) {
        if (deadline.passed())
            return fail(Code::timeout, "there was no time to connect their queue pairs");
        path.to.qpn = theirs.qpns[flow];
        path.flow_label = request_.labels[flow];
        TRY(endpoint_.connect(flows_[flow].qp, path, deadline));
    }
    return {};
}

Result<> FlowSet::post_receive(size_t flow) {
    ibv_sge into{reinterpret_cast<uintptr_t>(endpoint_.buffer().data()) + flow * request_.size,
                 request_.size, endpoint_.mr_->lkey};
    ibv_recv_wr request{flow, nullptr, &into, 1};
    ibv_recv_wr* refused = nullptr;
    if (const int status = ibv_post_recv(flows_[flow].qp, &request, &refused))
        return fail_errno("cannot post a receive", std::abs(status));
    return {};
}

Result<> FlowSet::send(size_t flow, std::span<const std::byte> message) {
    flows_[flow].message = message;
    ++flows_[flow].waiting;
    return post_waiting(flow);
}

Result<> FlowSet::post_waiting(size_t flow) {
    auto& own = flows_[flow];
    for (; own.waiting > 0 && own.sent - own.completed < request_.depth && !own.is_broken;
         --own.waiting) {
        ibv_sge from{reinterpret_cast<uintptr_t>(own.message.data()),
                     static_cast<uint32_t>(own.message.size()), endpoint_.mr_->lkey};
        ibv_send_wr request{.wr_id = ++own.sent * ids_of_a_send + flow,
                            .sg_list = &from,
                            .num_sge = own.message.empty() ? 0 : 1};
        request.opcode = IBV_WR_SEND;
        request.send_flags = own.sent % (request_.depth / 2) == 0 ? IBV_SEND_SIGNALED : 0;
        ibv_send_wr* refused = nullptr;
        if (const int status = ibv_post_send(own.qp, &request, &refused))
            return fail_errno("cannot post a send", std::abs(status));
    }
    return {};
}

Result<std::optional<FlowSet::Event>> FlowSet::poll_completions() {
    ibv_wc completion{};
    int count = 0;
    while ((count = ibv_poll_cq(endpoint_.cq_.get(), 1, &completion)) > 0) {
        const size_t flow = completion.wr_id % ids_of_a_send;
        const uint64_t sends = completion.wr_id / ids_of_a_send;
        if (completion.status != IBV_WC_SUCCESS) {
            flows_[flow].is_broken = true;
        } else if (sends > 0) {
            flows_[flow].completed = sends;
            TRY(post_waiting(flow));
        } else {
            TRY(post_receive(flow));
            return Event{Wake::done, flow, completion.byte_len};
        }
    }
    if (count < 0) return fail(Code::system, "cannot poll the completion queue");
    return std::nullopt;
}

Result<FlowSet::Event> FlowSet::next(Duration timeout, int control) {
    for (unsigned left = polls_ ? max_empty_polls : 0; left > 0; --left)
        if (const auto event = TRY(poll_completions())) return *event;
    for (std::optional<Deadline> deadline;;) {
        if (const auto event = TRY(poll_completions())) return *event;
        if (!std::exchange(is_armed_, true)) {
            if (const int status = ibv_req_notify_cq(endpoint_.cq_.get(), 0))
                return fail_errno("cannot ask for completion events", std::abs(status));
            continue;
        }
        if (!deadline) deadline.emplace(timeout);
        std::array<pollfd, 2> watched{{{endpoint_.channel_->fd, POLLIN}, {control, POLLIN}}};
        if (poll(watched.data(), watched.size(), deadline->poll_timeout()) < 0) continue;
        if (watched[1].revents != 0) return Event{Wake::control};
        if (watched[0].revents == 0) return Event{Wake::silence};
        ibv_cq* cq = nullptr;
        void* context = nullptr;
        if (ibv_get_cq_event(endpoint_.channel_.get(), &cq, &context) != 0)
            return fail(Code::no_device, strf("{} has gone away", endpoint_.spec_.device));
        ibv_ack_cq_events(cq, 1);
        is_armed_ = false;
    }
}

}  // namespace rdmactl::probe
