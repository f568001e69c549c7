// Our own handshake, as the responder and as the caller read it.

#include <cstdlib>

#include "probe/client/diagnosis.hpp"
#include "probe/flows/finding.hpp"
#include "probe/flows/tracer.hpp"
#include "probe/protocol/wire.hpp"

using namespace rdmactl;
using namespace rdmactl::probe;

namespace {

// What the caller does with an answer before it touches a device.
void act_on(const ControlReply& answer) {
    const PortAdvert own{.device = "rxe0",
                         .port = 1,
                         .active = true,
                         .addresses = {{"192.0.2.1", 24, 1, host::GidType::roce_v2, "eth0"}}};
    const auto ports = answer.survey.value_or(PortList{}).ports;
    const auto anywhere = [](const Address&, const Address&) { return true; };
    for (const auto& one : pair_ports({own}, ports, {own.label()}, {}, anywhere).plans) {
        const auto& pairing = one.candidates.at(0);
        if (ports.at(pairing.peer_port).addresses.at(pairing.peer_address).text !=
            pairing.peer.address.text)
            std::abort();
        (void)common_partition(own, pairing.peer.port, 0xffff);
        if (diagnose({.pairing = pairing, .peer = answer.evidence.value_or(Evidence{})}, {})
                .empty())
            std::abort();
    }
}

// The peer's traces stand for both ways, of flows that have each fault in turn.
void locate_with(std::vector<Trace> traces) {
    std::vector<TracedFlow> flows(traces.size() + 1);
    for (size_t i = 0; i < flows.size(); ++i) {
        flows[i] = {.has_passed = i % 8 > 3, .messages = 20, .late = i % 8 == 3 ? 4U : 0U};
        if (!flows[i].has_passed) flows[i].fault = static_cast<api::FlowFault>(i % 8);
    }
    FlowTracer tracer(flows, 1024, 0, [&traces](const TraceRequest& request) {
        std::array ways{traces, std::vector(traces.rbegin(), traces.rend())};
        for (auto& way : ways) way.resize(request.labels.size());
        return ways;
    });
    tracer.trace_ways();
    tracer.find_onsets(1s);
    flows_failing({}, sum_up_flows(flows, true));
    tracer.judge_by_large_datagrams();
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    std::string_view input(reinterpret_cast<const char*>(data), size);
    if (const auto body = decode_header(input.substr(0, header_size), max_control_reply_size))
        input = input.substr(header_size, *body);

    if (const auto ask = decode_request(input)) {
        if (ask->open && (ask->open->size > max_message_size || !is_mtu(ask->open->mtu)))
            std::abort();
        if (!decode_request(to_json(*ask))) std::abort();
    }
    if (const auto answer = decode_reply(input)) {
        act_on(*answer);
        locate_with(answer->traces);
    }
    return 0;
}
