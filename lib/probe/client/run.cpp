#include "probe/client/run.hpp"

#include <unistd.h>

#include "config/config.hpp"
#include "health/observe.hpp"
#include "health/verdict.hpp"
#include "probe/client/client.hpp"
#include "probe/client/diagnosis.hpp"
#include "probe/protocol/wire.hpp"
#include "probe/verbs/scheduling.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::probe {
namespace {

Result<> require(bool holds, std::string message) {
    if (holds) return {};
    return fail(Code::usage, std::move(message));
}

Result<> in_range(std::optional<int64_t> value, int64_t least, int64_t most,
                  std::string_view option) {
    return require(!value || (*value >= least && *value <= most),
                   strf("{} must be from {} to {}", option, least, most));
}

HostResult no_result(Error error) {
    if (error.code == Code::timeout)
        error.message =
            "the probe hung in the resolver, the kernel or a device, or this host is overloaded";
    if (error.code == Code::busy) error.remedy = "Give it a longer --timeout.";
    return {{error_finding(Code::unknown, error.message, error.remedy)}};
}

std::vector<HostResult> probe_hosts(const Caller& caller, const api::ProbeRequest& request,
                                    Deadline deadline) {
    // The children stop early enough to say what they found.
    const auto left = deadline.left();
    const Deadline stop(left - std::min<Duration>(left / 4, 1s));
    std::vector<varlink::Isolated> probes;
    probes.reserve(request.hosts.size());
    for (const auto& host : request.hosts)
        probes.push_back({"the probe of " + host, deadline, [&]() -> Result<std::string> {
                              if (stop.passed())
                                  return fail(Code::busy, "the time ran out before its turn");
                              return to_json(probe_host(host, caller, request, stop));
                          }});

    std::vector<HostResult> results;
    for (const auto& reply : varlink::isolate(probes)) {
        auto result = varlink::result_in<HostResult>(reply);
        results.push_back(result ? std::move(*result) : no_result(result.error()));
    }
    return results;
}

api::ProbeReply assemble(const Strings& hosts, std::vector<HostResult> results) {
    api::ProbeReply reply{.ok = true};
    for (size_t i = 0; i < hosts.size(); ++i) {
        auto& [findings, paths, reached_others_s_ago] = results[i];
        order_findings(findings);
        const bool ok = !has_error(findings) && !paths.empty();
        reply.ok = reply.ok && ok;
        reply.hosts.push_back({hosts[i], ok, findings, reached_others_s_ago});
        for (auto& finding : findings) {
            // A fault of this host is the same for all, and is then listed once.
            if (hosts.size() > 1 &&
                (finding.where != Where::local || finding.code == Code::unknown))
                finding.message = strf("{}: {}", hosts[i], finding.message);
            reply.findings.push_back(std::move(finding));
        }
        for (auto& path : paths) reply.paths.push_back(std::move(path));
    }
    order_findings(reply.findings);
    return reply;
}

// Traffic may pass on a host that `status` calls degraded: a link is slow, or the master is gone.
void add_host_errors(api::ProbeReply& reply, const api::Tuning& tuning, const Strings& chosen,
                     Deadline deadline) {
    const auto facts = health::ask_daemon_or_observe(
        {.uid = geteuid(), .pid = getpid(), .deadline = deadline.within(8s)});
    const bool whole_host = tuning.device.empty() && !tuning.ib_port;
    for (const auto& finding : health::evaluate(facts)) {
        const bool in_scope = whole_host || (finding.port && contains(chosen, *finding.port));
        // What could not be checked is no fault, but must not pass for healthy in silence.
        if (finding.code == Code::unknown) {
            if (in_scope || !finding.port) append(reply.findings, as_warnings({finding}));
            continue;
        }
        if (!finding.is_error() || !in_scope) continue;
        // These facts say more of a port than the probe's, so their finding takes its place.
        const auto is_superseded = [&finding](const Finding& own) {
            return own.where == Where::local &&
                   (finding.port ? own.port == finding.port
                                 : own.code == finding.code && !own.port);
        };
        for (auto& host : reply.hosts)
            std::ranges::replace_if(host.findings, is_superseded, finding);
        std::erase_if(reply.findings, is_superseded);
        reply.findings.push_back(finding);
        reply.ok = false;
    }
    order_findings(reply.findings);
}

}  // namespace

Result<> check_tuning(const api::Tuning& tuning, std::optional<int> port) {
    TRY(in_range(port, 1, UINT16_MAX, "--port"));
    TRY(in_range(tuning.ib_port, 1, UINT8_MAX, "--ib-port"));
    TRY(in_range(tuning.gid_index, 0, UINT8_MAX, "--gid-idx"));
    TRY(in_range(tuning.rx_depth, 1, 1 << 24, "--rx-depth"));
    TRY(in_range(tuning.iterations, 1, UINT32_MAX, "--iters"));
    TRY(in_range(tuning.service_level, 0, 15, "--sl"));
    TRY(require(!tuning.mtu || is_mtu(*tuning.mtu), "--mtu must be 256, 512, 1024, 2048 or 4096"));
    const bool paged = tuning.odp || tuning.implicit_odp;
    TRY(require(paged || !tuning.prefetch, "--prefetch needs on-demand paging: add --odp"));
    TRY(require(!paged || !tuning.device_memory, "device memory (--dm) cannot be paged on demand"));
    return require(!tuning.cc_unprotected || !(paged || tuning.device_memory),
                   "--allow-cc-unprotected excludes on-demand paging and device memory");
}

Result<> check_request(const api::ProbeRequest& request) {
    TRY(check_tuning(request.tuning, request.port));
    TRY(require(request.hosts.empty() == request.loopback, "give either hosts or --loopback"));
    TRY(require(request.hosts.size() <= max_hosts,
                strf("at most {} hosts can be probed", max_hosts)));
    for (const auto& host : request.hosts)
        TRY(require(!host.empty() && printable(host) == host,
                    strf("'{}' is not the name of a host", host)));
    TRY(in_range(request.tuning.size, 0, max_message_size, "--size"));
    TRY(in_range(request.pkey, 1, UINT16_MAX, "--pkey"));
    TRY(in_range(request.flows, 1, api::max_flows, "--flows"));
    if (const auto& labels = request.flow_labels) {
        TRY(in_range(std::ssize(*labels), 1, api::max_flows, "the number of flow labels"));
        for (const auto label : *labels)
            TRY(in_range(label, 1, api::max_flow_label, "a flow label"));
    }
    TRY(in_range(request.tclass, 0, UINT8_MAX, "--tclass"));
    TRY(require(!request.max_rtt_us || *request.max_rtt_us > 0,
                "--max-rtt must be more than zero"));
    return require(request.timeout > 0, "--timeout must be more than zero");
}

Result<api::ProbeReply> run(const api::ProbeRequest& request) {
    TRY(check_request(request));
    const Deadline deadline(from_seconds(request.timeout));
    auto effective = request;
    if (request.loopback) effective.hosts = {"localhost"};
    // More pollers than CPUs would time the scheduler.
    if (effective.hosts.size() > usable_cpus()) effective.tuning.events = true;
    const auto for_all = [&effective](const Findings& findings) {
        return assemble(effective.hosts,
                        std::vector<HostResult>(effective.hosts.size(), {findings}));
    };

    auto local = list_ports();
    if (local.ports.empty()) return for_all(local.findings);
    auto chosen = chosen_ports(local.ports, request.tuning);
    if (!chosen) return for_all({to_finding(chosen.error())});
    const auto config = config::Config::load(Root{});
    const Caller caller{
        std::move(local.ports),
        std::move(*chosen),
        static_cast<uint16_t>(request.port.value_or(*config.number(config::Key::responder_port))),
        {.sl = config.number(config::Key::ib_sl).value_or(0),
         .tclass = config.number(config::Key::roce_tclass).value_or(0)}};
    auto reply = assemble(effective.hosts, probe_hosts(caller, effective, deadline));
    if (request.check_host) add_host_errors(reply, request.tuning, caller.chosen, deadline);
    return reply;
}

}  // namespace rdmactl::probe
