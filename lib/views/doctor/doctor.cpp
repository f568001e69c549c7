// Gathers the facts for the checklist: those of the host, then of the process, then of real
// traffic.

#include "views/doctor/doctor.hpp"

#include "fabric/path.hpp"
#include "fabric/scan.hpp"
#include "health/observe.hpp"
#include "health/sources.hpp"
#include "memlock/memlock.hpp"
#include "probe/launch/launch.hpp"
#include "varlink/isolate.hpp"
#include "views/doctor/checklist.hpp"
#include "views/doctor/context.hpp"
#include "views/status/status.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

// The source, read by a process that has entered the context.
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

// True with EFA, which has no RC, or when every port is ignored. Neither is a fault.
bool has_nothing_to_probe(const Facts& facts) {
    return facts.hardware && !facts.hardware->devices.empty() &&
           std::ranges::none_of(facts.ports(), &host::Port::has_rc);
}

health::Source path_source(const api::DoctorRequest& request, const ProcessContext& context) {
    return within(context, Work::running,
                  probe_source("the path", Check::path,
                               {.hosts = {*request.host},
                                .timeout = 10,
                                .max_rtt_us = request.max_rtt_us,
                                .rdma_cm = true}));
}

health::Source loopback_source(const Facts& known, const ProcessContext& context) {
    constexpr double ports_a_second = 8;
    const auto ports = static_cast<double>(known.ports().size());
    return within(
        context, Work::running,
        probe_source("the loopback", Check::loopback,
                     {.loopback = true, .timeout = std::max(5.0, ports / ports_a_second)}));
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

// The limits and the access of the process, and with Depth::everything how the host is set up.
health::Sources limit_sources(const api::DoctorRequest& request, Depth depth,
                              const Result<ProcessContext>& context, const Facts& known) {
    health::Sources sources{health::counter_rises_source(), health::refusals_source()};
    if (known.baseline && !known.login_limit) sources.push_back(status::login_limit_source());
    // The kernel locks memory for its own services, whatever their units say.
    if ((depth == Depth::everything || request.unit) && !(context && context->is_in_kernel))
        sources.push_back(
            memlock::health_source({request.user, request.unit, request.need_bytes}, request.pid));
    if (depth == Depth::everything) {
        append(sources, {{"the running services", Check::memlock, ask_systemd, 4s},
                         health::responder_call_source()});
        append(sources, health::readiness_sources());
        append(sources, health::cable_sources(known));
    }
    if (context && !known.ports().empty())
        append(sources, {within(*context, Work::reading, health::access_source()),
                         within(*context, Work::running, health::verbs_source()),
                         within(*context, Work::reading, health::cgroup_source(context->slice))});
    if (context && context->image)
        sources.push_back(within(*context, Work::reading, health::image_source(*context->image)));
    return sources;
}

// An option that a source rejects is the caller's mistake, and no fact about the host.
Result<> first_usage_error(const Facts& facts) {
    for (const auto& unread : facts.unread)
        if (unread.error.code == Code::usage) return Failure(unread.error);
    return {};
}

}  // namespace

Result<Facts> gather_facts(const api::DoctorRequest& request, Depth depth, const Call& call,
                           const std::optional<Facts>& observed) {
    if (!(request.timeout > 0)) return fail(Code::usage, "the timeout must be more than 0");
    auto context = varlink::isolate<ProcessContext>("the search for the user and the service",
                                                    call.deadline.half().within(8s),
                                                    [&] { return find_context(request, call); });
    if (!context && context.error().code != Code::timeout) return Failure(context.error());
    auto facts = observed.value_or(Facts{});
    if (context && context->unit_error) {
        // A health check runs unattended, so a misspelt unit must not keep it from all the rest.
        if (context->unit_error->code == Code::not_found && depth == Depth::everything)
            return Failure(*context->unit_error);
        facts.unread.push_back({"from inside " + request.unit.value_or("the process"),
                                Check::device_nodes, false, *context->unit_error});
    }
    if (context && depth == Depth::everything) facts.job_variables = context->job_variables;
    if (context && context->account_error) context = Failure(Error(*context->account_error));
    if (!context)
        facts.unread.push_back({"access to the devices", Check::device_nodes,
                                request.host.has_value(), context.error()});

    std::vector<health::Stage> stages;
    const auto add_stage = [&](const std::string& name, bool sends_traffic,
                               const health::Stage& choose) {
        stages.emplace_back([=, &call](const Facts& known) {
            if (sends_traffic && (is_traffic_hopeless(known) || has_nothing_to_probe(known)))
                return health::Sources{};
            call.progress("checking " + name);
            return choose(known);
        });
    };
    using health::Sources;
    if (!observed)
        add_stage("the stack", false, [](auto&) { return Sources{health::observation_source()}; });
    add_stage("access and limits", false,
              [&](auto& known) { return limit_sources(request, depth, context, known); });
    if (context)
        add_stage("the loopback", true,
                  [&](auto& known) { return Sources{loopback_source(known, *context)}; });
    if (context && request.host)
        add_stage("the path", true, [&](auto&) { return Sources{path_source(request, *context)}; });
    facts = health::gather_in_stages(stages, call, std::move(facts));
    if (facts.path) find_bad_links(facts, path_source(request, *context), call);
    TRY(first_usage_error(facts));
    return facts;
}

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& call) {
    return checklist(TRY(gather_facts(request, Depth::everything,
                                      call.by(Deadline(from_seconds(request.timeout))))));
}

}  // namespace rdmactl::doctor
