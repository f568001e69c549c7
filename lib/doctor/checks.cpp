#include "doctor/checks.hpp"

#include <algorithm>

#include "health/history.hpp"
#include "health/latest.hpp"
#include "host/health.hpp"
#include "memlock/memlock.hpp"
#include "probe/launch/launch.hpp"

namespace rdmactl::doctor {
namespace {

const Observation not_applicable{.applies = false};

Findings only(Findings findings, std::initializer_list<Code> codes) {
    std::erase_if(findings,
                  [codes](const Finding& finding) { return !contains(codes, finding.code); });
    return findings;
}

// What the monitor found has a row of its own.
Findings from_status(const Patient& patient, std::initializer_list<Code> codes) {
    auto findings = only(patient.status.findings, codes);
    if (const auto& monitor = patient.status.monitor)
        std::erase_if(findings,
                      [&monitor](const Finding& one) { return contains(monitor->findings, one); });
    return findings;
}

std::vector<host::Port> working_ports(const Patient& patient) {
    auto ports = host::ports_of(patient.status.devices);
    std::erase_if(ports,
                  [](const host::Port& port) { return port.state != host::PortState::active; });
    return ports;
}

// It sleeps for completions: a health check must not take a core from the jobs.
api::ProbeRequest probe_request(const Patient& patient) {
    const auto left = to_seconds(patient.call.deadline.left());
    return {.tuning = {.events = true},
            .timeout = std::min(std::max(left - 1, left / 2), 10.0),
            .fallback = false};
}

Result<Observation> run_probe(const api::ProbeRequest& request) {
    auto reply = TRY(probe::launch(request, probe::Identity::caller));
    double slowest = 0;
    for (const auto& path : reply.paths) slowest = std::max(slowest, path.rtt_us.p50);
    return Observation{
        true, strf("{}, round trip {:.1f} µs", count_of(reply.paths.size(), "path"), slowest),
        std::move(reply.findings)};
}

Result<Observation> modules(const Patient& patient) {
    const auto& all = patient.status.modules;
    const auto loaded =
        std::count_if(all.begin(), all.end(), [](const auto& one) { return one.loaded; });
    return Observation{true, strf("{} loaded", loaded),
                       from_status(patient, {Code::module_not_loaded, Code::module_blocked,
                                             Code::module_missing})};
}

Result<Observation> adapter(const Patient& patient) {
    Strings names;
    for (const auto& device : patient.status.devices)
        names.push_back(strf("{} ({})", device.name, device.driver));
    auto findings = from_status(patient, {Code::no_device, Code::device_hidden});
    if (names.empty() && findings.empty()) return not_applicable;
    return Observation{true, join(names), std::move(findings)};
}

Result<Observation> device_nodes(const Patient& patient) {
    const auto& root = patient.call.root;
    auto findings = only(host::check_stack(root), {Code::device_hidden});
    if (findings.empty()) findings = host::check_access(root);
    return Observation{true, strf("{} can open them", user_name(geteuid())), std::move(findings)};
}

// Only libibverbs itself can say whether it drives a device.
Result<Observation> provider(const Patient& patient) {
    auto request = probe_request(patient);
    request.loopback = true;
    request.tuning.iterations = 1;
    request.timeout = std::min(request.timeout, 3.0);
    return Observation{true, "libibverbs drives the devices",
                       only(TRY(run_probe(request)).findings, {Code::provider_missing})};
}

Result<Observation> ports(const Patient& patient) {
    return Observation{true,
                       strf("{} of {} active", working_ports(patient).size(),
                            host::ports_of(patient.status.devices).size()),
                       from_status(patient, {Code::port_down})};
}

Result<Observation> addresses(const Patient& patient) {
    Strings found;
    for (const auto& port : working_ports(patient))
        for (const auto& gid : port.gids)
            if (port.transport == host::Transport::roce && !gid.is_link_local() &&
                !contains(found, gid.address))
                found.push_back(gid.address);
    auto findings = from_status(patient, {Code::no_address});
    if (found.empty() && findings.empty()) return not_applicable;
    return Observation{true, join(found), std::move(findings)};
}

Result<Observation> subnet_manager(const Patient& patient) {
    Strings lines;
    for (const auto& subnet : patient.status.sm) lines.push_back(subnet.summary());
    auto findings = from_status(patient, {Code::no_subnet_manager});
    if (lines.empty() && findings.empty()) return not_applicable;
    return Observation{true, join(lines), std::move(findings)};
}

Result<Observation> link_quality(const Patient& patient) {
    auto findings = from_status(patient, {Code::link_degraded});
    append(findings, rising_errors(patient.call.root, working_ports(patient),
                                   [&patient] { patient.call.deadline.pause(1s); }));
    return Observation{true, "no errors are rising", std::move(findings)};
}

Result<Observation> cgroup(const Patient& patient) {
    return Observation{true, "rdma.max leaves room",
                       host::check_cgroup(patient.call.root, patient.vantage.slice)};
}

Result<Observation> memlock_limit(const Patient& patient) {
    const auto& request = patient.request;
    auto reply = TRY(memlock::check({request.user, request.unit, request.need_bytes}, patient.call,
                                    memlock::Grading::lenient));
    return Observation{true, strf("a login gets {}", memlock::format_limit(reply.login.soft_bytes)),
                       std::move(reply.findings)};
}

Result<Observation> loopback(const Patient& patient) {
    auto request = probe_request(patient);
    request.loopback = true;
    request.timeout = std::min(request.timeout, 5.0);
    auto seen = TRY(run_probe(request));
    // A firewall that stops the loopback stops the path too, and the peer can say more about it.
    if (patient.request.host)
        std::erase_if(seen.findings, [&seen](const Finding& finding) {
            const bool vague =
                finding.code == Code::unknown || finding.code == Code::rdma_traffic_blocked;
            seen.applies = seen.applies && !vague;
            return vague;
        });
    return seen;
}

Result<Observation> path(const Patient& patient) {
    if (!patient.request.host) return not_applicable;
    auto request = probe_request(patient);
    request.hosts = {*patient.request.host};
    request.max_rtt_us = patient.request.max_rtt_us;
    return run_probe(request);
}

Result<Observation> monitor(const Patient& patient) {
    const auto& health = patient.status.monitor;
    if (!health) return not_applicable;
    return Observation{true, monitor::health_summary(*health), health->findings};
}

Result<Observation> configuration(const Patient& patient) {
    return Observation{true, "valid", from_status(patient, {Code::bad_config, Code::unknown_key})};
}

constexpr Check checks[] = {
    {"modules", Standpoint::host, Link::bottom, modules},
    {"adapter", Standpoint::host, Link::bottom, adapter},
    {"device nodes", Standpoint::vantage, Link::chained, device_nodes},
    {"provider", Standpoint::vantage, Link::chained, provider},
    {"ports", Standpoint::host, Link::chained, ports},
    {"addresses", Standpoint::host, Link::chained, addresses},
    {"subnet manager", Standpoint::host, Link::chained, subnet_manager},
    {"link quality", Standpoint::host, Link::dependent, link_quality},
    {"cgroup", Standpoint::vantage, Link::chained, cgroup},
    {"memlock", Standpoint::host, Link::independent, memlock_limit},
    {"loopback", Standpoint::vantage, Link::chained, loopback},
    {"path", Standpoint::vantage, Link::chained, path},
    {"monitor", Standpoint::host, Link::dependent, monitor},
    {"rdma.conf", Standpoint::host, Link::independent, configuration},
};

}  // namespace

Findings rising_errors(const Root& root, const std::vector<host::Port>& ports,
                       const std::function<void()>& pause) {
    const auto sample = [&] {
        std::vector<host::Counters> all;
        for (const auto& port : ports) {
            all.push_back(host::read_counters(root, port));
            std::erase_if(all.back(), [](const auto& one) {
                return one.second == 0 || !monitor::is_error_counter(one.first);
            });
        }
        return all;
    };
    auto before = sample();
    // Errors that have never happened are not rising, so a clean host is not kept waiting.
    if (std::all_of(before.begin(), before.end(), [](const auto& one) { return one.empty(); }))
        return {};
    pause();
    const auto after = sample();
    Findings findings;
    for (size_t i = 0; i < ports.size(); ++i) {
        Strings rises;
        for (const auto& [name, value] : after[i])
            if (value > before[i][name])
                rises.push_back(strf("{} +{}", name, value - before[i][name]));
        if (!rises.empty())
            findings.push_back(
                error_finding(Code::link_degraded,
                              strf("errors are rising on {}: {}", ports[i].label(), join(rises)),
                              "Reseat or replace the cable, and check the switch port."));
    }
    return findings;
}

std::span<const Check> all_checks() {
    return checks;
}

}  // namespace rdmactl::doctor
