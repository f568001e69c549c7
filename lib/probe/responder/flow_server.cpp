#include "probe/responder/flow_server.hpp"

namespace rdmactl::probe {

size_t FlowServer::memory_for(const FlowsRequest& request) {
    constexpr size_t queues_of_a_flow = size_t{32} << 10;
    return (request.labels.size() + 1) * (request.size + queues_of_a_flow);
}

Result<ControlReply> FlowServer::carry_out(const ControlRequest& request, Deadline deadline) {
    if (request.flows) {
        flows_ = TRY(FlowSet::open(spec_, *request.flows, deadline));
        return ControlReply{.ends = flows_->ends()};
    }
    if (!flows_) return fail(Code::protocol, "no flows are open");
    if (request.ends) TRY(flows_->connect(path_, *request.ends, deadline));
    return ControlReply{};
}

ControlReply FlowServer::answer(const ControlRequest& request, Deadline deadline) {
    auto reply = carry_out(request, deadline);
    if (reply) return std::move(*reply);
    flows_.reset();
    return {.findings = {to_finding(reply.error())}};
}

Result<> FlowServer::run(int control, Deadline deadline) {
    while (flows_) {
        const auto event = flows_->next(deadline.left(), control);
        if (!event) flows_.reset();
        if (!event || event->wake != Wake::done) break;
        // Not before the stream itself, or each request on the control socket would wait for a
        // spin.
        flows_->set_polling(polls_ && ++messages_ > 2 * flows_->size());
        const auto message = flows_->incoming(event->flow).first(event->size);
        if (const auto size = TRY(session_.on_flow_message(event->flow, message));
            size && !flows_->send(event->flow, message.first(*size)))
            flows_.reset();
    }
    return {};
}

}  // namespace rdmactl::probe
