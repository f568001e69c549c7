#include "views/doctor/healthcheck.hpp"

#include <algorithm>

#include "health/verdict.hpp"
#include "host/marker.hpp"
#include "probe/launch/launch.hpp"
#include "views/doctor/doctor.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

constexpr Duration between_passes = 2s;
// For IPoIB to join its groups again.
constexpr double rejoining_s = 30;
constexpr size_t peers_to_try = 4;

bool is_isolation(const health::Graded& fault) {
    return fault.check == Check::monitor;
}

std::optional<host::Port> port_of(const Facts& facts, const Finding& finding) {
    for (const auto& port : facts.ports())
        if (port.label() == finding.port) return port;
    return std::nullopt;
}

bool has_just_booted(const Facts& facts) {
    return facts.now && facts.now->uptime_s < health::training_s;
}

// udev loads drivers behind systemd's back, and they take the functions one at a time.
bool may_still_be_probed(const Facts& facts, const Finding& fault) {
    return fault.code == Code::no_device && has_just_booted(facts) &&
           std::ranges::any_of(facts.deviceless, [&fault](const auto& function) {
               return function.state != host::DriverState::given_up &&
                      mentions(fault.message, function.address);
           });
}

bool has_just_started(const Facts& facts, double within_s) {
    return facts.now && facts.service && facts.service->started_s > 0 &&
           facts.now->uptime_s - facts.service->started_s < within_s;
}

// Whether it worked before the boot or our start, and has had too little time to work again.
bool is_awaited(const Facts& facts, const Finding& fault) {
    if (fault.code == Code::ipoib_down && has_just_started(facts, rejoining_s) &&
        facts.service->was_stopped)
        return true;
    if (!fault.port || fault.code == Code::firmware_stuck || !facts.hardware ||
        !(has_just_booted(facts) || has_just_started(facts, health::training_s)))
        return false;
    const auto recording = facts.recording.value_or(health::Recording{});
    if (const auto seen = recording.ports.find(*fault.port);
        seen != recording.ports.end() && seen->second.has_worked)
        return false;
    const auto port = port_of(facts, fault);
    return port ? health::port_fault(facts, *port) &&
                      health::present_worked_ports(facts).contains(*fault.port)
                : fault.code == Code::no_device;
}

// True if the port may still be training after the boot, or after our restart.
bool is_coming_up(const CheckPass& pass, const Finding& fault) {
    const auto port = port_of(pass.facts, fault);
    if (pass.is_in_transit || may_still_be_probed(pass.facts, fault) ||
        is_awaited(pass.facts, fault))
        return true;
    if (!port || port->is_active() || port->is_silent() || !has_just_booted(pass.facts))
        return false;
    if (port->link_layer == host::LinkLayer::ethernet)
        return !pass.facts.hardware->interface(port->netdev).had_carrier;
    const auto counters = pass.facts.counters.find(port->label());
    return port->state != host::PortState::down || counters == pass.facts.counters.end() ||
           host::total_of(counters->second, host::CounterKind::link_drop) == 0;
}

bool is_booting(const Call& call) {
    if (health::Moment::now().uptime_s > health::longest_boot_s) return false;
    auto systemd = host::Systemd::connect(call.deadline.within(2s));
    return systemd && systemd->is_booting();
}

// Whether a stop, a restart or a bounce of ours has run since that uptime. A stop that has ended is
// a fault.
bool has_been_changing(const Root& root, double since_s) {
    const auto marker = host::read_marker(root);
    return host::is_change_running(root) ||
           std::max(marker.started_s, marker.bounce_ends_s) > since_s;
}

// Probes again, because the monitor's last result may be a minute old.
bool reaches_a_peer(const Facts& facts, Deadline deadline) {
    api::ProbeRequest request{.tuning = {.events = true},
                              .timeout = to_seconds(deadline.within(6s).left()),
                              .fallback = false,
                              .check_host = false};
    for (const auto& [host, peer] : facts.history->peers)
        if (peer.reached_others_s && request.hosts.size() < peers_to_try)
            request.hosts.push_back(host);
    const auto reply = probe::launch(request);
    return !reply || std::ranges::any_of(reply->hosts, &api::HostVerdict::ok) ||
           std::ranges::any_of(reply->paths, &api::Path::ok) ||
           has_code(reply->findings, Code::flows_failing);
}

}  // namespace

api::HealthcheckReply decide(const Faults& earlier, const CheckPass& pass) {
    const auto assessment = health::assess(pass.facts);
    const auto faults = assessment.draining();
    api::HealthcheckReply reply{.findings = assessment.findings};
    for (auto& finding : reply.findings) {
        const auto is_same = [&finding](const Finding& other) {
            return other.code == finding.code && other.port == finding.port;
        };
        if (!contains(faults, finding) || std::ranges::none_of(earlier, is_same) ||
            is_coming_up(pass, finding))
            finding.severity = Severity::warning;
    }
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    // A fault that has come and gone is no proof of health either.
    if (!reply.ok)
        reply.verdict = Verdict::unhealthy;
    else if (assessment.complete && faults.empty() && earlier.empty())
        reply.verdict = Verdict::healthy;
    reply.decided = reply.verdict != Verdict::undecided;
    return reply;
}

Result<api::HealthcheckReply> healthcheck(const api::HealthcheckRequest& request,
                                          const Call& outer) {
    const auto call = outer.by(Deadline(from_seconds(request.timeout)));
    Faults earlier;
    for (int passes = 1;; ++passes) {
        const auto before = call.deadline.left();
        const double began_s = health::Moment::now().uptime_s;
        CheckPass pass{TRY(gather_facts({.unit = request.unit, .timeout = request.timeout},
                                        Depth::what_jobs_need, call))};
        auto faults = health::assess(pass.facts).draining();
        if (faults.empty() && std::ranges::none_of(pass.facts.ports(), &host::Port::is_silent))
            return decide(earlier, pass);

        if (passes > 1 && std::ranges::any_of(faults, is_isolation) &&
            reaches_a_peer(pass.facts, call.deadline))
            std::erase_if(earlier, is_isolation);
        pass.is_in_transit = has_been_changing(call.root, began_s) || is_booting(call);
        auto reply = decide(earlier, pass);
        const auto next_pass = between_passes + (before - call.deadline.left());
        if (!reply.ok || call.deadline.left() < next_pass) return reply;
        call.progress("looking again: " +
                      (faults.empty() ? "an adapter is silent" : faults[0].message));
        earlier = std::move(faults);
        call.deadline.pause(between_passes);
    }
}

}  // namespace rdmactl::doctor
