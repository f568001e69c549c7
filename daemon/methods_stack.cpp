#include "daemon/methods.hpp"
#include "fleet/health.hpp"
#include "stack/changes.hpp"
#include "stack/status.hpp"

namespace rdmactl::daemon {

namespace {

Result<api::StatusReply> status(const api::Empty& /*request*/, const Call& call) {
    auto reply = TRY(stack::status(call));
    reply.monitor = fleet::latest_health(call.root);
    if (reply.monitor) append(reply.findings, reply.monitor->findings);
    if (reply.state == api::StackState::running && has_error(reply.findings))
        reply.state = api::StackState::degraded;
    return reply;
}

}  // namespace

Methods stack_methods() {
    return {
        serve(api::status, status),
        serve(api::wait, stack::wait),
        serve(api::start, stack::start),
        serve(api::stop, stack::stop),
        serve(api::restart, stack::restart),
        serve(api::reload, stack::reload),
        serve(api::enable,
              [](const api::Empty&, const Call& call) { return stack::set_enabled(true, call); }),
        serve(api::disable,
              [](const api::Empty&, const Call& call) { return stack::set_enabled(false, call); }),
        serve(api::add_soft, stack::add_soft),
        serve(api::remove_soft, stack::remove_soft),
        serve(api::listen_nfs, stack::listen_nfs),
    };
}

}  // namespace rdmactl::daemon
