#include "sm/verdict.hpp"

#include <algorithm>

#include "sm/instance.hpp"
#include "sm/pkeys.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

using api::SmState;

Findings key_conflicts(const std::vector<api::Manager>& managers) {
    Findings findings;
    for (const auto& other : managers)
        if (const auto& first = managers[0];
            other.key != 0 && first.key != 0 && !check_key(first, other))
            findings.push_back(
                {Code::sm_conflict, Severity::warning, Where::fabric,
                 strf("{} ({}) and {} ({}) have different SM_Keys, and ignore each other",
                      first.guid, first.node, other.guid, other.node),
                 "Give every manager's opensm.conf the same sm_key."});
    return findings;
}

Findings port_findings(const PortEvidence& evidence) {
    Findings findings;
    if (!evidence.link)
        findings.emplace_back(to_finding(evidence.link.error(), Severity::warning)).port =
            evidence.port.name;
    if (!evidence.partitions_in_force)
        findings.push_back(to_finding(evidence.partitions_in_force.error()));
    else if (!evidence.partitions_file)
        findings.push_back(to_finding(evidence.partitions_file.error(), Severity::warning));
    if (!evidence.takeover)
        findings.push_back(warning_finding(Code::partition_config,
                                           evidence.takeover.error().message, share_partitions));
    // Crashes that are too far apart for systemd to give up should still be seen.
    if (const auto& last = evidence.last_failure; last && evidence.restarts > 0)
        findings.push_back(warning_finding(Code::sm_failed,
                                           strf("{}; systemd has restarted it {}", last->message,
                                                count_of(evidence.restarts, "time")),
                                           last->remedy));
    append(findings, key_conflicts(evidence.port.managers));
    return findings;
}

api::SmCondition condition_of(const api::SmReply& reply) {
    const auto is_failing = [](const api::SmPort& port) {
        return port.state == SmState::failed || (port.running() && !port.master_guid);
    };
    if (std::ranges::any_of(reply.ports, is_failing) || has_error(reply.findings))
        return api::SmCondition::failed;
    return std::ranges::any_of(reply.ports, &api::SmPort::running) ? api::SmCondition::running
                                                                   : api::SmCondition::stopped;
}

}  // namespace

api::SmPort describe_unit(const std::string& guid, const std::string& name, const Units& units) {
    api::SmPort seen{.guid = guid, .name = name};
    if (units.contains(guid)) seen.state = SmState::discovering;
    if (!has_failed(units, guid)) return seen;
    const auto& unit = units.at(guid).name;
    seen.state = SmState::failed;
    seen.error =
        Error{Code::sm_failed, strf("{} has failed", unit), strf("journalctl -n 20 -u {}", unit)};
    return seen;
}

api::SmPort describe_port(const host::Port& port, const Result<mad::SubnetView>& view,
                          const Units& units) {
    auto seen = describe_unit(port.guid, port.label(), units);
    if (!view) {
        if (!seen.error) seen.error = view.error();
        return seen;
    }
    if (const auto& ours = view->local_manager; seen.running() && ours) {
        seen.state = ours->state == SmState::inactive ? SmState::standby : ours->state;
    } else if (seen.running() && view->local.has_manager) {
        seen.state = SmState::failed;
        seen.error =
            Error{Code::sm_failed, strf("opensm on {} is running but does not answer", seen.name),
                  restart_command(seen.guid)};
    }
    if (view->master) set_managers(seen, {*view->master}, units);
    return seen;
}

void set_managers(api::SmPort& port, std::vector<api::Manager> managers, const Units& units) {
    for (auto& manager : managers) manager.ours = is_running(units, manager.guid);
    const bool has_master = !managers.empty() && managers[0].state == SmState::master;
    port.master_guid = has_master ? std::optional(managers[0].guid) : std::nullopt;
    port.managers = std::move(managers);
}

api::SmReply grade(const std::vector<PortEvidence>& ports) {
    api::SmReply reply;
    std::vector<ManagedSubnet> managed;
    for (const auto& evidence : ports) {
        const auto& port = reply.ports.emplace_back(evidence.port);
        append(reply.findings, port_findings(evidence));
        if (evidence.subnet_prefix && port.master_guid)
            managed.push_back({port.name, *port.master_guid, *evidence.subnet_prefix});
        if (port.state == SmState::stopped && port.managers.empty() && !port.error && evidence.link)
            reply.unmanaged_ports.push_back(port.name);
    }
    append(reply.findings, check_prefixes(managed));
    reply.condition = condition_of(reply);
    return reply;
}

}  // namespace rdmactl::sm
