#include "probe/flows/driver.hpp"

#include <cmath>
#include <cstring>

#include "base/debug.hpp"
#include "probe/flows/finding.hpp"
#include "probe/flows/screen.hpp"
#include "probe/flows/tracer.hpp"

namespace rdmactl::probe {
namespace {

constexpr uint32_t screening_depth = 8;
constexpr int least_late_flows = 3;

}  // namespace

// Both ends make their queue pairs at the same time, and then connect them at the same time.
Result<std::unique_ptr<FlowSet>> FlowDriver::open(const FlowsRequest& request, Deadline deadline) {
    const DebugTimer timer("open " + count_of(request.labels.size(), "flow"));
    const auto peers_part = [this]() -> Result<ControlReply> {
        auto reply = TRY(control_.receive());
        if (reply.findings.empty()) return reply;
        return fail(Code::refused, "at the peer, " + reply.findings[0].message);
    };
    control_.send({.verb = ControlOp::open_flows, .flows = request});
    auto opened = FlowSet::open(spec_, request, deadline);
    const auto theirs = TRY(peers_part()).ends.value_or(FlowEnds{});
    auto set = TRY(std::move(opened));
    control_.send({.verb = ControlOp::connect_flows, .ends = set->ends()});
    const auto connected = set->connect(path_, theirs, deadline);
    TRY(peers_part());
    TRY(connected);
    return set;
}

void FlowDriver::close(std::unique_ptr<FlowSet> set) {
    const DebugTimer timer("close the flows");
    control_.send({.verb = ControlOp::close_flows});
    set.reset();
    std::ignore = control_.receive();
}

FlowResult FlowDriver::examine(const std::vector<uint32_t>& labels, bool first_has_stalled,
                               Duration silence, Deadline stop, Deadline deadline) {
    // An adapter's firmware takes some milliseconds for each queue pair.
    constexpr Duration least_to_open = 1s;
    const FlowsRequest request{labels, static_cast<uint32_t>(path_.mtu), screening_depth};
    auto set = open(request, deadline.within(std::max(stop.left(), least_to_open)));
    const auto screened = set.and_then([&](auto& flows) -> Result<Screening> {
        FlowExchange exchange(*flows, request, token_);
        auto screening = TRY(screen(exchange, silence, stop, deadline));
        screening.first_has_stalled = first_has_stalled;
        if (std::ranges::any_of(screening.flows, &FlowRecord::is_greeted)) return screening;
        return fail(Code::unknown, "none of them carried anything");
    });
    // Before any trace, which the retransmissions of stuck flows would disturb.
    close(set ? std::move(*set) : nullptr);
    if (screened) return judge(*screened, deadline);
    return {.flows = {.untried = screened.error().message}, .undecided = labels.size() - 1};
}

FlowResult FlowDriver::judge(const Screening& screening, Deadline deadline) {
    const auto& records = screening.flows;
    const auto faults = judge_flows(screening);
    const double usual_us = usual_rtt_us(records);
    std::vector<TracedFlow> flows;
    flows.reserve(records.size());
    for (size_t i = 0; i < records.size(); ++i)
        flows.push_back({.label = records[i].label,
                         .fault = faults[i],
                         .has_passed = !faults[i] && records[i].answered > 0,
                         .messages = records[i].answered + 1,
                         .late = records[i].late,
                         .lag_us = records[i].least_rtt_us - usual_us});
    const bool has_faults = std::ranges::any_of(faults, [](auto one) { return !!one; });
    const auto late = std::ranges::count_if(records, &FlowRecord::late);
    const bool may_lose = !has_faults && late >= least_late_flows && late < std::ssize(records);
    if (is_pinned() && (traces_all_ || screening.is_stuck || has_faults || may_lose)) {
        const double slowest_us =
            std::ranges::max(records, {}, &FlowRecord::least_rtt_us).least_rtt_us;
        FlowTracer tracer(
            flows, path_.mtu, std::lround(40 + 3 * slowest_us / 1000),
            [&](TraceRequest wanted) { return trace_both_ways(std::move(wanted), deadline); });
        tracer.trace_ways();
        if (screening.is_stuck)
            tracer.judge_by_large_datagrams();
        else if (may_lose)
            tracer.judge_late_flows(deadline.left());
        else
            tracer.find_onsets(deadline.left());
    }
    auto result = sum_up_flows(flows, is_pinned());
    if (traces_all_) result.flows.hops_seen = hops_of(flows);
    return result;
}

std::array<std::vector<Trace>, 2> FlowDriver::trace_both_ways(TraceRequest request,
                                                              Deadline deadline) {
    const DebugTimer timer("trace " + count_of(request.labels.size(), "flow"));
    request.limit_ms = deadline.left().count();
    control_.send({.verb = ControlOp::trace, .trace = request});
    std::array ways{trace_flows(pairing_.local, pairing_.peer.address.ip(), path_.tclass, request),
                    control_.receive().value_or(ControlReply{}).traces};
    for (auto& way : ways) way.resize(request.labels.size());
    return ways;
}

// The labels of those that carry a full packet, which also proves us to the responder.
Result<std::vector<uint32_t>> FlowDriver::greet(FlowSet& set, FlowsRequest request,
                                                Traffic& traffic) {
    constexpr Duration patience = 700ms;
    request.size = std::min<uint32_t>(request.size, path_.mtu);
    FlowExchange exchange(set, request, token_);
    std::vector<uint32_t> passing;
    const auto wait = [&](Duration timeout) -> Result<Wake> {
        const auto has_waited = [enough = Deadline(patience), &exchange] {
            return enough.passed() &&
                   std::ranges::any_of(exchange.records(), &FlowRecord::answered);
        };
        TRY(exchange.run({exchange.all(), 1, set.size(), session_limit, has_waited, false},
                         Deadline(timeout)));
        for (const auto& flow : exchange.records())
            if (flow.is_lively()) passing.push_back(flow.label);
        return passing.empty() ? Wake::silence : Wake::done;
    };
    TRY(traffic.await_patiently(wait, 0));
    return passing;
}

Result<double> FlowDriver::stream(std::vector<uint32_t>& labels, Stream& stream, Traffic& traffic,
                                  Duration time, Deadline deadline) {
    const FlowsRequest request{labels, std::max<uint32_t>(stream.size, nonce_size),
                               stream_depth(stream.batch), true, stream.polls};
    auto set = open(request, deadline);
    const auto await = [&]() -> Result<FlowSet::Event> {
        FlowSet::Event event;
        const auto wait = [&](Duration timeout) -> Result<Wake> {
            event = TRY((*set)->next(timeout));
            return event.wake;
        };
        TRY(traffic.await_patiently(wait, uint64_t{stream.size} * request.depth * labels.size()));
        return event;
    };
    auto gbps = set.and_then([&](auto& flows) -> Result<double> {
        labels = TRY(greet(*flows, request, traffic));
        if (labels.size() < request.labels.size()) return 0;
        if (stream.batch > 0) TRY(control_.ask({.verb = ControlOp::sink, .count = stream.batch}));
        flows->set_polling(stream.polls);
        return stream_on_flows(*flows, stream, deadline.within(time), await);
    });
    close(set ? std::move(*set) : nullptr);
    return gbps;
}

}  // namespace rdmactl::probe
