// Many queue pairs to one peer, which share a completion queue. Each is one flow, and has its own
// part of the buffer to receive into.
#pragma once

#include "probe/verbs/link.hpp"

namespace rdmactl::probe {

class FlowSet {
  public:
    struct Event {
        Wake wake = Wake::done;  // `done` for a message that has come
        size_t flow = 0;
        uint32_t size = 0;
    };

    // Of `spec`, it takes only the port. Code::timeout if there is no time to make them all.
    static Result<std::unique_ptr<FlowSet>> open(const EndpointSpec& spec,
                                                 const FlowsRequest& request, Deadline deadline);
    FlowSet(Endpoint endpoint, const FlowsRequest& request)
        : endpoint_(std::move(endpoint)), request_(request) {}

    FlowEnds ends() const;
    // Each with its own label, to its counterpart among `theirs`.
    Result<> connect(QpPath path, const FlowEnds& theirs, Deadline deadline);

    size_t size() const { return flows_.size(); }
    std::span<std::byte> incoming(size_t flow) const { return part(flow); }
    std::span<std::byte> outgoing() const { return part(size()); }

    // The bytes must be in one of the two buffers above. While the flow's queue is full, the
    // message waits here.
    Result<> send(size_t flow, std::span<const std::byte> message);
    // As Link::set_polling().
    void set_polling(bool polling) { polls_ = polling; }
    // Waits for a message on any flow, or until the control socket is readable.
    Result<Event> next(Duration timeout, int control = -1);

  private:
    struct Flow {
        ibv_qp* qp = nullptr;
        uint64_t sent = 0;
        uint64_t completed = 0;
        uint64_t waiting = 0;  // sends, all of `message`
        std::span<const std::byte> message;
        bool is_broken = false;
    };

    std::span<std::byte> part(size_t index) const {
        return endpoint_.buffer().subspan(index * request_.size, request_.size);
    }
    Result<> post_receive(size_t flow);
    Result<> post_waiting(size_t flow);
    Result<std::optional<Event>> poll_completions();

    Endpoint endpoint_;
    FlowsRequest request_;
    std::vector<Endpoint::QueuePair> more_qps_;  // after the endpoint, so that they go first
    std::vector<Flow> flows_;
    bool is_armed_ = false;
    bool polls_ = false;
};

}  // namespace rdmactl::probe
