// Gathers the facts for the checklist: those of the host, then of the process, then of real
// traffic.

#include "views/doctor/doctor.hpp"

#include "fabric/path.hpp"
#include "fabric/scan.hpp"
#include "health/sources.hpp"
#include "memlock/memlock.hpp"
#include "probe/launch/launch.hpp"
#include "varlink/isolate.hpp"
#include "views/doctor/checklist.hpp"
#include "views/doctor/context.hpp"
#include "views/status/status.hpp"

namespace rdmactl::doctor {
namespace {

using health::Check;
using health::Facts;

health::Source within(const ProcessContext& context, Work work, health::Source source) {
    source.read = [&context, work, read = source.read](const Facts& known,
                                                       const Call& call) -> Result<Facts> {
        TRY(context.enter(work));
        auto facts = TRY(read(known, call));
        if (facts.access && context.account) facts.access->user = context.account->name;
        return facts;
    };
    return source;
}

// The memlock check goes by the files when systemd is silent, which must not pass unremarked.
Result<Facts> ask_systemd(const Facts& /*known*/, const Call& call) {
    auto systemd = host::Systemd::connect(call.deadline);
    const auto version = systemd ? systemd->text("", "Version") : Failure(systemd.error());
    if (version || version.error().code != Code::timeout) return Facts{};
    return fail(Code::timeout, "systemd does not answer", "journalctl -n 50 _PID=1");
}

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

// As with EFA, or when every port is ignored. Neither is a fault.
bool has_nothing_to_probe(const Facts& facts) {
    return facts.hardware && !facts.hardware->devices.empty() &&
           std::ranges::none_of(facts.ports(), &host::Port::has_rc);
}

// On InfiniBand root can ask the switches themselves which link is at fault.
void find_bad_links(Facts& facts, const health::Source& probe, const Call& call) {
    const auto is_troubled = [](const api::Path& path) {
        return path.peer.lid != 0 && std::ranges::any_of(path.findings, [](const Finding& one) {
                   return one.where == Where::path;
               });
    };
    if (!facts.path || !is_host_root()) return;
    const auto path = std::ranges::find_if(facts.path->paths, is_troubled);
    if (path == facts.path->paths.end()) return;
    const auto again = [&] {
        auto ignored = facts;
        auto brief = call;
        brief.deadline = Deadline(call.deadline.left() / 2);
        health::collect(ignored, {probe}, brief);
    };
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

void send_traffic(Facts& facts, const api::DoctorRequest& request, const ProcessContext& context,
                  const Call& call) {
    const auto probe = [&](std::string name, Check check, api::ProbeRequest probe_request) {
        if (is_traffic_hopeless(facts) || has_nothing_to_probe(facts)) return;
        call.progress("checking " + name);
        health::collect(facts,
                        {within(context, Work::running,
                                probe_source(std::move(name), check, std::move(probe_request)))},
                        call);
    };
    constexpr double ports_a_second = 8;
    const auto ports = static_cast<double>(facts.ports().size());
    probe("the loopback", Check::loopback,
          {.loopback = true, .timeout = std::max(5.0, ports / ports_a_second)});
    if (!request.host) return;
    // A firewall that stops the loopback stops the path too, and the peer can say more about it.
    const auto is_vague = [](const Finding& one) {
        return one.code == Code::unknown || one.code == Code::rdma_traffic_blocked;
    };
    if (facts.loopback && std::erase_if(facts.loopback->findings, is_vague) > 0 &&
        facts.loopback->findings.empty())
        facts.loopback.reset();
    const api::ProbeRequest to_peer{
        .hosts = {*request.host}, .timeout = 10, .max_rtt_us = request.max_rtt_us, .rdma_cm = true};
    probe("the path", Check::path, to_peer);
    find_bad_links(facts,
                   within(context, Work::running, probe_source("the path", Check::path, to_peer)),
                   call);
    // A busy responder leaves the path untested, and is nobody's fault.
    for (auto& unread : facts.unread)
        if (unread.error.code == Code::responder_busy) unread.vital = false;
}

// An option that a source rejects is the caller's mistake, and no fact about the host.
Result<> first_usage_error(const Facts& facts) {
    for (const auto& unread : facts.unread)
        if (unread.error.code == Code::usage) return Failure(unread.error);
    return {};
}

}  // namespace

Result<Facts> gather(const api::DoctorRequest& request, Depth depth, const Call& call,
                     std::optional<Facts> observed) {
    if (!(request.timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    // Each of the first steps leaves time for the later ones, however long it hangs.
    const auto half_the_time = [&call](const std::string& step) {
        call.progress("checking " + step);
        auto part = call;
        part.deadline = Deadline(call.deadline.left() / 2);
        return part;
    };

    auto context = varlink::isolate<ProcessContext>("the search for the user and the service",
                                                    Deadline(call.deadline.left() / 4),
                                                    [&] { return find_context(request, call); });
    if (!context && context.error().code != Code::timeout) return Failure(context.error());
    // A health check runs unattended, so a misspelt unit must not keep it from all the rest.
    if (context && context->unit_error && context->unit_error->code == Code::not_found &&
        depth == Depth::everything)
        return Failure(*context->unit_error);
    auto facts =
        observed ? std::move(*observed) : health::ask_daemon_or_observe(half_the_time("the stack"));

    health::Sources sources{health::counter_rises_source(), health::refusals_source()};
    if (facts.baseline && !facts.login_limit) sources.push_back(status::login_limit_source());
    if (depth == Depth::everything || request.unit)
        sources.push_back(memlock::health_source({request.user, request.unit, request.need_bytes}));
    if (depth == Depth::everything) {
        append(sources, {{"the running services", Check::memlock, ask_systemd, 4s},
                         health::responder_call_source()});
        append(sources, health::readiness_sources());
        if (context) facts.job_variables = context->job_variables;
    }
    if (context && context->unit_error)
        facts.unread.push_back(
            {"from inside " + *request.unit, Check::device_nodes, false, *context->unit_error});
    if (context && context->account_error) context = Failure(Error(*context->account_error));
    if (!context)
        facts.unread.push_back({"access to the devices", Check::device_nodes,
                                request.host.has_value(), context.error()});
    if (context && !facts.ports().empty())
        append(sources, {within(*context, Work::reading, health::access_source()),
                         within(*context, Work::running, health::verbs_source()),
                         within(*context, Work::reading, health::cgroup_source(context->slice))});
    health::collect(facts, sources, half_the_time("access and limits"));

    if (context) send_traffic(facts, request, *context, call);
    TRY(first_usage_error(facts));
    return facts;
}

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& outer) {
    auto call = outer;
    call.deadline = Deadline(from_seconds(request.timeout));
    return checklist(TRY(gather(request, Depth::everything, call)));
}

}  // namespace rdmactl::doctor
