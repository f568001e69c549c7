// What can be done to an opensm that runs: stopping it, and having it read its files again.

#include <algorithm>
#include <csignal>

#include "sm/admission.hpp"
#include "sm/control.hpp"
#include "sm/handover.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {

using api::SmState;

Result<api::SmReply> Control::stop(const api::SmStopRequest& request) {
    const auto guids = TRY(select_guids(instances(), request.ports, ports_));
    for (const auto& guid : guids)
        if (!request.force) TRY(check_heir_of(guid, guids));
    if (guids.empty()) outcome_.actions.emplace_back("No subnet manager of ours is running.");
    auto reply = halt_all(guids);
    for (const auto& guid : guids)
        if (!units_.contains(guid)) TRY(Instance(call_.root, guid).leave(Stopped{}));
    // Otherwise the repeat of a killed restart would bring these back.
    for (const auto& port : ports_)
        if (const Instance instance(call_.root, port.guid);
            request.ports.empty() && !outcome_.dry_run && instance.find<Suspended>())
            TRY(instance.leave(Stopped{}));
    return reply;
}

Result<api::SmReply> Control::suspend(const std::string& name) {
    const auto guid = TRY(named_ports(ports_, {name})).front().guid;
    if (units_.contains(guid))
        TRY(Instance(call_.root, guid).leave(Suspended{overrides_for_return(guid)}));
    auto reply = TRY(halt_all({guid}));
    // The stack goes on to stop or to restart, whatever the heir has done.
    reply.findings = as_warnings(std::move(reply.findings));
    return reply;
}

Result<> Control::check_heir_of(const std::string& guid, const Strings& leaving) {
    const bool one_stays = std::ranges::any_of(instances(), [&](const std::string& other) {
        return other != guid && !contains(leaving, other);
    });
    if (!one_stays && !remembers_an_heir(call_.root, guid)) return {};
    const auto ours = running_manager(guid);
    if (!ours || ours->state != SmState::master) return {};
    auto heir =
        heir_of(*ours, TRY(open(*port_of(guid)))->discover(discovery_limit).managers(), leaving);
    if (!heir) return {};
    heir->ours = is_up(heir->guid);
    return check_heir(call_.root, *ours, *heir);
}

Result<api::SmReply> Control::halt_all(Strings guids) {
    // Standbys go first, lest a master hand over to one that is about to stop.
    std::ranges::partition(guids, [this](const auto& guid) { return !is_master(guid); });
    std::vector<std::pair<host::Port, api::Manager>> leaving;
    for (const auto& guid : guids) {
        if (const auto* port = port_of(guid))
            leaving.emplace_back(*port, running_manager(guid).value_or(api::Manager{guid}));
        TRY(halt(guid));
    }
    std::vector<host::Port> stopped;
    for (const auto& [port, manager] : leaving) {
        await_successor(port, manager);
        stopped.push_back(port);
    }
    return reply(stopped);
}

void Control::await_successor(const host::Port& port, const api::Manager& ours) {
    auto* fabric = open(port).value_or(nullptr);
    if (fabric == nullptr || !fabric->local_port().value_or(mad::LocalPort{}).has_link) return;
    const auto answers = [&] { return fabric->master().value_or(ours).guid != ours.guid; };
    if (answers()) return;
    const bool has_heir =
        heir_of(ours, fabric->discover(discovery_limit).managers(), {}).has_value();
    if (has_heir &&
        (outcome_.dry_run || wait_until(waits_.within(election_limit), answers, poll_interval)))
        return;
    outcome_.findings.push_back(warning_finding(
        has_heir ? Code::no_subnet_manager : Code::no_standby,
        strf("the fabric behind {} {}, because {}; established traffic goes on, but new "
             "connections and hosts need one",
             port.label(), outcome_.dry_run ? "would have no master" : "has no master now",
             has_heir ? "its standby has not taken over" : "it has no standby"),
        fix_until_reboot(strf("rdmactl sm start --port {}", port.guid), Jobs::disturbed)));
}

Result<api::SmReply> Control::sweep(const Strings& names) {
    std::vector<host::Port> masters;
    const auto guids = TRY(select_guids(instances(), names, ports_));
    for (const auto& guid : guids)
        if (is_master(guid)) masters.push_back(*port_of(guid));
    if (masters.empty() && std::ranges::any_of(guids, [this](auto& guid) { return is_up(guid); }))
        return fail(Code::refused, "our opensm is not the master, and only a master sweeps",
                    "Sweep on the master's host. To find it: rdmactl sm status");
    // Another host may well have the master, so starting one here is not the remedy.
    if (masters.empty())
        return fail(Code::refused, "no subnet manager of ours is running",
                    "Sweep on the master's host. To find it, or to start one: rdmactl sm status");
    for (const auto& port : masters) TRY(settings_for(port));
    for (const auto& port : masters) TRY(sweep_from(port));
    return reply(masters);
}

Result<> Control::reread(const host::Port& port, const Settings& settings, int priority) {
    const Instance instance(call_.root, port.guid);
    // opensm keeps the partition_config_file that it was started with.
    const auto partitions =
        TRY(config::load_partitions(call_.root, instance.last_conf().value_or(settings.site)));
    if (TRY(config::load_partitions(call_.root, settings.site)).path != partitions.path)
        return fail(Code::restart_needed,
                    "opensm takes a new partition_config_file only when it starts",
                    restart_command(port.guid));
    const auto is_own = [](uint16_t pkey) {
        return (pkey & config::default_pkey) % config::default_pkey != 0;
    };
    if (partitions.path.empty() && std::ranges::any_of(host::read_pkeys(call_.root, port), is_own))
        outcome_.findings.push_back(
            warning_finding(Code::partition_config,
                            "there is no partitions.conf any more, so opensm drops every partition",
                            "Restore the file, and sweep again."));
    if (instance.key_has_changed(settings))
        TRY(check_new_key(*TRY(open(port)), settings.as_manager(port.guid, priority)));
    if (outcome_.dry_run) return {};
    TRY(instance.write_conf(settings, priority));
    return systemd_.signal(instance.unit(), SIGHUP);
}

Result<> Control::sweep_from(const host::Port& port) {
    const Instance instance(call_.root, port.guid);
    const auto settings = TRY(settings_for(port));
    const auto ours = running_manager(port.guid);
    if (!ours) return Failure(explain_end(port.guid, "does not answer SMInfo", {}));
    const auto log_start = instance.log_size();
    call_.progress(strf("Sweeping from {}", port.label()));
    TRY(reread(port, settings, ours->priority));
    // Only its log says how a sweep went, and only at level INFO.
    if (outcome_.dry_run || !logs_sweeps(settings.site)) {
        note_change("Asked", "ask", strf("opensm on {} to sweep", port.label()));
        return {};
    }
    const auto logged = [&](std::string_view text) {
        return std::ranges::any_of(instance.log_since(log_start),
                                   [text](const auto& line) { return mentions(line, text); });
    };
    wait_until(
        waits_, [&] { return logged("SUBNET UP") || logged("Errors during init"); }, poll_interval);
    if (!logged("SUBNET UP"))
        return Failure(
            explain_end(port.guid, "did not complete its sweep", instance.log_since(log_start)));
    TRY(check_partitions_in_force(port, call_.root));
    note_change("Swept", "", "the subnet from " + port.label());
    return {};
}

// Nothing if it runs with the priority that it should have.
std::optional<int> Control::new_priority(const std::string& guid) const {
    const Instance instance(call_.root, guid);
    const auto settings = Settings::load(call_.root, guid);
    const auto overrides = instance.find<SmOverrides>();
    const auto conf = instance.last_conf();
    if (!is_up(guid) || !settings || !overrides || !conf) return std::nullopt;
    const int wanted = settings->priority(overrides->priority_under(settings->config));
    return conf->number("sm_priority") == wanted ? std::nullopt : std::optional(wanted);
}

PendingChanges Control::pending_changes() {
    PendingChanges pending_changes;
    const auto chosen = choose({});
    pending_changes.is_started =
        chosen && std::ranges::all_of(*chosen, [this](const host::Port& port) {
            const auto unit = units_.find(port.guid);
            return unit != units_.end() &&
                   (is_up(port.guid) ||
                    (unit->second.running() && port.state == host::PortState::down));
        });
    for (const auto& port : ports_)
        if (const auto priority = new_priority(port.guid))
            pending_changes.new_priorities[port.label()] = *priority;
    return pending_changes;
}

Result<api::SmReply> Control::apply_priority(const std::string& name) {
    const auto port = TRY(named_ports(ports_, {name})).front();
    const auto priority = new_priority(port.guid);
    if (!priority) return outcome_;
    const auto settings = TRY(settings_for(port));
    auto& fabric = *TRY(open(port));
    const auto ours = settings.as_manager(port.guid, *priority);
    // `reload` has no --force, so the remedy names the command that has.
    const auto by_hand = [&](Error error) {
        error.remedy = strf(
            "Give every manager the same partitions.conf. To go on all the same: "
            "rdmactl sm restart --port {} --force",
            port.guid);
        return error;
    };
    std::optional<Handover> handover;
    if (is_master(port.guid)) {
        const auto map = fabric.discover(discovery_limit);
        if (auto heir = heir_of(ours, map.managers(), {}); heir && outranks(*heir, ours)) {
            heir->ours = is_up(heir->guid);
            TRY(check_heir(call_.root, ours, *heir).map_error(by_hand));
            handover.emplace(fabric, map, ours);
        }
    } else {
        const auto master = fabric.master();
        if (master) TRY(check_tie(ours, *master));
        if (!master || outranks(ours, *master))
            TRY(admit_partitions(port, settings, *priority, Consent::none).map_error(by_hand));
    }
    TRY(set_priority(port, settings, *priority));
    if (!handover) return outcome_;
    const auto findings = handover->review(call_.root, waits_.within(election_limit));
    if (has_error(findings)) return Failure(to_error(findings[0]));
    append(outcome_.findings, findings);
    return outcome_;
}

Result<> Control::set_priority(const host::Port& port, const Settings& settings, int priority) {
    TRY(reread(port, settings, priority));
    const auto has_it = [&] {
        const auto ours = running_manager(port.guid);
        return ours && ours->priority == priority;
    };
    if (!wait_until(waits_.within(election_limit), has_it, poll_interval))
        return fail(Code::sm_failed,
                    strf("opensm on {} has not taken up priority {}", port.label(), priority),
                    restart_command(port.guid));
    note_change("Gave", "", strf("opensm on {} priority {}", port.label(), priority));
    return {};
}

}  // namespace rdmactl::sm
