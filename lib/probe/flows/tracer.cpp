#include "probe/flows/tracer.hpp"

namespace rdmactl::probe {
namespace {

// The BTH and the ICRC, which a datagram must have too if it is to be as large as a packet.
constexpr uint32_t roce_overhead = 16;
constexpr uint32_t large_probes = 2;

bool stops_large_datagrams(const Trace& way) {
    const auto last = std::ranges::find_if(way.rbegin(), way.rend(),
                                           [](auto& hop) { return !hop.address.empty(); });
    return last != way.rend() && last->missed == last->sent;
}

}  // namespace

std::vector<uint32_t> FlowTracer::labels_of(const Chosen& chosen) const {
    std::vector<uint32_t> labels;
    labels.reserve(chosen.size());
    for (const size_t i : chosen) labels.push_back(flows_[i].label);
    return labels;
}

void FlowTracer::trace_ways() {
    constexpr size_t most_traced = 96;
    for (const bool failing : {true, false})
        for (size_t i = 0;
             i < flows_.size() && traced_.size() < (failing ? most_traced / 2 : most_traced); ++i)
            if (flows_[i].fault.has_value() == failing) traced_.push_back(i);
    // A router that limits its answers must not favour either kind.
    std::ranges::sort(traced_);
    const auto [out, back] = trace_({.labels = labels_of(traced_), .wait_ms = wait_ms_});
    for (size_t n = 0; n < traced_.size(); ++n) flows_[traced_[n]].ways = {out[n], back[n]};
    if (out[0].size() == back[0].size()) routers_ = out[0].size();
}

void FlowTracer::trace_again(const Chosen& chosen, uint32_t size, uint32_t probes) {
    if (chosen.empty() || routers_ == 0) return;
    const auto again = trace_({labels_of(chosen), size, probes, routers_, wait_ms_});
    for (size_t n = 0; n < chosen.size(); ++n) {
        auto& flow = flows_[chosen[n]];
        flow.has_second_pass =
            again[0][n].size() == flow.ways[0].size() && again[1][n].size() == flow.ways[1].size();
        for (size_t way = 0; way < 2 && flow.has_second_pass; ++way)
            for (size_t hop = 0; hop < flow.ways[way].size(); ++hop) {
                flow.ways[way][hop].sent = again[way][n][hop].sent;
                flow.ways[way][hop].missed = again[way][n][hop].missed;
            }
    }
}

void FlowTracer::find_onsets(Duration time_left) {
    constexpr size_t most_lossy = 16;
    // For each hop. A trace that runs out of time gives nothing.
    const auto datagrams_to_show_loss =
        std::min<size_t>(320, time_left / (2 * between_datagrams) / std::max(routers_, 1U));
    const auto with = [this](api::FlowFault fault) {
        auto chosen = traced_;
        std::erase_if(chosen, [&](size_t i) { return flows_[i].fault != fault; });
        return chosen;
    };
    trace_again(with(api::FlowFault::drops_large), mtu_ + roce_overhead, large_probes);
    auto lossy = with(api::FlowFault::lossy);
    std::ranges::stable_sort(lossy, std::greater<>(), [this](size_t i) { return flows_[i].late; });
    lossy.resize(std::min(lossy.size(), most_lossy));
    if (!lossy.empty())
        trace_again(
            lossy, 0,
            std::clamp<uint32_t>(datagrams_to_show_loss / lossy.size(), 1, max_trace_probes));
}

void FlowTracer::judge_late_flows(Duration time_left) {
    const auto judge = [this](bool is_lossy) {
        for (auto& flow : flows_)
            if (flow.late > 0 && (flow.has_passed || flow.fault == api::FlowFault::lossy)) {
                flow.fault = is_lossy ? std::optional(api::FlowFault::lossy) : std::nullopt;
                flow.has_passed = !is_lossy;
            }
    };
    judge(true);
    // Without a hop that they share, there is nothing to send more datagrams to.
    if (!locate_faults(flows_).empty()) find_onsets(time_left);
    judge(std::ranges::any_of(locate_faults(flows_), [](const api::BadPart& part) {
        return part.fault == api::FlowFault::lossy && part.part == api::FabricPart::link;
    }));
}

void FlowTracer::judge_by_large_datagrams() {
    trace_again(traced_, mtu_ + roce_overhead, large_probes);
    auto judged = flows_;
    for (auto& flow : judged) {
        flow.fault.reset();
        if (flow.has_second_pass && std::ranges::any_of(flow.ways, stops_large_datagrams))
            flow.fault = api::FlowFault::drops_large;
        flow.has_passed = flow.has_second_pass && !flow.fault;
    }
    // A router that limits its answers looks the same, but leaves no link that explains it.
    if (!locate_faults(judged).empty()) flows_ = std::move(judged);
}

}  // namespace rdmactl::probe
