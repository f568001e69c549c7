#include "stack/apply.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "base/debug.hpp"
#include "stack/kernel_users.hpp"
#include "stack/observe.hpp"
#include "stack/restore_ipoib.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;
using api::Outcome;
using api::Step;

constexpr Duration term_grace = 5s;
// Unpinning the memory of a large job takes a while.
constexpr Duration kill_grace = 20s;
// The kernel drops the references of a closed file or connection a moment after the close.
constexpr Duration release_grace = 5s;

struct Context {
    const Call& call;
    const Root& root;
    host::Systemd* systemd;
    host::Kmod kmod;
    Findings& findings;
    const Saved& saved;
    std::map<std::string, Strings>& unrestored;  // by IPoIB interface
    api::Steps& steps;
};

std::optional<host::Holder> first_holder(const Root& root, const std::string& device) {
    for (auto& holder : host::find_holders(root))
        if (device.empty() ? !holder.devices.empty() : contains(holder.devices, device))
            return holder;
    return std::nullopt;
}

int open_verbs_files(const Root& root) {
    const auto modules = host::read_modules(root);
    const auto* const uverbs = host::find_module(modules, "ib_uverbs");
    return uverbs != nullptr ? uverbs->users() : 0;
}

// Taking a device from under its user hangs in the kernel or kills the job, so look once more at
// the last moment. `device` is empty when all devices go.
Result<> confirm_idle(const Context& context, const std::string& device) {
    std::optional<host::Holder> holder;
    const auto idle = [&] {
        if (open_verbs_files(context.root) == 0) return true;
        holder = first_holder(context.root, device);
        // With no holder in sight for any device, the hidden one could be on this device.
        return !holder && !device.empty() && first_holder(context.root, "");
    };
    if (wait_until(context.call.deadline.within(release_grace), idle, 100ms)) return {};
    return fail(Code::module_in_use,
                holder ? strf("pid {} ({}) has opened {}", holder->pid, holder->command,
                              join(holder->devices))
                       : "a device is open, though no process shows it",
                "rdmactl stop --dry-run");
}

Result<> load(const Context& context, const Step& step) {
    // Once ib_core is loaded, the kernel refuses this mode if any other namespace exists.
    if (step.subject == "ib_core" && context.saved.exclusive_netns)
        return context.kmod.load(step.subject, {"netns_mode=0"});
    const auto& drivers = context.saved.drivers;
    const auto driver = std::ranges::find(drivers, step.subject, &UnlistedDriver::name);
    if (driver == drivers.end() || driver->parameters.empty())
        return context.kmod.load(step.subject);
    if (context.kmod.load(step.subject, driver->parameters)) return {};
    // A driver need not accept what it prints, least of all after an upgrade.
    TRY(context.kmod.load(step.subject));
    context.findings.push_back(
        warning_finding(Code::not_restored,
                        strf("{} would load only without its parameters: {}", step.subject,
                             join(driver->parameters, " ")),
                        "Put those that it needs in /etc/modprobe.d, then run: rdmactl restart"));
    return {};
}

Result<> unload(const Context& context, const Step& step) {
    if (step.is_driver) TRY(confirm_idle(context, ""));
    Result<> unloaded;
    wait_until(context.call.deadline.within(release_grace), [&] {
        unloaded = context.kmod.unload(step.subject);
        return unloaded || unloaded.error().code != Code::module_in_use;
    });
    return unloaded;
}

Result<> add_device(const Context& context, const Step& step) {
    const auto& kind = step.type == host::soft_roce.type ? host::soft_roce : host::soft_iwarp;
    // The kernel would load the driver by itself, past a deny-list that we have just failed on.
    if (!context.kmod.is_present(std::string(kind.module)))
        return fail(Code::module_not_loaded, strf("{} is not loaded", kind.module),
                    "rdmactl start");
    TRY(host::add_link(step.subject, step.type, step.value));
    // Its GIDs, and the permissions of its node, follow a moment later; a probe needs both.
    wait_until(context.call.deadline.within(3s),
               [&] { return !context.root.exists("/run/udev/queue"); });
    return {};
}

Result<> remove_device(const Context& context, const Step& step) {
    TRY(confirm_idle(context, step.subject));
    return host::delete_link(step.subject);
}

Result<> start_unit(const Context& context, const Step& step) {
    context.systemd->reset_failed(step.subject);
    return context.systemd->run(host::Job::start, step.subject);
}

Result<> stop_unit(const Context& context, const Step& step) {
    return context.systemd->run(host::Job::stop, step.subject);
}

// One that runs already keeps the priority that it has now.
Result<api::SmReply> resume_sm(const Context& context, const std::string& guid) {
    const auto units = TRY(host::opensm_units(*context.systemd));
    const bool runs = units.contains(guid) && units.at(guid).sub_state == "running";
    return runs ? sm::start({.ports = {guid}}, context.call) : sm::resume(guid, context.call);
}

Result<> start_sm(const Context& context, const Step& step) {
    // A port that has just come back is still training.
    if (!step.value.empty())
        wait_until(
            context.call.deadline.within(30s),
            [&] {
                const auto ports = host::read_ports(context.root);
                return std::any_of(ports.begin(), ports.end(), [&step](const host::Port& port) {
                    return port.is_named(step.value) && port.state >= host::PortState::init;
                });
            },
            200ms);
    const auto reply =
        TRY(step.value.empty()
                ? sm::start_with_stack(
                      step.type.empty() ? sm::Occasion::stack : sm::Occasion::hotplug, context.call)
                : resume_sm(context, step.value));
    append(context.findings, reply.findings);
    if (!reply.changed) context.steps.at(&step - context.steps.data()).outcome = Outcome::unchanged;
    return {};
}

Result<> set_priority(const Context& context, const Step& step) {
    append(context.findings, TRY(sm::apply_priority(step.subject, context.call)).findings);
    return {};
}

Result<> stop_sm(const Context& context, const Step& step) {
    append(context.findings, TRY(sm::suspend(step.value, context.call)).findings);
    return {};
}

// The first such step ends them all, because the ranks of a job wait for each other.
Result<> end_process(const Context& context, const Step& step) {
    std::map<pid_t, Step*> alive;
    for (auto& other : context.steps)
        if (other.action == Action::end_process && other.outcome == Outcome::planned)
            alive[parse_int<pid_t>(other.subject).value_or(0)] = &other;
    // Asked afresh before each signal, so that a reused pid is never hit.
    const auto all_gone = [&] {
        std::erase_if(alive, [&](const auto& one) {
            if (host::is_holder(context.root, one.first)) return false;
            if (one.second != &step) one.second->outcome = Outcome::done;
            return true;
        });
        return alive.empty();
    };
    for (const int signal : {SIGTERM, SIGKILL}) {
        if (all_gone()) return {};
        for (const auto& [pid, its_step] : alive) {
            kill(pid, signal);
            kill(pid, SIGCONT);
        }
        wait_until(context.call.deadline.within(signal == SIGTERM ? term_grace : kill_grace),
                   all_gone, 50ms);
    }
    if (all_gone()) return {};
    const pid_t pid = alive.begin()->first;
    return fail(Code::module_in_use,
                strf("pid {} survives SIGKILL; it is stuck in the kernel", pid),
                strf("cat /proc/{}/stack", pid));
}

Result<> link_down(const Context& /*context*/, const Step& step) {
    const auto index = if_nametoindex(step.subject.c_str());
    if (const auto done = index != 0 ? host::set_link_up(index, false) : Result<>{}; !done)
        return fail(Code::system,
                    strf("cannot set {} down: {}", step.subject, done.error().message));
    return {};
}

Result<> restore_link(const Context& context, const Step& step) {
    // The first step does them all, since one route may need several and all wait for one sweep.
    if (context.unrestored.empty())
        context.unrestored = restore_ipoib(context.saved.ipoib, context.call);
    const auto& missing = context.unrestored[step.subject];
    if (missing.empty()) return {};
    return fail(Code::not_restored, strf("{} did not get back: {}", step.subject, join(missing)),
                "Set these up again by hand, or with the network manager.");
}

Result<> restore_defaults(const Context& context, const Step& step) {
    const auto defaults =
        std::ranges::find(context.saved.cm_defaults, step.subject, &host::CmDefaults::device);
    // The device may still have the kernel's name, and not yet udev's.
    wait_until(context.call.deadline.within(10s),
               [&] { return context.root.exists("/sys/class/infiniband/" + step.subject); });
    const auto written = host::write_cm_defaults(as_init_sees(context.root), *defaults);
    if (written) return {};
    return fail(
        Code::not_restored,
        strf("{} did not get {} back: {}", step.subject, step.detail, written.error().message),
        strf("Set them again under {}.", host::cm_configfs));
}

Result<> remove_directory(const Context& context, const Step& step) {
    return as_init_sees(context.root).remove(step.subject);
}

Result<> write_file(const Context& context, const Step& step) {
    return step.value.empty() ? context.root.remove(step.subject)
                              : context.root.replace(step.subject, step.value);
}

// udevd watches only the modprobe.d directories that it has found before, and /run has none at
// boot. A change to another one makes it look for them all again.
Result<> hold(const Context& context, const Step& step) {
    TRY(write_file(context, step));
    utimensat(AT_FDCWD, context.root.path(parent_of(host::refused_file)).c_str(), nullptr, 0);
    std::ignore = context.systemd->run(host::Job::reload, "systemd-udevd.service");
    return {};
}

Result<> remove_file(const Context& context, const Step& step) {
    return context.root.remove(step.subject);
}

Result<> set_port(const Context& context, const Step& step) {
    TRY(context.root.replace(host::port_drop_in,
                             strf("[Socket]\nListenStream=\nListenStream={}\n", step.value)));
    return context.systemd->reload();
}

// The next caller starts the responder again, through its socket.
Result<> set_groups(const Context& context, const Step& step) {
    TRY(write_file(context, {.subject = responder_groups_file, .value = step.value}));
    TRY(context.systemd->reload());
    return context.systemd->run(host::Job::stop, responder_service);
}

Result<> nfs_listen(const Context& context, const Step& step) {
    return as_init_sees(context.root)
        .set_attribute("/proc/fs/nfsd/portlist", strf("rdma {}\n", step.subject));
}

Result<> configure(const Context& context, const Step& step) {
    return config::set(context.root, TRY(config::find_key(step.subject)), step.value);
}

template <bool enabled>
Result<> set_enabled(const Context& context, const Step& /*step*/) {
    return host::set_enabled(context.root, enabled, context.call.deadline);
}

struct Row {
    Action action;
    Result<> (*perform)(const Context&, const Step&);
    Result<> (*undo)(const Context&, const Step&) = nullptr;
};

constexpr Row rows[] = {
    {Action::load, load},
    {Action::unload, unload, load},
    {Action::add_device, add_device, remove_device},
    {Action::remove_device, remove_device, add_device},
    {Action::start_unit, start_unit},
    {Action::stop_unit, stop_unit, start_unit},
    {Action::start_sm, start_sm},
    {Action::stop_sm, stop_sm, start_sm},
    {Action::end_process, end_process},
    {Action::link_down, link_down},
    {Action::hold, hold},  // it outlasts a rollback, until the settings are back too
    {Action::release, remove_file},
    {Action::deny, write_file},
    {Action::set_port, set_port},
    {Action::nfs_listen, nfs_listen},
    {Action::configure, configure},
    {Action::enable, set_enabled<true>},
    {Action::disable, set_enabled<false>},
    {Action::remove_directory, remove_directory},
    {Action::restore_link, restore_link},
    {Action::restore_defaults, restore_defaults},
    {Action::set_priority, set_priority},
    {Action::set_groups, set_groups},
};

static_assert(is_in_enum_order(rows, &Row::action));

// One rdma.conf may serve hosts with and without InfiniBand, and a fault in opensm's settings costs
// only opensm.
bool is_tolerable(const Step& step, const Error& error) {
    constexpr Code only_opensm[] = {Code::no_device, Code::not_infiniband, Code::sm_conflict,
                                    Code::bad_config, Code::partition_config};
    return step.optional || (step.action == Action::start_sm && contains(only_opensm, error.code));
}

void roll_back(const Context& context, api::Steps& steps, Error& error) {
    for (auto& step : std::views::reverse(steps)) {
        if (step.outcome == Outcome::planned) step.outcome = Outcome::skipped;
        const auto undo = row_of(rows, step.action).undo;
        if (step.outcome != Outcome::done || undo == nullptr) continue;
        context.call.progress(strf("restoring {}", step.subject));
        if (const auto undone = undo(context, step))
            step.outcome = Outcome::undone;
        else
            error.details.push_back(
                strf("could not restore {}: {}", step.subject, undone.error().message));
    }
}

}  // namespace

bool changes_anything(const api::Steps& steps) {
    return std::ranges::any_of(steps, [](const Step& step) {
        return step.outcome == Outcome::planned || step.outcome == Outcome::done;
    });
}

Result<> apply(StackPlan& plan, OnFailure on_failure, const Call& call, host::Systemd* systemd) {
    std::map<std::string, Strings> unrestored;
    const Context context{call,          call.root,  systemd,    host::Kmod(call.root),
                          plan.findings, plan.saved, unrestored, plan.steps};
    Result<> first;
    for (auto& step : plan.steps) {
        if (step.outcome != Outcome::planned) continue;
        call.progress(strf("{} {}", name_of(step.action), step.subject));
        const DebugTimer timer(strf("step {} {}", name_of(step.action), step.subject));
        auto performed = row_of(rows, step.action).perform(context, step);
        if (step.outcome == Outcome::planned)
            step.outcome = performed ? Outcome::done : Outcome::failed;
        if (performed) continue;
        step.detail = performed.error().message;
        if (on_failure == OnFailure::roll_back) {
            roll_back(context, plan.steps, performed.error());
            return performed;
        }
        if (is_tolerable(step, performed.error())) {
            if (performed.error().code != Code::not_restored) step.outcome = Outcome::skipped;
            plan.findings.push_back(to_finding(performed.error(), Severity::warning));
        } else if (first) {
            first = std::move(performed);
        }
    }
    return first;
}

}  // namespace rdmactl::stack
