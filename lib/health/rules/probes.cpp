// What the outcome of real traffic means. The probe names a cause itself, because only it can
// question both ends while they are connected.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

bool is_of_an_interface(const api::ProbeReply& reply, const Finding& finding) {
    for (const auto& path : reply.paths)
        for (const auto& interface : path.interfaces)
            if (contains(interface.findings, finding)) return true;
    return check_of(finding.code) == Check::rdma_cm;
}

// Beside a rail that works, one whose ports have no route to each other is as likely to be for
// other machines as to be a mistake.
bool may_lead_elsewhere(const api::ProbeReply& reply, const api::Path& path) {
    const auto is_of_the_route = [](const Finding& one) {
        return !one.is_error() ||
               (!one.port && (one.code == Code::no_address || one.code == Code::route_mismatch));
    };
    return path.are_apart && !path.ok && std::ranges::all_of(path.findings, is_of_the_route) &&
           std::ranges::any_of(reply.paths, &api::Path::ok);
}

// Those of the verbs traffic, or else those of the steps through rdma_cm.
Findings probe_findings(const api::ProbeReply& reply, bool of_interfaces) {
    auto findings = reply.findings;
    std::erase_if(findings, [&](const Finding& finding) {
        return is_of_an_interface(reply, finding) != of_interfaces ||
               std::ranges::any_of(reply.paths, [&](const api::Path& path) {
                   return contains(path.findings, finding) && may_lead_elsewhere(reply, path);
               });
    });
    return findings;
}

Findings of_verbs(const api::ProbeReply& reply) {
    return probe_findings(reply, false);
}

Findings of_interfaces(const api::ProbeReply& reply) {
    return probe_findings(reply, true);
}

Findings loopback_faults(const Facts& facts) {
    auto findings = of_verbs(*facts.loopback);
    if (facts.path) std::erase_if(findings, is_vague);
    std::erase_if(findings, is_by_design);
    return findings;
}

// Few programs connect to their own address, so this only raises a doubt that a peer can settle.
Findings own_rdma_cm_faults(const Facts& facts) {
    return as_warnings(of_interfaces(*facts.loopback));
}

Findings path_faults(const Facts& facts) {
    auto findings = of_verbs(*facts.path);
    for (const auto& path : facts.path->paths) {
        const auto is_unused = [&](const host::Port& port) {
            return port.device == path.local.device && port.port == path.local.port &&
                   jobs_leave_out(facts, port);
        };
        if (may_lead_elsewhere(*facts.path, path) && std::ranges::none_of(facts.ports(), is_unused))
            findings.push_back(
                {Code::no_address, Severity::warning, Where::path,
                 strf(
                     "{}/{} has {} and the peer's {}/{} has {}, with no common subnet and no route",
                     path.local.device, path.local.port, path.local.address, path.peer.device,
                     path.peer.port, path.peer.address),
                 "If these ports are for other machines, nothing is wrong. Otherwise correct the "
                 "address, or add a route."});
    }
    return findings;
}

template <bool is_minor>
Findings rdma_cm_faults(const Facts& facts) {
    auto findings = of_interfaces(*facts.path);
    std::erase_if(findings,
                  [](const Finding& one) { return (one.code == Code::ipoib_mode) != is_minor; });
    return findings;
}

}  // namespace

bool is_by_design(const Finding& of_loopback) {
    return of_loopback.code == Code::pkey_mismatch;
}

bool is_vague(const Finding& of_loopback) {
    return of_loopback.code == Code::unknown || of_loopback.code == Code::rdma_traffic_blocked;
}

Rules probe_rules() {
    return {
        {has<&Facts::loopback>, loopback_faults, Check::loopback},
        {has<&Facts::path>, path_faults, Check::path, always},
        {has<&Facts::loopback>, own_rdma_cm_faults, Check::rdma_cm, always},
        {has<&Facts::path>, rdma_cm_faults<false>, Check::rdma_cm, always},
        {has<&Facts::path>, rdma_cm_faults<true>},
    };
}

}  // namespace rdmactl::health
