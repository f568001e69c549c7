// Gathers the facts for the checklist: those of the host, then of the process, then of real
// traffic.

#include "views/doctor/doctor.hpp"

#include <sys/resource.h>

#include "health/observe.hpp"
#include "health/sources.hpp"
#include "memlock/memlock.hpp"
#include "varlink/isolate.hpp"
#include "views/doctor/checklist.hpp"
#include "views/doctor/context.hpp"
#include "views/doctor/traffic.hpp"
#include "views/status/status.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

// The memlock check goes by the files when systemd is silent, which must not pass unremarked.
Result<Facts> ask_systemd(const Facts& /*known*/, const Call& call) {
    auto systemd = host::Systemd::connect(call.deadline);
    const auto version = systemd ? systemd->text("", "Version") : Failure(systemd.error());
    if (version || version.error().code != Code::timeout) return Facts{};
    return fail(Code::timeout, "systemd does not answer", "journalctl -n 50 _PID=1");
}

// True with EFA, which has no RC, or when every port is ignored. Neither is a fault.
bool has_nothing_to_probe(const Facts& facts) {
    return facts.hardware && !facts.hardware->devices.empty() &&
           std::ranges::none_of(facts.ports(), &host::Port::has_rc);
}

// Root's own limits say nothing of anybody's jobs.
health::Source sandbox_of(const api::DoctorRequest& request, const ProcessContext& context) {
    if (is_host_root())
        return health::sandbox_source(context.beside.value_or(0), request.unit,
                                      context.memlock.empty() ? unlimited : context.memlock[0]);
    rlimit own{};
    getrlimit(RLIMIT_MEMLOCK, &own);
    return health::sandbox_source(getpid(), {}, static_cast<int64_t>(own.rlim_cur));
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
        sources.push_back(health::storage_source());
        if (context && !context->is_in_kernel) sources.push_back(sandbox_of(request, *context));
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
                                Check::sandbox, false, *context->unit_error});
    }
    if (request.host) facts.names_a_peer = true;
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
        add_stage("the loopback", true, [&](auto& known) {
            return local_traffic_sources(known, *context,
                                         depth == Depth::everything && !request.host);
        });
    if (context && request.host)
        add_stage("the path", true, [&](auto&) { return Sources{path_source(request, *context)}; });
    facts = health::gather_in_stages(stages, call, std::move(facts));
    if (facts.path) follow_up_path(facts, request, *context, call);
    TRY(first_usage_error(facts));
    return facts;
}

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& call) {
    return checklist(TRY(gather_facts(request, Depth::everything,
                                      call.by(Deadline(from_seconds(request.timeout))))));
}

}  // namespace rdmactl::doctor
