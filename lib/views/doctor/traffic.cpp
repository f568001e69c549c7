#include "views/doctor/traffic.hpp"

#include "fabric/path.hpp"
#include "fabric/scan.hpp"
#include "probe/launch/launch.hpp"
#include "probe/protocol/icmp.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

health::Source probe_source(std::string name, Check check, api::ProbeRequest request) {
    // It sleeps for completions: a health check must not take a core from the jobs.
    request.tuning.events = true;
    request.fallback = request.check_host = false;
    const auto read = [request](const Facts&, const Call& call) mutable -> Result<Facts> {
        request.timeout = std::min(request.timeout, to_seconds(call.deadline.left()));
        const auto reply = TRY(probe::launch(request, probe::Identity::caller));
        if (has_code(reply.findings, Code::responder_busy))
            return fail(Code::responder_busy, reply.findings[0].message, reply.findings[0].remedy);
        return request.loopback ? Facts{.loopback = reply} : Facts{.path = reply};
    };
    return {std::move(name), check, read, from_seconds(request.timeout) + 4s, true};
}

health::Source loopback_source(const Facts& known, const ProcessContext& context,
                               bool with_rdma_cm) {
    const double seconds_a_port = with_rdma_cm ? 2 : 1;
    const auto ports = static_cast<double>(known.ports().size());
    return within(context, Work::running,
                  probe_source("the loopback", Check::loopback,
                               {.loopback = true,
                                .timeout = std::max(5.0, ports * seconds_a_port),
                                .rdma_cm = with_rdma_cm}));
}

// Knocks at the listener that each piece of storage needs.
Result<Facts> knock_at_servers(const Facts& known, const Call& call) {
    constexpr size_t most_servers = 32;
    auto storage = *known.storage;
    api::Knocks request{.timeout = to_seconds(call.deadline.within(6s).left())};
    for (const auto& use : storage.uses) {
        const auto is_same = [&use](auto& one) {
            return one.host == use.host && one.port == use.port;
        };
        if (!use.is_connected && std::ranges::none_of(request.knocks, is_same))
            (request.knocks.size() < most_servers ? request.knocks : storage.knocks)
                .push_back({use.host, use.port, {}, "there are too many servers to try"});
    }
    if (!request.knocks.empty()) append(storage.knocks, TRY(probe::launch(request)).knocks);
    return Facts{.storage = std::move(storage)};
}

// Root makes up for the pings that the probe's user was not allowed.
void ping_for_probe(api::ProbeReply& reply, Deadline deadline) {
    for (auto& path : reply.paths)
        for (auto& one : path.interfaces) {
            const auto peer = host::Ip::parse(one.peer_address);
            if (!one.lacks_ping || !peer || deadline.left() < 4s) continue;
            const auto pinged =
                probe::ping(*peer, one.needs_source ? one.netdev : "", deadline.within(2s));
            one.lacks_ping = !pinged && pinged.error().code == Code::not_permitted;
            if (pinged || one.lacks_ping) continue;
            one.step = api::InterfaceStep::send;
            one.findings.push_back(
                {Code::ipoib_blocked, Severity::warning, Where::path,
                 strf("rdma_cm and TCP work from {} to {}, but ping gets no answer there",
                      one.netdev, one.peer_address),
                 "Look for a firewall rule on either host."});
            reply.findings.push_back(one.findings.back());
        }
}

// A unit's network filter looks from inside like a peer that is down.
void try_from_outside(Facts& facts, const api::DoctorRequest& request, const Call& call) {
    if (!facts.sandbox || facts.sandbox->network_filters.empty() ||
        !has_code(facts.path->findings, Code::peer_unreachable))
        return;
    const auto reply = probe::launch({.hosts = {*request.host},
                                      .tuning = {.events = true},
                                      .timeout = to_seconds(call.deadline.half().within(5s).left()),
                                      .fallback = false,
                                      .check_host = false});
    facts.sandbox->outsider_reaches_peer = reply && !reply->paths.empty();
}

// Completes the probe's diagnosis. On InfiniBand, root can ask the switches which link is at fault.
void find_bad_links(Facts& facts, const health::Source& probe, const Call& call) {
    const auto is_troubled = [](const api::Path& path) {
        return path.peer.lid != 0 && std::ranges::any_of(path.findings, [](const Finding& one) {
                   return one.where == Where::path;
               });
    };
    if (!is_host_root()) return;
    const auto path = std::ranges::find_if(facts.path->paths, is_troubled);
    if (path == facts.path->paths.end()) return;
    const auto again = [&] { health::gather({probe}, call.by(call.deadline.half()), facts); };
    call.progress("checking the links of the path");
    const auto along =
        varlink::isolate<api::FabricPathReply>("the walk along the path", call.deadline, [&] {
            return fabric::examine_path(strf("{}/{}", path->local.device, path->local.port),
                                        path->peer.lid, again, call);
        });
    if (along)
        facts.path->findings = fabric::with_causes(facts.path->findings, along->findings);
    else
        facts.unread.push_back({"the links of the path", Check::path, false, along.error()});
}

}  // namespace

health::Sources local_traffic_sources(const Facts& known, const ProcessContext& context,
                                      bool with_rdma_cm) {
    health::Sources sources{loopback_source(known, context, with_rdma_cm)};
    if (known.storage && !known.storage->uses.empty())
        sources.push_back({"the storage servers", Check::storage, knock_at_servers, 10s});
    return sources;
}

health::Source path_source(const api::DoctorRequest& request, const ProcessContext& context) {
    return within(context, Work::running,
                  probe_source("the path", Check::path,
                               {.hosts = {*request.host},
                                .timeout = 10,
                                .max_rtt_us = request.max_rtt_us,
                                .rdma_cm = true,
                                .side_by_side = true}));
}

void follow_up_path(Facts& facts, const api::DoctorRequest& request, const ProcessContext& context,
                    const Call& call) {
    if (is_host_root() && !context.beside) ping_for_probe(*facts.path, call.deadline);
    try_from_outside(facts, request, call);
    find_bad_links(facts, path_source(request, context), call);
}

}  // namespace rdmactl::doctor
