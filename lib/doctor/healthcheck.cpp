#include "doctor/healthcheck.hpp"

#include <algorithm>

#include "doctor/doctor.hpp"
#include "health/rules.hpp"
#include "probe/launch/launch.hpp"

namespace rdmactl::doctor {
namespace {

using health::Facts;

constexpr Duration between_looks = 2s;
// Long enough for a cable to train, and for a subnet manager to sweep a cluster that boots at once.
constexpr double boot_s = 180;
constexpr size_t peers_to_try = 4;

// Left out are losses and delays, which a peer or a load may cause, and whatever is unknown.
constexpr Code faults_of_a_host[] = {
    Code::module_not_loaded,  Code::module_blocked,    Code::module_missing,
    Code::module_failed,      Code::no_device,         Code::rdma_disabled,
    Code::provider_missing,   Code::library_shadowed,  Code::device_node_missing,
    Code::device_node_denied, Code::device_hidden,     Code::memlock_low,
    Code::cgroup_limit,       Code::port_down,         Code::no_address,
    Code::netdev_enslaved,    Code::link_degraded,     Code::link_flapping,
    Code::no_subnet_manager,  Code::port_initializing, Code::rdma_traffic_blocked,
    Code::data_corrupt};

bool is_isolation(const Finding& finding) {
    return finding.key == config::info(config::Key::monitor_peers).name;
}

std::optional<host::Port> port_of(const Facts& facts, const Finding& finding) {
    for (const auto& port : facts.ports())
        if (port.label() == finding.port) return port;
    return std::nullopt;
}

bool is_fault(const Facts& facts, const Finding& finding) {
    if (!finding.is_error() || finding.where != Where::local) return false;
    // Running traffic needs no master, and every host would miss it at once.
    if (const auto port = port_of(facts, finding);
        finding.code == Code::no_subnet_manager && port && port->is_active())
        return false;
    return contains(faults_of_a_host, finding.code) || is_isolation(finding) ||
           finding.key == config::info(config::Key::expect_mtu).name;
}

bool has_just_booted(const Facts& facts) {
    return facts.now && facts.now->uptime_s < boot_s;
}

// A port that has had a link since the boot, and has lost it, is not.
bool is_coming_up(const Look& look, const Finding& fault) {
    const auto port = port_of(look.facts, fault);
    if (look.is_booting) return true;
    if (!port || port->is_active() || !has_just_booted(look.facts)) return false;
    if (port->link_layer == host::LinkLayer::ethernet)
        return !look.facts.hardware->interface(port->netdev).had_carrier;
    const auto counters = look.facts.counters.find(port->label());
    return port->state != host::PortState::down || counters == look.facts.counters.end() ||
           host::total_of(counters->second, host::CounterKind::link_drop) == 0;
}

bool is_booting(const Call& call) {
    auto systemd = host::Systemd::connect(call.deadline.within(2s));
    const auto state = systemd ? systemd->text("", "SystemState").value_or("") : "";
    return state == "initializing" || state == "starting";
}

// The monitor's word may be a minute old.
bool reaches_a_peer(const Facts& facts, Deadline deadline) {
    api::ProbeRequest request{.tuning = {.events = true},
                              .timeout = to_seconds(deadline.within(6s).left()),
                              .fallback = false,
                              .check_host = false};
    for (const auto& [host, peer] : facts.history->peers)
        if (peer.reached_others_s && request.hosts.size() < peers_to_try)
            request.hosts.push_back(host);
    const auto reply = probe::launch(request);
    return !reply || std::ranges::any_of(reply->hosts, &api::HostVerdict::ok);
}

}  // namespace

Findings faults_in(const Facts& facts) {
    auto findings = health::evaluate(facts);
    std::erase_if(findings, [&facts](const Finding& one) { return !is_fault(facts, one); });
    return findings;
}

api::HealthcheckReply decide(const Findings& earlier, const Look& look) {
    api::HealthcheckReply reply{.findings = health::evaluate(look.facts)};
    for (auto& finding : reply.findings) {
        const auto is_same = [&finding](const Finding& other) {
            return other.code == finding.code && other.port == finding.port;
        };
        const bool counts = is_fault(look.facts, finding);
        if (counts && std::ranges::any_of(earlier, is_same) && !is_coming_up(look, finding))
            continue;
        const bool left_open =
            finding.code == Code::timeout || (finding.is_error() && finding.code == Code::unknown);
        if (counts || left_open) reply.decided = false;
        finding.severity = Severity::warning;
    }
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    // A fault that has come and gone, or a source that is silent, is no proof of health.
    reply.decided = !reply.ok || (reply.decided && earlier.empty() && look.facts.unread.empty());
    return reply;
}

Result<api::HealthcheckReply> healthcheck(const api::HealthcheckRequest& request,
                                          const Call& outer) {
    auto call = outer;
    call.deadline = Deadline(from_seconds(request.timeout));
    Findings earlier;
    for (int looks = 1;; ++looks) {
        const auto before = call.deadline.left();
        Look look{TRY(gather({.unit = request.unit, .timeout = request.timeout},
                             Depth::what_jobs_need, call))};
        auto faults = faults_in(look.facts);
        if (faults.empty()) return decide(earlier, look);

        if (looks > 1 && std::ranges::any_of(faults, is_isolation) &&
            reaches_a_peer(look.facts, call.deadline))
            std::erase_if(earlier, is_isolation);
        look.is_booting = is_booting(call);
        auto reply = decide(earlier, look);
        const auto next_look = between_looks + (before - call.deadline.left());
        if (!reply.ok || call.deadline.left() < next_look) return reply;
        call.progress("looking again: " + faults[0].message);
        earlier = std::move(faults);
        call.deadline.pause(between_looks);
    }
}

}  // namespace rdmactl::doctor
