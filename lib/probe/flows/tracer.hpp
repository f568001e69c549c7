// Which flows to trace, and with what datagrams. It has no socket.
#pragma once

#include "probe/flows/locate.hpp"

namespace rdmactl::probe {

class FlowTracer {
  public:
    // Gives a trace for each label, to the peer and back. A trace may be empty.
    using TraceBothWays = std::function<std::array<std::vector<Trace>, 2>(TraceRequest)>;

    FlowTracer(std::vector<TracedFlow>& flows, int mtu, int64_t wait_ms, TraceBothWays trace)
        : flows_(flows), mtu_(mtu), wait_ms_(wait_ms), trace_(std::move(trace)) {}

    // This comes first, and then one of the other three.
    void trace_ways();
    // Traces failing flows again, with the large or the many datagrams that show where it begins.
    void find_onsets(Duration time_left);
    // For flows of which some were late, but too few to show by themselves that the loss is uneven.
    // Their paths may still show it.
    void judge_late_flows(Duration time_left);
    // For flows that all stall on full packets. Soft-RoCE does so once any router has refused one,
    // as the host then knows a lower MTU for the peer. Our datagrams ignore that MTU.
    void judge_by_large_datagrams();

  private:
    using Chosen = std::vector<size_t>;

    void trace_again(const Chosen& chosen, uint32_t size, uint32_t probes);
    std::vector<uint32_t> labels_of(const Chosen& chosen) const;

    std::vector<TracedFlow>& flows_;
    const int mtu_;
    const int64_t wait_ms_;
    const TraceBothWays trace_;
    Chosen traced_;
    uint32_t routers_ = 0;  // 0 unless both ways have as many
};

}  // namespace rdmactl::probe
