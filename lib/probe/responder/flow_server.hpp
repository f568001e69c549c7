// A session's flows, from `open_flows` to `close_flows`.
#pragma once

#include "probe/responder/session.hpp"
#include "probe/verbs/flow_set.hpp"

namespace rdmactl::probe {

class FlowServer {
  public:
    // `path` leads to the caller's first queue pair.
    FlowServer(ResponderSession& session, EndpointSpec spec, QpPath path, bool polls)
        : session_(session), spec_(std::move(spec)), path_(std::move(path)), polls_(polls) {}

    // What its queues and buffers will pin.
    static size_t memory_for(const FlowsRequest& request);

    // A failure is among the findings, and leaves the session as it was.
    ControlReply answer(const ControlRequest& request, Deadline deadline);
    // Until the control socket is readable or the deadline comes.
    Result<> run(int control, Deadline deadline);

  private:
    Result<ControlReply> carry_out(const ControlRequest& request, Deadline deadline);

    ResponderSession& session_;
    const EndpointSpec spec_;
    const QpPath path_;
    const bool polls_;
    size_t messages_ = 0;
    std::unique_ptr<FlowSet> flows_;
};

}  // namespace rdmactl::probe
