#include "probe/client/knock.hpp"

#include "probe/client/interface_diagnosis.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/verbs/cm.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::probe {
namespace {

using api::KnockOutcome;

Result<> connect_to_server(CmConnection& cm, const host::Ip& server, int port, Deadline deadline) {
    TRY(cm.resolve_address(server.with_port(port), 0, deadline.within(neighbour_timeout)));
    TRY(cm.resolve_route(slow_resolution, deadline));
    // Zeros would be a well-formed request of NVMe.
    TRY(cm.connect(TRY(cm.create_queue_pair()), UINT64_MAX, deadline));
    return cm.established(deadline);
}

// The kernel's clients take the first address of a name, and name no source.
Result<api::Knock> knock_on(api::Knock knock, Deadline deadline) {
    knock.reason.clear();
    const auto server = host::Ip::of(TRY(resolve(knock.host)).front());
    auto cm = TRY(CmConnection::open());
    const auto connected = connect_to_server(cm, server, knock.port, deadline);
    // An NVMe target refuses a request that is not NVMe's, and says so.
    if (connected || cm.was_refused_by_listener()) {
        knock.outcome = KnockOutcome::listens;
    } else if (cm.found_no_listener()) {
        knock.outcome = KnockOutcome::refused;
        knock.reason = strf("nothing listens for RDMA at {} on port {}", server.text(), knock.port);
    } else if (contains(std::array{ENOMEM, EAGAIN, EPERM}, connected.error().number)) {
        return Failure(connected.error());  // a limit of ours, which the kernel does not have
    } else {
        knock.outcome = KnockOutcome::unreachable;
        const auto route = host::route_interface({}, server);
        knock.reason =
            strf("rdma_cm cannot reach {}, {}: {}", server.text(),
                 route ? "whose route leaves by " + *route : "to which there is no route",
                 connected.error().message);
    }
    return knock;
}

}  // namespace

api::Knocks knock_on_all(api::Knocks request) {
    const Deadline deadline(from_seconds(request.timeout));
    const auto stop = deadline.most();
    std::vector<varlink::Isolated> all;
    all.reserve(request.knocks.size());
    for (const auto& knock : request.knocks)
        all.push_back({"the search for " + knock.host, deadline,
                       [&] { return varlink::encode(knock_on(knock, stop)); }});
    const auto replies = varlink::isolate(all);
    for (size_t i = 0; i < replies.size(); ++i)
        if (auto knock = varlink::result_in<api::Knock>(replies[i]))
            request.knocks[i] = std::move(*knock);
        else
            request.knocks[i].reason = knock.error().message;
    return request;
}

}  // namespace rdmactl::probe
