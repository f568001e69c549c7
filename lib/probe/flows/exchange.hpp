// The caller's side of the traffic on many flows.
#pragma once

#include "probe/flows/record.hpp"
#include "probe/verbs/flow_set.hpp"

namespace rdmactl::probe {

// Round trips of one packet each way, with at most one on its way on each flow. A flow that falls
// silent holds up no other.
class FlowExchange {
  public:
    using Chosen = std::vector<size_t>;

    struct Pass {
        Chosen flows;
        uint32_t rounds = 0;      // of full-sized messages on each, after its greeting
        size_t side_by_side = 1;  // how many messages may be fresh on their way
        Duration patience{};      // for a message, once there is nothing else to do
        std::function<bool()> is_enough = [] { return false; };
        bool sends_witnesses = true;
    };

    FlowExchange(FlowSet& flows, const FlowsRequest& request, uint64_t token);

    Result<> run(const Pass& pass, Deadline deadline);
    FlowRecords records() const;
    Chosen all() const;
    // The last several full packets are unanswered. It then sends only witnesses.
    bool is_stuck() const;

  private:
    using Clock = std::chrono::steady_clock;

    struct Flow {
        FlowRecord record;
        std::optional<Clock::time_point> sent_at;
    };

    Result<> send(size_t index, bool as_witness);
    Result<> send_witness();
    void take(const FlowSet::Event& event);

    FlowSet& set_;
    uint32_t size_;
    uint64_t token_;
    std::vector<Flow> flows_;
    uint32_t unanswered_ = 0;  // full packets in a row
    Clock::time_point latest_sent_;
    Clock::time_point latest_answered_;  // when the newest message that has come back was sent
    Clock::duration quickest_ = Clock::duration::max() / 16;
};

// Sends for as long as `stop` allows on all flows at once, and gives Gb/s. With a `batch`, the peer
// confirms each so many messages. Without one it echoes them all, and they are compared.
struct Stream {
    uint32_t size = 0;
    uint32_t batch = 0;
    bool polls = false;
    uint64_t sent = 0;  // messages, afterwards
};
using AwaitMessage = std::function<Result<FlowSet::Event>()>;
Result<double> stream_on_flows(FlowSet& flows, Stream& stream, Deadline stop,
                               const AwaitMessage& await);

// How deep the queues of a stream's flows must be.
uint32_t stream_depth(uint32_t batch);

}  // namespace rdmactl::probe
