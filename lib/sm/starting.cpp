// Starting and restarting opensm.

#include <algorithm>
#include <csignal>
#include <span>

#include "sm/admission.hpp"
#include "sm/control.hpp"
#include "sm/handover.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {

using api::SmState;

Result<api::SmReply> Control::start(const api::SmStartRequest& request, Occasion occasion,
                                    Consent consent) {
    TRY(check_priority(request.priority));
    const bool has_choice = request.ports.empty() && TRY(configured_ports(call_.root)).empty();
    const auto was_stopped = [this](const host::Port& port) {
        return Instance(call_.root, port.guid).find<Stopped>().has_value();
    };
    if (occasion == Occasion::hotplug && has_choice && std::ranges::any_of(ports_, was_stopped))
        return outcome_;
    if (occasion != Occasion::command && has_choice && units_.empty()) await_any_link();

    auto ports = TRY(choose(request.ports));
    if (occasion == Occasion::hotplug) std::erase_if(ports, was_stopped);
    for (const auto& port : ports)
        if (!is_up(port.guid)) TRY(settings_for(port));
    for (const auto& port : ports) {
        if (is_up(port.guid))
            TRY(confirm(port, request.priority));
        else
            TRY(launch(port, TRY(settings_for(port)), {request.priority, request.force}, occasion,
                       consent));
    }
    return reply(ports);
}

Result<api::SmReply> Control::restart(const api::SmStartRequest& request) {
    TRY(check_priority(request.priority));
    auto names = request.ports;
    if (names.empty())
        for (const auto& guid : instances())
            if (port_of(guid) != nullptr) names.push_back(guid);
    // Whatever would keep opensm from coming back must show before it is stopped.
    const auto ports = TRY(choose(names));
    for (const auto& port : ports) TRY(settings_for(port));
    for (const auto& port : ports) TRY(restart_on(port, request));
    return reply(ports);
}

Result<> Control::restart_on(const host::Port& port, const api::SmStartRequest& request) {
    const auto settings = TRY(settings_for(port));
    auto overrides = overrides_for_return(port.guid);
    if (request.priority) overrides.priority = request.priority;
    overrides.force = overrides.force || request.force;
    if (!is_up(port.guid))
        return launch(port, settings, overrides, Occasion::command, Consent::none);

    TRY(admit(port, settings, overrides));
    if (!request.force) TRY(check_heir_of(port.guid, {}));
    // The master's file is the one that counts, even if it has changed or the master is hung.
    const bool was_master = TRY(TRY(open(port))->local_port()).last_swept_from_here();
    TRY(admit_partitions(port, settings, settings.priority(overrides.priority),
                         overrides.force || was_master ? Consent::forced : Consent::none));
    const auto earlier = outcome_.findings.size();
    TRY(halt(port.guid));
    TRY(launch(port, settings, overrides, Occasion::command, std::nullopt));

    const auto ours = TRY(open(port))->local_manager();
    if (!ours || ours->state != SmState::master) return {};
    // Ours is the master again, so whatever the standby did to the partitions is undone.
    for (auto& finding : std::span(outcome_.findings).subspan(earlier)) {
        if (!finding.is_error()) continue;
        finding.severity = Severity::warning;
        finding.message += "; ours is the master again, and has undone that";
        finding.remedy = "Copy this host's partitions.conf to that host.";
    }
    return {};
}

Result<> Control::check_restartable() {
    for (const auto& port : ports_)
        if (is_up(port.guid))
            if (auto admitted =
                    admit(port, TRY(settings_for(port)), overrides_for_return(port.guid));
                !admitted && admitted.error().code == Code::sm_conflict)
                return admitted;
    return {};
}

Result<api::SmReply> Control::resume(const std::string& name) {
    const auto guid = TRY(named_ports(ports_, {name})).front().guid;
    const auto overrides =
        Instance(call_.root, guid).find<Suspended>().value_or(Suspended{}).wishes;
    // It ran before the restart, so its partitions are no reason to leave it out.
    return start({{guid}, overrides.priority, overrides.force}, Occasion::stack, Consent::forced);
}

Result<std::vector<host::Port>> Control::choose(const Strings& names) const {
    // On a host without ports, report a missing opensm first.
    if (ports_.empty()) TRY(Settings::load(call_.root));
    return ports_to_start(mad::read_ports_with_access(call_.root),
                          names.empty() ? TRY(configured_ports(call_.root)) : names, instances());
}

// At boot the links are still training, and a choice made then could fall on a port with no cable.
void Control::await_any_link() {
    constexpr Duration training_time = 40s;
    const auto can_choose = [this] {
        ports_ = host::read_ports(call_.root);
        const auto candidates = named_ports(ports_, {}).value_or(std::vector<host::Port>{});
        return candidates.size() < 2 ||
               std::ranges::any_of(
                   candidates,
                   [](const host::Port& port) { return port.state > host::PortState::down; });
    };
    wait_until(waits_.within(training_time), can_choose, 500ms);
}

Result<> Control::admit(const host::Port& port, const Settings& settings,
                        const SmOverrides& overrides) {
    TRY(check_all_answer(ports_));
    auto& fabric = *TRY(open(port));
    if (!is_up(port.guid)) TRY(check_port_free(fabric, port, call_.deadline));
    TRY(check_link(TRY(fabric.local_port()), port));
    call_.progress(strf("Looking for a master behind {}", port.label()));
    const auto ours = settings.as_manager(port.guid, settings.priority(overrides.priority));
    if (Instance(call_.root, port.guid).key_has_changed(settings)) TRY(check_new_key(fabric, ours));
    return check_election(fabric, ours, overrides.force);
}

Result<> Control::admit_partitions(const host::Port& port, const Settings& settings, int priority,
                                   Consent consent) {
    call_.progress(strf("Reading the P_Keys behind {}", port.label()));
    auto& fabric = *TRY(open(port));
    const auto file = TRY(config::load_partitions(call_.root, settings.site));
    const auto ours = settings.as_manager(port.guid, priority);
    append(outcome_.findings,
           TRY(check_takeover(fabric, fabric.discover(discovery_limit), ours, file, consent)));
    return {};
}

Result<> Control::launch(const host::Port& port, const Settings& settings,
                         const SmOverrides& overrides, Occasion occasion,
                         std::optional<Consent> consent) {
    const Instance instance(call_.root, port.guid);
    // It may be between two attempts, with other overrides.
    if (units_.contains(port.guid)) TRY(clear(instance));
    auto admitted = admit(port, settings, overrides);
    const bool later =
        !admitted && admitted.error().code == Code::port_down && occasion != Occasion::command;
    if (!admitted && !later) return admitted;
    if (consent && !later)
        TRY(admit_partitions(port, settings, settings.priority(overrides.priority),
                             overrides.force ? Consent::forced : *consent));
    if (outcome_.dry_run) {
        note_change("", "start",
                    strf("opensm on {} at priority {}", port.label(),
                         settings.priority(overrides.priority)));
        return {};
    }

    TRY(instance.forget());
    TRY(instance.leave(SmOverrides{overrides.priority, overrides.force,
                                   settings.config.text(config::Key::sm_priority)}));
    if (!later || consent == Consent::forced) TRY(instance.leave(Admitted::from_now()));
    systemd_.reset_failed(instance.unit());
    if (later) {
        note_change("Queued", "",
                    strf("opensm on {}, to start when its link comes up", port.label()));
        return systemd_.enqueue(host::Job::start, instance.unit());
    }
    call_.progress(strf("Starting opensm on {}", port.label()));
    if (const auto started = systemd_.run(host::Job::start, instance.unit()); !started)
        return Failure(instance.failure().value_or(started.error()));
    const auto ours = TRY(await_role(port, instance));
    note_change("Started", "",
                strf("opensm on {} as {}, at priority {}", port.label(), name_of(ours.state),
                     ours.priority));
    return {};
}

Result<> Control::confirm(const host::Port& port, std::optional<int> priority) {
    const Instance instance(call_.root, port.guid);
    if (!outcome_.dry_run) TRY(instance.discard<Error>());  // it has come back from that one
    const auto ours = TRY(await_role(port, instance));
    if (priority && *priority != ours.priority)
        return fail(Code::refused,
                    strf("opensm already runs on {}, at priority {}", port.label(), ours.priority),
                    restart_command(port.guid, strf(" --priority {}", *priority)));
    outcome_.actions.push_back(
        strf("opensm already runs on {} as {}.", port.label(), name_of(ours.state)));
    return {};
}

// A running unit proves nothing: opensm takes a moment to fail.
Result<api::Manager> Control::await_role(const host::Port& port, const Instance& instance) {
    call_.progress(strf("Waiting for opensm on {} to become master or standby", port.label()));
    const auto election = waits_.within(election_limit);
    auto& fabric = *TRY(open(port));
    std::optional<api::Manager> ours;
    std::optional<Error> ending;
    Deadline next_walk(1s);
    std::optional<Deadline> second_sweep(20s);
    const auto settled = [&] {
        ending = instance.failure();
        if (ending) return true;
        const auto local = fabric.local_port().value_or(mad::LocalPort{});
        if (auto answer = local.has_manager ? fabric.local_manager() : std::nullopt)
            ours = std::move(answer);
        else
            return !ours && election.passed();  // one that has answered may be busy
        if (ours->state == SmState::discovering) return false;
        if (ours->state == SmState::master) {
            if (local.active && local.last_swept_from_here()) return true;
            // If the last sweep of the old master ended after ours, the ports still name that one,
            // and opensm's light sweeps never notice. SIGHUP starts a heavy one.
            if (local.active && second_sweep && second_sweep->passed()) {
                second_sweep.reset();
                std::ignore = systemd_.signal(instance.unit(), SIGHUP);
            }
            return false;
        }
        // One that outranks the master is a standby only until that hands over.
        const auto master = fabric.master();
        // A master also steps down for one that is still discovering, which drops the handover.
        // Both are then standbys, and the subnet has no master until their polls run out.
        if (!master && next_walk.passed()) {
            fabric.wake_if_stranded(port.guid, discovery_limit);
            next_walk = Deadline(5s);
        }
        return (master && !outranks(*ours, *master)) || election.passed();
    };
    const bool in_time = wait_until(waits_, settled, poll_interval);
    if (ending) return Failure(*ending);
    if (in_time && ours) return *ours;
    const char* how = "does not answer SMInfo";
    if (ours && ours->state == SmState::master) how = "is master but has not activated its port";
    if (ours && ours->state != SmState::master) how = "is still discovering the fabric";
    return Failure(explain_end(port.guid, how, instance.log_of_run()));
}

}  // namespace rdmactl::sm
