#include "stack/changes.hpp"

#include <algorithm>

#include "health/rules.hpp"
#include "health/sources.hpp"
#include "stack/apply.hpp"
#include "stack/observe.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;
using api::Outcome;

// One command's way through its plans, and the reply that grows along it.
class Change {
  public:
    static Result<Change> begin(const Call& call, bool dry_run) {
        return Change(call, TRY(host::Systemd::connect(call.deadline)), dry_run);
    }

    const config::Config& config() const { return config_; }
    host::Systemd& systemd() { return systemd_; }
    api::ChangeReply& reply() { return reply_; }

    Result<HostState> look(const Strings& also = {}) {
        auto state = observe(call_.root, config_, also);
        observe_drivers(state, call_.root);
        TRY(observe_units(state, systemd_));
        if (!state.devices.empty()) state.sm = TRY(sm::outlook(call_));
        return state;
    }

    Result<HostState> look_at_users() {
        auto state = TRY(look());
        TRY(observe_users(state, call_));
        return state;
    }

    // False if the plan was refused or failed; the reply then says why.
    bool run(StackPlan plan, OnFailure on_failure) {
        if (!plan.blockers.empty()) refuse(std::move(plan.blockers));
        for (const auto& finding : plan.findings)
            if (finding.severity == Severity::error) failed(to_error(finding));
        if (!reply_.dry_run)
            if (auto applied = apply(plan, on_failure, call_, &systemd_); !applied)
                failed(std::move(applied.error()));
        reply_.changed = reply_.changed || changes_anything(plan.steps);
        append(reply_.steps, std::move(plan.steps));
        append(reply_.findings, std::move(plan.findings));
        return reply_.ok;
    }

    Result<> bring_up(const StackPlan& plan, host::Marker marker);
    // `command` is the one that a refusal suggests with --force.
    Result<Before> bring_down(std::string_view command, bool force);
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

    void refuse(api::Blockers blockers) {
        const bool forceable = std::ranges::all_of(blockers, &api::Blocker::forceable);
        failed({Code::module_in_use, "the stack is in use, so nothing was changed",
                forceable ? strf("rdmactl {} --force", forced_command_) : ""});
        reply_.blockers = std::move(blockers);
    }

    Result<StackPlan> plan_stop_when_settled(bool force, HostState& state);
    void catch_up();
    void wait_for_module_loader();

    const Call& call_;
    config::Config config_;
    host::Systemd systemd_;
    api::ChangeReply reply_;
    std::string_view forced_command_ = "stop";
};

template <class T>
void add_new(std::vector<T>& to, const std::vector<T>& more, std::string T::* name) {
    for (const auto& one : more)
        if (std::ranges::count(to, one.*name, name) == 0) to.push_back(one);
}

// What an earlier stop saved wins, for that stop may have been killed after it took some away.
host::Saved merged(host::Saved earlier, const host::Saved& now) {
    add_new(earlier.drivers, now.drivers, &host::UnlistedDriver::name);
    add_new(earlier.ipoib, now.ipoib, &host::IpoibInterface::name);
    add_new(earlier.cm_defaults, now.cm_defaults, &host::CmDefaults::device);
    return earlier;
}

// A driver brings adapters and interfaces that the plan could not know of, and they may need more.
void Change::catch_up() {
    constexpr int max_rounds = 4;
    const auto is_new_load = [](const api::Step& step) {
        return step.action == Action::load && step.outcome == Outcome::done;
    };
    bool has_loaded = std::ranges::any_of(reply_.steps, is_new_load);
    for (int round = 0; has_loaded && round < max_rounds; ++round) {
        // udev may have yet to give an interface the name that rdma.conf has.
        if (std::ranges::count(reply_.steps, Outcome::waiting, &api::Step::outcome) > 0)
            wait_until(call_.deadline.within(5s),
                       [this] { return !call_.root.exists("/run/udev/queue"); });
        auto plan = plan_reconcile(observe(call_.root, config_), config_);
        std::erase_if(plan.steps, [this](const api::Step& step) {
            const auto is_same = [&step](const api::Step& earlier) {
                return earlier.action == step.action && earlier.subject == step.subject;
            };
            std::erase_if(reply_.steps, [&](const api::Step& earlier) {
                return is_same(earlier) && earlier.outcome == Outcome::waiting;
            });
            return std::ranges::any_of(reply_.steps, is_same);
        });
        has_loaded = std::ranges::count(plan.steps, Action::load, &api::Step::action) > 0;
        if (has_loaded) append(plan.steps, plan_sm({}, config_, {}));
        run(std::move(plan), OnFailure::carry_on);
    }
}

Result<> Change::bring_up(const StackPlan& plan, host::Marker marker) {
    run(plan, OnFailure::carry_on);
    append(reply_.findings, as_warnings(config_.findings()));
    reply_.changed = reply_.changed || (reply_.ok && !marker.started);
    if (reply_.dry_run) return {};
    catch_up();
    marker.refused_stop.reset();
    // A helper that fails to resume is reported once, and does not fail every later start.
    // So is a setting. A driver is remembered until it has loaded.
    if (!call_.root.exists(host::hold_file)) {
        marker.paused.clear();
        marker.saved = {.drivers = marker.saved.drivers};
        std::erase_if(marker.saved.drivers, [this](const host::UnlistedDriver& driver) {
            return call_.root.exists("/sys/module/" + driver.name);
        });
    }
    marker.started = marker.started || reply_.ok;
    TRY(host::write_marker(call_.root, marker));
    if (!reply_.ok) return {};
    for (auto& finding : remaining_faults(call_))
        if (!contains(reply_.findings, finding)) reply_.findings.push_back(std::move(finding));
    return {};
}

// References outlive a closed connection or file by a moment, as after an umount.
Result<StackPlan> Change::plan_stop_when_settled(bool force, HostState& state) {
    const auto timeout = call_.deadline.within(3s);
    while (true) {
        state = TRY(look_at_users());
        auto plan = plan_stop(state, force);
        const bool may_settle = std::all_of(
            plan.blockers.begin(), plan.blockers.end(), [force](const api::Blocker& one) {
                return (force && one.forceable) ||
                       (one.kind == api::BlockerKind::module && host::role_of(one.module));
            });
        if (plan.blockers.empty() || !may_settle || timeout.passed()) return plan;
        timeout.pause(200ms);
    }
}

// The first device of a boot makes udev start rdma-core's loader, which would undo our unloading.
void Change::wait_for_module_loader() {
    wait_until(
        call_.deadline.within(20s),
        [this] {
            const auto units = systemd_.units({"rdma-load-modules@*.service"});
            return !units || std::all_of(units->begin(), units->end(),
                                         [](const host::Unit& unit) { return unit.job.empty(); });
        },
        100ms);
}

Result<Before> Change::bring_down(std::string_view command, bool force) {
    forced_command_ = command;
    HostState state;
    auto plan = TRY(plan_stop_when_settled(force, state));
    const auto marker = state.marker;
    const auto saved =
        plan.blockers.empty() ? TRY(save_settings(state, call_.root)) : host::Saved{};
    if (plan.blockers.empty() && !reply_.dry_run && !state.held) {
        // Nothing loads by itself once the hold is in place, so only then is the list final.
        StackPlan hold{.steps = {plan.steps.at(0)}};
        TRY(apply(hold, OnFailure::roll_back, call_, &systemd_));
        wait_for_module_loader();
        auto final_plan = host::read_modules(call_.root) == state.modules
                              ? plan
                              : plan_stop_when_settled(force, state);
        if (!final_plan || !final_plan->blockers.empty())
            TRY(call_.root.remove(host::hold_file));
        else
            final_plan->steps.at(0) = hold.steps[0];
        plan = TRY(std::move(final_plan));
    }

    // Written first, so that a stop that is killed half way still knows what it paused.
    host::Marker stopping{
        .started = marker.started, .paused = marker.paused, .saved = merged(marker.saved, saved)};
    for (const auto& unit : state.running_units)
        if (!unit.starts_with("rdmactl-") && !contains(stopping.paused, unit))
            stopping.paused.push_back(unit);
    const bool acts = plan.blockers.empty() && !reply_.dry_run;
    if (acts) TRY(host::write_marker(call_.root, stopping));
    stopping.started = false;
    const bool stopped = run(std::move(plan), OnFailure::roll_back);
    if (acts && !stopped) run(plan_restore(saved), OnFailure::carry_on);
    if (acts) TRY(host::write_marker(call_.root, stopped ? stopping : marker));

    auto modules = unload_order(state);
    std::reverse(modules.begin(), modules.end());
    std::erase_if(modules, [refused = host::refused_modules(config_)](const std::string& name) {
        return contains(refused, name);
    });
    return Before{modules, soft_devices(state.devices), state.sms.ours, stopping.saved};
}

// Makes rdmactl.service agree with the marker. The unit's own commands do nothing when the two
// already agree, so waiting for them here cannot deadlock.
Result<api::ChangeReply> Change::finish() {
    if (reply_.dry_run) return reply_;
    auto marker = host::read_marker(call_.root);
    const bool started = marker.started;
    const auto unit = TRY(systemd_.unit(host::stack_unit));
    // systemd takes no veto, and would report a restart that did not happen as a success.
    if ((unit.job == "stop" || unit.job == "restart") && started && reply_.error) {
        marker.refused_stop = strf("`systemctl {} rdmactl` was refused at {}: {}", unit.job,
                                   local_time(), reply_.error->message);
        TRY(host::write_marker(call_.root, marker));
    }
    Result<> synced;
    if (unit.job == "stop" && started && !reply_.ok)
        // This fails the `systemctl stop` that was refused, and leaves the unit active.
        synced = systemd_.enqueue(host::Job::start, host::stack_unit);
    else if (unit.job.empty() && unit.load_state == "loaded" && started != unit.running())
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
HostState as_if_stopped(HostState state, const Before& before) {
    const auto gone = unload_order(state);
    for (auto& wanted : state.wanted)
        wanted.present = wanted.present && !contains(gone, wanted.module.name);
    state.held = true;
    state.devices.clear();
    state.sm = {};
    state.marker.saved = before.saved;

    for (const auto& unit : std::exchange(state.running_units, {}))
        if (!unit.starts_with("rdmactl-")) state.marker.paused.push_back(unit);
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
    health::collect_here(
        facts, {health::config_source(), health::modules_source(), health::hardware_source()},
        call);
    health::collect(facts, health::port_sources(facts), call);
    return as_warnings(health::evaluate(facts));
}

Result<api::ChangeReply> start(const api::ChangeRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    const auto state = TRY(change.look());
    TRY(change.bring_up(plan_start(state, change.config()), state.marker));
    return change.finish();
}

Result<api::ChangeReply> stop(const api::StopRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    // File systems may need the stack until the very end of a shutdown.
    if (change.systemd().shutting_down()) return change.reply();
    TRY(change.bring_down("stop", request.force));
    return change.finish();
}

Result<api::ChangeReply> restart(const api::StopRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    TRY(check_reloadable(call.root, TRY(change.look())));
    TRY(sm::check_restartable(call));
    const auto before = TRY(change.bring_down("restart", request.force));
    if (change.reply().ok) {
        auto state = TRY(change.look(before.modules));
        if (request.dry_run) state = as_if_stopped(std::move(state), before);
        TRY(change.bring_up(plan_start(state, change.config(), before), state.marker));
    }
    return change.finish();
}

Result<api::ChangeReply> reload(const api::ChangeRequest& request, const Call& call) {
    auto change = TRY(Change::begin(call, request.dry_run));
    if (!host::read_marker(call.root).started) {
        auto plan = plan_deny(TRY(change.look()), change.config());
        plan.findings.push_back(warning_finding(
            Code::stack_stopped, "the stack is not started, so nothing was loaded or unloaded",
            "rdmactl start"));
        change.run(std::move(plan), OnFailure::carry_on);
        return change.reply();
    }
    const auto state = TRY(change.look_at_users());
    TRY(change.bring_up(plan_reload(state, change.config()), state.marker));
    return change.reply();
}

Result<api::ChangeReply> add_soft(const api::SoftRequest& request, const Call& call) {
    TRY(check_netdev(request.netdev));
    auto change = TRY(Change::begin(call, request.dry_run));
    const auto& kind = request.iwarp ? host::soft_iwarp : host::soft_roce;
    TRY(change.config().valid({kind.key}));
    const auto state = TRY(change.look({std::string(kind.module)}));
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
    const auto state = TRY(change.look_at_users());
    change.run(plan_remove_soft(state, change.config(), request.netdev, request.iwarp),
               OnFailure::roll_back);
    return change.reply();
}

Result<api::ChangeReply> reconcile(Arrivals arrivals, const Call& call) {
    if (!host::read_marker(call.root).started || call.root.exists(host::hold_file))
        return api::ChangeReply{};
    auto change = TRY(Change::begin(call, false));
    auto plan = arrivals.hardware
                    ? plan_reconcile(observe(call.root, change.config()), change.config())
                    : StackPlan{};
    if (arrivals.rdma_device)
        for (auto& step : plan_sm({}, change.config(), {})) {
            step.type = "hotplug";
            plan.steps.push_back(std::move(step));
        }
    change.run(std::move(plan), OnFailure::carry_on);
    return change.reply();
}

Result<api::ChangeReply> listen_nfs(const Empty& /*request*/, const Call& call) {
    auto change = TRY(Change::begin(call, false));
    if (const auto state = TRY(change.look()); state.marker.started)
        change.run({.steps = plan_nfs_listener(state, change.config())}, OnFailure::carry_on);
    return change.reply();
}

}  // namespace rdmactl::stack
