#include "stack/changes.hpp"

#include <algorithm>

#include "health/sources.hpp"
#include "health/verdict.hpp"
#include "host/firmware.hpp"
#include "sm/control.hpp"
#include "stack/apply.hpp"
#include "stack/kernel_users.hpp"
#include "stack/losses.hpp"
#include "stack/observe.hpp"
#include "stack/plan.hpp"
#include "stack/setup/setup.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;

RDMACTL_ENUM(StopPurpose, stop, restart)

// Runs the plans of one command, and collects their steps and findings in its reply.
class Change {
  public:
    static Result<Change> begin(const Call& call, bool dry_run) {
        if (!dry_run) host::remove_temporary_cm_directories(host::as_init_sees(call.root));
        return Change(call, TRY(host::Systemd::connect(call.deadline)), dry_run);
    }

    const config::Config& config() const { return config_; }
    host::Systemd& systemd() { return systemd_; }
    api::ChangeReply& reply() { return reply_; }

    Result<HostState> observe_host(const Strings& also = {}) {
        auto state = observe(call_.root, config_, also);
        observe_drivers(state, call_.root);
        TRY(observe_units(state, systemd_));
        if (!state.devices.empty())
            state.sm = TRY(sm::Control::begin(call_, true)).pending_changes();
        return state;
    }

    Result<HostState> observe_with_users() {
        auto state = TRY(observe_host());
        TRY(observe_users(state, call_));
        return state;
    }

    // False if the plan was refused or failed; the reply then says why.
    bool run(StackPlan plan, OnFailure on_failure) {
        if (!plan.blockers.empty()) refuse(plan.blockers);
        for (const auto& finding : plan.findings)
            if (finding.severity == Severity::error) failed(to_error(finding));
        if (!reply_.dry_run)
            if (auto applied = apply(plan, on_failure, call_, &systemd_); !applied)
                failed(std::move(applied.error()));
        auto steps = for_reply(plan.steps);
        reply_.changed = reply_.changed || changes_anything(steps);
        append(reply_.steps, std::move(steps));
        append(reply_.findings, std::move(plan.findings));
        return reply_.ok;
    }

    Result<> bring_up(StackPlan plan, const HostState& state);
    void set_up(health::Occasion occasion);
    // Returns what it has saved, or in a dry run would save.
    Result<Saved> bring_down(StopPurpose purpose, bool force);
    Result<api::ChangeReply> finish();

  private:
    Change(const Call& call, host::Systemd systemd, bool dry_run)
        : call_(call),
          config_(config::Config::load(call.root)),
          systemd_(std::move(systemd)),
          reply_{.dry_run = dry_run} {}

    void failed(Error error) {
        if (std::exchange(reply_.ok, false)) reply_.error = std::move(error);
    }

    void refuse(const Blockers& blockers) {
        const bool forceable = std::ranges::all_of(blockers, &Blocker::forceable);
        failed({Code::module_in_use, "the stack is in use, so nothing was changed",
                forceable ? fix_until_reboot(strf("rdmactl {} --force", name_of(purpose_)),
                                             Jobs::disturbed)
                          : Remedy{}});
        reply_.blockers.assign(blockers.begin(), blockers.end());
    }

    Result<StackPlan> plan_stop_when_settled(bool force, HostState& state);
    Result<StackPlan> hold_and_plan_again(StackPlan plan, bool force, HostState& state);
    Result<Saved> save(const HostState& state);
    void plan_for_new_hardware();
    void wait_for_jobs(const std::string& pattern, std::string_view job, Duration limit);

    const Call& call_;
    config::Config config_;
    host::Systemd systemd_;
    api::ChangeReply reply_;
    StopPurpose purpose_ = StopPurpose::stop;
};

// Settings go first, since the marker of 0.2.0 may hold the only copy of them.
Result<> store(const Root& root, host::Marker marker, const Saved& saved) {
    TRY(write_saved(root, saved));
    marker.saved = {};
    for (const auto& driver : saved.drivers) marker.saved.drivers.push_back({driver.name});
    return host::write_marker(root, marker);
}

bool is_taken_away(const api::Step& step) {
    return step.outcome == Outcome::done &&
           contains(std::array{Action::unload, Action::remove_device, Action::stop_sm},
                    step.action);
}

Strings paused_by_stop(const HostState& state) {
    auto paused = state.marker.paused;
    for (const auto& unit : state.running_units)
        if (unit != responder_socket && unit != responder_service) add_new(paused, unit);
    return paused;
}

host::Marker marker_of_stop(const HostState& state, bool is_unfinished) {
    return {.started = is_unfinished,
            .paused = paused_by_stop(state),
            .stopped_s = health::Moment::now().uptime_s};
}

// A driver brings adapters and interfaces that the plan could not know of, and they may need more.
void Change::plan_for_new_hardware() {
    constexpr int max_rounds = 4;
    const auto is_new_load = [](const api::Step& step) {
        return step.action == Action::load && step.outcome == Outcome::done;
    };
    bool has_loaded = std::ranges::any_of(reply_.steps, is_new_load);
    for (int round = 0; has_loaded && round < max_rounds; ++round) {
        // udev may have yet to give an interface the name that rdma.conf has.
        if (std::ranges::count(reply_.steps, Outcome::waiting, &api::Step::outcome) > 0)
            wait_until(call_.deadline.within(5s), [this] { return is_udev_idle(call_.root); });
        auto plan = plan_reconcile(observe(call_.root, config_), config_);
        std::erase_if(plan.steps, [this](const Step& planned) {
            const auto step = planned.for_reply();
            const auto is_same = [&step](const api::Step& earlier) {
                return earlier.action == step.action && earlier.subject == step.subject;
            };
            std::erase_if(reply_.steps, [&](const api::Step& earlier) {
                return is_same(earlier) && earlier.outcome == Outcome::waiting;
            });
            return std::ranges::any_of(reply_.steps, is_same);
        });
        has_loaded = std::ranges::any_of(plan.steps, &Step::is<action::Load>);
        if (has_loaded) append(plan.steps, plan_sm({}, config_));
        run(std::move(plan), OnFailure::carry_on);
    }
}

void Change::set_up(health::Occasion occasion) {
    auto done = set_up_rails({occasion, reply_.dry_run, [this] { return observe_with_users(); }},
                             config_, call_);
    reply_.changed = reply_.changed || done.changed;
    if (done.error) failed(std::move(*done.error));
    append(reply_.steps, std::move(done.steps));
    append(reply_.blockers, std::move(done.blockers));
    append(reply_.findings, std::move(done.findings));
}

Result<> Change::bring_up(StackPlan plan, const HostState& state) {
    auto marker = state.marker;
    const bool was_started = marker.started && !state.held;
    // The hold stays until all else is done and stored; see host::is_change_unfinished().
    StackPlan release;
    if (std::erase_if(plan.steps, std::mem_fn(&Step::is<action::ReleaseModules>)) > 0)
        release.steps.push_back({action::ReleaseModules{}});
    const bool stays_held = state.held && release.steps.empty();
    marker.started = true;
    if (!reply_.dry_run && !release.steps.empty()) TRY(store(call_.root, marker, state.saved));

    if (!reply_.dry_run) TRY(adopt_keys(call_.root, config_));
    const auto first_step = std::ssize(reply_.steps);
    run(std::move(plan), OnFailure::carry_on);
    append(reply_.findings, as_warnings(config_.findings()));
    reply_.changed = reply_.changed || (reply_.ok && !was_started);
    if (!reply_.dry_run) {
        plan_for_new_hardware();
        // After a start that fails, the next one tries again. Otherwise a loss is reported once,
        // but a driver is remembered until it has loaded.
        auto missing =
            still_missing(state.saved, {reply_.steps.begin() + first_step, reply_.steps.end()});
        if (reply_.ok) {
            append(reply_.findings, find_losses(state.saved, call_));
            missing = {.drivers = missing.drivers};
        }
        if (!stays_held) marker.paused.clear();
        marker.started = was_started || reply_.ok;
        if (!was_started) marker.started_s = health::Moment::now().uptime_s;
        marker.refused_stop.reset();
        TRY(store(call_.root, marker, missing));
    }
    run(std::move(release), OnFailure::carry_on);
    // Last, so that a setting which fails leaves the stack started. udev renames a new device.
    if (!stays_held) {
        if (!reply_.dry_run && !health::SetupKeys::of(config_, {}).empty())
            wait_until(call_.deadline.within(5s), [this] { return is_udev_idle(call_.root); });
        const bool is_booting =
            systemd_.is_booting() && health::Moment::now().uptime_s < health::longest_boot_s;
        set_up(is_booting ? health::Occasion::boot : health::Occasion::command);
    }
    if (reply_.dry_run || !reply_.ok) return {};
    add_all_new(reply_.findings, remaining_faults(call_));
    return {};
}

// References outlive a closed connection or file by a moment, as after an umount.
Result<StackPlan> Change::plan_stop_when_settled(bool force, HostState& state) {
    const auto timeout = call_.deadline.within(3s);
    while (true) {
        state = TRY(observe_with_users());
        auto plan = plan_stop(state, force);
        const bool may_settle = std::ranges::all_of(plan.blockers, [force](const Blocker& one) {
            return (force && one.forceable) ||
                   (one.kind == api::BlockerKind::module && host::role_of(one.module));
        });
        if (plan.blockers.empty() || !may_settle || timeout.passed()) return plan;
        timeout.pause(200ms);
    }
}

void Change::wait_for_jobs(const std::string& pattern, std::string_view job, Duration limit) {
    const auto are_done = [&] {
        const auto units = systemd_.units({pattern});
        return !units || std::ranges::count(*units, job, &host::Unit::job) == 0;
    };
    wait_until(call_.deadline.within(limit), are_done, 100ms);
}

// Nothing loads by itself once the hold is in place, so only then is the plan final.
Result<StackPlan> Change::hold_and_plan_again(StackPlan plan, bool force, HostState& state) {
    StackPlan hold{.steps = {plan.steps.at(0)}};
    TRY(apply(hold, OnFailure::roll_back, call_, &systemd_));
    // The first device of a boot makes udev start rdma-core's loader, which would undo our work.
    wait_for_jobs("rdma-load-modules@*.service", "start", 20s);
    if (host::read_modules(call_.root) != state.modules)
        plan = TRY(plan_stop_when_settled(force, state));
    if (plan.blockers.empty()) plan.steps.at(0) = hold.steps[0];
    return plan;
}

Result<Saved> Change::save(const HostState& state) {
    const auto directories =
        reply_.dry_run ? host::CmDirectories::existing : host::CmDirectories::make_missing;
    auto saved = merged(state.saved, TRY(observe_settings(state, call_.root, directories)));
    if (!reply_.dry_run) TRY(store(call_.root, marker_of_stop(state, true), saved));
    return saved;
}

Result<Saved> Change::bring_down(StopPurpose purpose, bool force) {
    purpose_ = purpose;
    if (auto answers = host::require_answers(
            host::read_ports(call_.root), "unloading the stack would hang, so nothing was changed");
        !answers) {
        failed(std::move(answers.error()));
        return Saved{};
    }
    // A killed change may have left opensm stopping, and it no longer shows its role then.
    wait_for_jobs("rdmactl-opensm@*.service", "stop", 60s);
    HostState state;
    auto plan = TRY(plan_stop_when_settled(force, state));
    const bool holds = plan.blockers.empty() && !reply_.dry_run && !state.held;
    const auto first_step = reply_.steps.size();
    auto saved = [&]() -> Result<Saved> {
        if (holds) plan = TRY(hold_and_plan_again(std::move(plan), force, state));
        // All that must come back is on disk before the first thing goes.
        if (plan.blockers.empty()) plan.saved = TRY(save(state));
        return plan.saved;
    }();
    const bool acts = saved && plan.blockers.empty() && !reply_.dry_run;
    const bool stopped = saved && run(std::move(plan), OnFailure::roll_back);

    // Drop the warnings about a subnet without a manager if ours comes straight back.
    if (!stopped || purpose == StopPurpose::restart)
        std::erase_if(reply_.findings, [](const Finding& finding) {
            return finding.code == Code::no_standby || finding.code == Code::no_subnet_manager;
        });
    // No manager can be started here until the stack is.
    for (auto& finding : reply_.findings)
        if (finding.code == Code::no_standby) finding.remedy.fix.reset();
    if (acts && !stopped) {
        run({.steps = plan_adapter_settings(saved->adapter_settings)}, OnFailure::carry_on);
        run(plan_restore(*saved), OnFailure::carry_on);
        // What the rollback could not bring back is left for the next start.
        const bool is_whole = std::ranges::none_of(reply_.steps, is_taken_away);
        TRY(store(call_.root, state.marker, is_whole ? state.saved : *saved));
    } else if (acts && purpose == StopPurpose::stop) {
        // rdma-core loads it once in a boot, and its interfaces are part of the host.
        const bool had_ipoib = contains(saved->running.modules, "ib_ipoib");
        saved->running = {.modules = had_ipoib ? Strings{"ib_ipoib"} : Strings{}};
        TRY(store(call_.root, marker_of_stop(state, false), *saved));
    }
    if (holds && !stopped) {
        TRY(call_.root.remove(host::hold_file));
        if (acts) reply_.steps.at(first_step).outcome = Outcome::undone;
        reply_.changed = changes_anything(reply_.steps);
    }
    return saved;
}

// Makes rdmactl.service agree with the marker. The unit's own commands do nothing when the two
// agree and no change is unfinished, so waiting for them here cannot deadlock.
Result<api::ChangeReply> Change::finish() {
    if (reply_.dry_run) return reply_;
    auto marker = host::read_marker(call_.root);
    const bool started = marker.started;
    const auto unit = TRY(systemd_.unit(host::stack_unit));
    // A unit cannot refuse its stop, so systemd would report a refused restart as a success.
    if ((unit.job == "stop" || unit.job == "restart") && started && reply_.error) {
        marker.refused_stop = strf("`systemctl {} rdmactl` was refused at {}: {}", unit.job,
                                   local_time(), reply_.error->message);
        TRY(host::write_marker(call_.root, marker));
    }
    Result<> synced;
    if (unit.job == "stop" && started && !reply_.ok)
        // This fails the `systemctl stop` that was refused, and leaves the unit active.
        synced = systemd_.enqueue(host::Job::start, host::stack_unit);
    else if (unit.job.empty() && unit.load_state == "loaded" && started != unit.running() &&
             !host::is_change_unfinished(call_.root))
        synced = systemd_.run(started ? host::Job::start : host::Job::stop, host::stack_unit);
    else if (unit.active_state == "failed" && reply_.ok)
        systemd_.reset_failed(host::stack_unit);
    if (!synced) reply_.findings.push_back(to_finding(synced.error(), Severity::warning));
    return reply_;
}

// A restart that could not load a module again would leave the host without it, as after a
// kernel upgrade that removed the running kernel's modules.
Result<> check_reloadable(const Root& root, const HostState& state) {
    const host::Kmod kmod(root);
    for (const auto& name : unload_order(state))
        if (auto obstacle = kmod.obstacle(name)) {
            obstacle->message = strf("nothing was stopped, because {}", obstacle->message);
            return Failure(*obstacle);
        }
    return {};
}

// The host as a stop would leave it, for the second half of `restart --dry-run`.
HostState as_if_stopped(HostState state, Saved saved) {
    const auto gone = unload_order(state);
    for (auto& wanted : state.wanted)
        wanted.present = wanted.present && !contains(gone, wanted.module.name);
    state.held = true;
    state.devices.clear();
    state.sm = {};
    state.saved = std::move(saved);
    state.saved_unread.clear();
    state.marker.paused = paused_by_stop(state);
    state.running_units.clear();
    return state;
}

Result<> check_netdev(const std::string& netdev) {
    if (const auto valid = config::check_netdev_name(netdev); !valid)
        return fail(Code::usage, valid.error().message, "ip -brief link");
    return {};
}

}  // namespace

Findings remaining_faults(const Call& call) {
    health::Facts facts;
    health::gather_here(
        facts, {health::config_source(), health::modules_source(), health::hardware_source()},
        call);
    facts = health::gather(health::port_sources(facts), call, facts);
    return as_warnings(health::evaluate(facts));
}

Result<api::ChangeReply> start(const api::ChangeRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    const auto state = TRY(change.observe_host());
    TRY(change.bring_up(plan_start(state, change.config()), state));
    return change.finish();
}

Result<api::ChangeReply> stop(const api::StopRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    // File systems may need the stack until the very end of a shutdown.
    if (change.systemd().shutting_down()) return change.reply();
    TRY(change.bring_down(StopPurpose::stop, request.force));
    return change.finish();
}

Result<api::ChangeReply> restart(const api::StopRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    TRY(check_reloadable(call.root, TRY(change.observe_host())));
    TRY(TRY(sm::Control::begin(call, true)).check_restartable());
    const auto saved = TRY(change.bring_down(StopPurpose::restart, request.force));
    if (change.reply().ok) {
        auto state = TRY(change.observe_host(saved.running.modules));
        if (request.dry_run) state = as_if_stopped(std::move(state), saved);
        TRY(change.bring_up(plan_start(state, change.config()), state));
    }
    return change.finish();
}

Result<api::ChangeReply> reload(const api::ChangeRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    if (!host::read_marker(call.root).started) {
        auto plan = plan_deny(TRY(change.observe_host()), change.config());
        plan.findings.push_back(warning_finding(
            Code::stack_stopped, "the stack is not started, so nothing was loaded or unloaded",
            fix_until_reboot("rdmactl start")));
        change.run(std::move(plan), OnFailure::carry_on);
        return change.reply();
    }
    const auto state = TRY(change.observe_with_users());
    TRY(change.bring_up(plan_reload(state, change.config()), state));
    return change.reply();
}

Result<api::ChangeReply> add_soft(const api::SoftRequest& request, const Call& call) {
    TRY(check_netdev(request.netdev));
    auto change = TRY(Change::begin(call, request.dry_run));
    const auto& kind = request.iwarp ? host::soft_iwarp : host::soft_roce;
    TRY(change.config().valid({kind.key}));
    const auto state = TRY(change.observe_host({std::string(kind.module)}));
    if (!contains(state.netdevs, request.netdev))
        return fail(Code::not_found,
                    strf("there is no network interface {}; the nearest is {}", request.netdev,
                         nearest(request.netdev, state.netdevs)),
                    "ip -brief link");
    change.run(plan_add_soft(state, change.config(), kind, request.netdev), OnFailure::roll_back);
    return change.reply();
}

Result<api::ChangeReply> remove_soft(const api::SoftRequest& request, const Call& call) {
    TRY(check_netdev(request.netdev));
    auto change = TRY(Change::begin(call, request.dry_run));
    auto state = TRY(change.observe_with_users());
    const bool removed =
        change.run(plan_remove_soft(state, change.config(), request.netdev, request.iwarp),
                   OnFailure::roll_back);
    // The rest of an unfinished restart must not bring it back.
    const auto is_named = [&request](const SoftDevice& device) {
        return device.netdev == request.netdev &&
               (!request.iwarp || device.type == host::soft_iwarp.type);
    };
    if (removed && !request.dry_run && std::erase_if(state.saved.running.devices, is_named) > 0)
        TRY(write_saved(call.root, state.saved));
    return change.reply();
}

Result<api::ChangeReply> reconcile(Arrivals arrivals, const Call& call) {
    if (!host::is_stack_up(call.root)) return api::ChangeReply{};
    auto change = TRY(Change::begin(call, false));
    auto plan = arrivals.hardware
                    ? plan_reconcile(observe(call.root, change.config()), change.config())
                    : StackPlan{};
    if (arrivals.rdma_device)
        append(plan.steps, plan_sm({}, change.config(), sm::Occasion::hotplug));
    change.run(std::move(plan), OnFailure::carry_on);
    if (call.root.exists(health::ledger_file)) change.set_up(health::Occasion::upkeep);
    return change.reply();
}

Result<api::ChangeReply> listen_nfs(const Empty& /*request*/, const Call& call) {
    auto change = TRY(Change::begin(call, false));
    if (const auto state = TRY(change.observe_host()); state.marker.started)
        change.run({.steps = plan_nfs_listener(state, change.config())}, OnFailure::carry_on);
    return change.reply();
}

}  // namespace rdmactl::stack
