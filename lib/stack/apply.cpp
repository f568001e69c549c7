#include "stack/apply.hpp"

#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>

#include <algorithm>
#include <csignal>
#include <ranges>

#include "base/debug.hpp"
#include "sm/control.hpp"
#include "stack/kernel_users.hpp"
#include "stack/observe.hpp"
#include "stack/restore_ipoib.hpp"
#include "stack/setup/write.hpp"

namespace rdmactl::stack {
namespace {

constexpr Duration term_grace = 5s;
// Unpinning the memory of a large job takes a while.
constexpr Duration kill_grace = 20s;
// The kernel drops the references of a closed file or connection a moment after the close.
constexpr Duration release_grace = 5s;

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
Result<> confirm_idle(const Call& call, const std::string& device) {
    std::optional<host::Holder> holder;
    const auto idle = [&] {
        if (open_verbs_files(call.root) == 0) return true;
        holder = first_holder(call.root, device);
        // With no holder in sight for any device, the hidden one could be on this device.
        return !holder && !device.empty() && first_holder(call.root, "");
    };
    if (wait_until(call.deadline.within(release_grace), idle, 100ms)) return {};
    return fail(Code::module_in_use,
                holder ? strf("pid {} ({}) has opened {}", holder->pid, holder->command,
                              join(holder->devices))
                       : "a device is open, though no process shows it",
                "rdmactl stop --dry-run");
}

// Ends them together, because the ranks of a job wait for each other. Returns the survivors.
std::vector<pid_t> end_holders(const Call& call, std::vector<pid_t> alive) {
    // Asked afresh before each signal, so that a reused pid is never hit.
    const auto all_gone = [&] {
        std::erase_if(alive, [&call](pid_t pid) { return !host::is_holder(call.root, pid); });
        return alive.empty();
    };
    for (const int signal : {SIGTERM, SIGKILL}) {
        if (all_gone()) break;
        for (const pid_t pid : alive) {
            kill(pid, signal);
            kill(pid, SIGCONT);
        }
        wait_until(call.deadline.within(signal == SIGTERM ? term_grace : kill_grace), all_gone,
                   50ms);
    }
    return alive;
}

Result<Effect> done(const Result<>& result) {
    return result.map([] { return Effect{}; });
}

Result<Effect> sm_started(const Result<api::SmReply>& reply) {
    if (!reply) return Failure(reply.error());
    return Effect{reply->changed ? Outcome::done : Outcome::unchanged, reply->findings};
}

// Performs each type of action on the host.
class Performer {
  public:
    Performer(const StackPlan& plan, const Call& call, host::Systemd* systemd)
        : plan_(plan), call_(call), root_(call.root), systemd_(systemd), kmod_(call.root) {}

    bool has_ended(pid_t pid) const { return survivors_ && !contains(*survivors_, pid); }

    Result<Effect> operator()(const action::Load& load) const {
        const auto& module = load.module;
        // Once ib_core is loaded, the kernel refuses this mode if any other namespace exists.
        if (module == "ib_core" && plan_.saved.exclusive_netns)
            return done(kmod_.load(module, {"netns_mode=0"}));
        const auto& drivers = plan_.saved.drivers;
        const auto driver = std::ranges::find(drivers, module, &UnlistedDriver::name);
        if (driver == drivers.end() || driver->parameters.empty()) return done(kmod_.load(module));
        if (kmod_.load(module, driver->parameters)) return Effect{};
        // A driver may refuse the values that it showed in sysfs, above all after an upgrade.
        TRY(kmod_.load(module));
        return Effect{
            .findings = {warning_finding(
                Code::not_restored,
                strf("{} would load only without its parameters: {}", module,
                     join(driver->parameters, " ")),
                "Put those that it needs in /etc/modprobe.d, then run: rdmactl restart")}};
    }

    Result<Effect> operator()(const action::Unload& unload) const {
        if (unload.is_driver) TRY(confirm_idle(call_, ""));
        Result<> unloaded;
        wait_until(call_.deadline.within(release_grace), [&] {
            unloaded = kmod_.unload(unload.module);
            return unloaded || unloaded.error().code != Code::module_in_use;
        });
        return done(unloaded);
    }

    Result<Effect> operator()(const action::AddDevice& add) const {
        const auto& [name, type, netdev] = add.device;
        const auto& kind = type == host::soft_roce.type ? host::soft_roce : host::soft_iwarp;
        // Otherwise the kernel would load the driver by itself, even if modprobe.d denies it.
        if (!kmod_.is_present(std::string(kind.module)))
            return fail(Code::module_not_loaded, strf("{} is not loaded", kind.module),
                        fix_until_reboot("rdmactl start"));
        TRY(host::add_link(name, type, netdev));
        // Its GIDs, and the permissions of its node, follow a moment later; a probe needs both.
        wait_until(call_.deadline.within(3s), [this] { return is_udev_idle(root_); });
        return Effect{};
    }

    Result<Effect> operator()(const action::RemoveDevice& remove) const {
        TRY(confirm_idle(call_, remove.device.name));
        return done(host::delete_link(remove.device.name));
    }

    Result<Effect> operator()(const action::StartUnit& start) const {
        systemd_->reset_failed(start.unit);
        return done(systemd_->run(host::Job::start, start.unit));
    }

    Result<Effect> operator()(const action::StopUnit& stop) const {
        return done(systemd_->run(host::Job::stop, stop.unit));
    }

    Result<Effect> operator()(const action::StartSm& start) const {
        return sm_started(once_named([&]() -> Result<api::SmReply> {
            return TRY(sm::Control::begin(call_))
                .start({}, start.occasion, sm::Consent::configured);
        }));
    }

    Result<Effect> operator()(const action::SuspendSm& suspend) const {
        auto control = TRY(sm::Control::begin(call_));
        return Effect{.findings = TRY(control.suspend(suspend.manager.guid)).findings};
    }

    Result<Effect> operator()(const action::ResumeSm& resume) const {
        const auto& guid = resume.manager.guid;
        // A port that has just come back is still training.
        const auto has_link = [&] {
            return std::ranges::any_of(host::read_ports(root_), [&guid](const host::Port& port) {
                return port.is_named(guid) && port.state >= host::PortState::init;
            });
        };
        wait_until(call_.deadline.within(30s), has_link, 200ms);
        // One that runs already keeps the priority that it has now.
        const bool runs = sm::is_running(TRY(host::opensm_units(*systemd_)), guid);
        return sm_started(once_named([&]() -> Result<api::SmReply> {
            return runs ? sm::start({.ports = {guid}}, call_)
                        : TRY(sm::Control::begin(call_)).resume(guid);
        }));
    }

    Result<Effect> operator()(const action::SetSmPriority& set) const {
        auto control = TRY(sm::Control::begin(call_));
        return Effect{.findings = TRY(control.apply_priority(set.port)).findings};
    }

    // The first of these ends all the processes of the plan.
    Result<Effect> operator()(const action::EndProcess& end) {
        if (!survivors_) {
            std::vector<pid_t> pids;
            for (const auto& step : plan_.steps)
                if (const auto* other = step.as<action::EndProcess>()) pids.push_back(other->pid);
            survivors_ = end_holders(call_, std::move(pids));
        }
        if (has_ended(end.pid)) return Effect{};
        return fail(Code::module_in_use,
                    strf("pid {} survives SIGKILL; it is stuck in the kernel", end.pid),
                    strf("cat /proc/{}/stack", end.pid));
    }

    Result<Effect> operator()(const action::SetLinkDown& link) const {
        const auto index = if_nametoindex(link.netdev.c_str());
        if (const auto set = index != 0 ? host::set_link_flags(index, IFF_UP, 0) : Result<>{}; !set)
            return fail(Code::system,
                        strf("cannot set {} down: {}", link.netdev, set.error().message));
        return Effect{};
    }

    Result<Effect> operator()(const action::HoldModules& hold) const {
        TRY(write_or_remove(
            host::hold_file,
            deny_list("Written by rdmactl stop; rdmactl start removes it.", hold.modules)));
        // udevd watches only the modprobe.d directories that it has found before, and /run has none
        // at boot. A change to another one makes it look for them all again.
        utimensat(AT_FDCWD, root_.path(parent_of(host::refused_file)).c_str(), nullptr, 0);
        std::ignore = systemd_->run(host::Job::reload, "systemd-udevd.service");
        return Effect{};
    }

    Result<Effect> operator()(const action::ReleaseModules& /*release*/) const {
        return done(root_.remove(host::hold_file));
    }

    Result<Effect> operator()(const action::DenyModules& deny) const {
        return done(write_or_remove(host::refused_file, deny.file_content()));
    }

    Result<Effect> operator()(const action::SetResponderPort& set) const {
        TRY(root_.replace(host::port_drop_in,
                          strf("[Socket]\nListenStream=\nListenStream={}\n", set.port)));
        return done(systemd_->reload());
    }

    // The next caller starts the responder again, through its socket.
    Result<Effect> operator()(const action::SetResponderGroups& set) const {
        TRY(write_or_remove(responder_groups_file, set.file_content()));
        TRY(systemd_->reload());
        return done(systemd_->run(host::Job::stop, responder_service));
    }

    Result<Effect> operator()(const action::ListenNfs& listen) const {
        return done(host::as_init_sees(root_).set_attribute("/proc/fs/nfsd/portlist",
                                                            strf("rdma {}\n", listen.port)));
    }

    Result<Effect> operator()(const action::SetKey& set) const {
        return done(config::set(root_, set.key, set.value));
    }

    Result<Effect> operator()(const action::SetEnabled& set) const {
        return done(host::set_enabled(root_, set.enabled, call_.deadline));
    }

    Result<Effect> operator()(const action::RemoveDirectory& remove) const {
        return done(host::as_init_sees(root_).remove(remove.path));
    }

    // The first of these restores all the interfaces: a route may need several of them, and all
    // wait for the same sweep of the subnet manager.
    Result<Effect> operator()(const action::RestoreLink& restore) {
        if (unrestored_.empty()) unrestored_ = restore_ipoib(plan_.saved.ipoib, call_);
        const auto& name = restore.interface.name;
        if (unrestored_[name].empty()) return Effect{};
        return fail(Code::not_restored,
                    strf("{} did not get back: {}", name, join(unrestored_[name])),
                    "Set these up again by hand, or with the network manager.");
    }

    Result<Effect> operator()(const action::RestoreCmDefaults& restore) const {
        const auto& device = restore.defaults.device;
        // The device may still have the kernel's name, and not yet udev's.
        wait_until(call_.deadline.within(10s),
                   [&] { return root_.exists("/sys/class/infiniband/" + device); });
        const auto written = host::write_cm_defaults(host::as_init_sees(root_), restore.defaults);
        if (written) return Effect{};
        return fail(Code::not_restored,
                    strf("{} did not get {} back: {}", device, restore.label().detail,
                         written.error().message),
                    strf("Set them again under {}.", host::cm_configfs));
    }

    Result<Effect> operator()(const action::RestoreNames& restore) const {
        await_names();
        const auto renames = plan_renames(host::list_devices(root_), restore.names);
        for (const auto& [name, new_name] : renames)
            if (const auto renamed = host::rename_device(name, new_name); !renamed)
                return fail(
                    Code::not_restored,
                    strf("{} did not get the name {} back: {}", name, new_name,
                         renamed.error().message),
                    strf("rdma dev set {} name {}", shell_quote(name), shell_quote(new_name)));
        return Effect{renames.empty() ? Outcome::unchanged : Outcome::done};
    }

    Result<Effect> operator()(const action::AddSmiDevice& add) const {
        const auto& [name, parent] = add.device;
        if (root_.exists("/sys/class/infiniband/" + name)) return Effect{Outcome::unchanged};
        const auto added = host::add_smi_device(name, parent);
        if (added) return Effect{};
        return fail(
            Code::not_restored, strf("{} did not come back: {}", name, added.error().message),
            strf("rdma dev add {} type SMI parent {}", shell_quote(name), shell_quote(parent)));
    }

    Result<Effect> operator()(const action::RestoreClass& restore) const {
        const auto& [device, number, value] = restore.forced;
        const host::Port port{.device = device, .port = number};
        if (host::read_forced_class(root_, port)) return Effect{Outcome::unchanged};
        const auto file = host::forced_class_file(port);
        const auto written = host::as_init_sees(root_).set_attribute(file, strf("{}\n", value));
        if (written) return Effect{};
        return fail(Code::not_restored,
                    strf("{} did not get traffic class {} back: {}", port.label(), value,
                         written.error().message),
                    strf("echo {} >{}", value, shell_quote(file)));
    }

    Result<Effect> operator()(const action::ChangeSetting& set) const {
        return done(write_setting(root_, set.change));
    }

  private:
    // udev renames each device a moment after its driver has made it.
    void await_names() const {
        wait_until(call_.deadline.within(10s), [this] { return is_udev_idle(root_); });
    }

    // udev may seem idle before it has heard of a device, or be busy with others for long.
    Result<api::SmReply> once_named(const std::function<Result<api::SmReply>()>& work) const {
        const auto names = [this] { return root_.list("/sys/class/infiniband"); };
        for (int tries = 1;; ++tries) {
            await_names();
            const auto before = names();
            if (auto reply = work(); reply || tries == 3 || names() == before) return reply;
        }
    }

    Result<> write_or_remove(const char* path, const std::string& content) const {
        return content.empty() ? root_.remove(path) : root_.replace(path, content);
    }

    const StackPlan& plan_;
    const Call& call_;
    const Root& root_;
    host::Systemd* systemd_;
    host::Kmod kmod_;
    std::optional<std::vector<pid_t>> survivors_;
    std::map<std::string, Strings> unrestored_;  // what is missing, by IPoIB interface
};

// One rdma.conf may serve hosts with and without InfiniBand, and a fault in opensm's settings must
// not fail the rest of the stack.
bool is_tolerable(const Step& step, const Error& error) {
    constexpr Code only_opensm[] = {Code::no_device, Code::not_infiniband, Code::sm_conflict,
                                    Code::bad_config, Code::partition_config};
    const bool starts_sm = step.is<action::StartSm>() || step.is<action::ResumeSm>();
    return step.optional || (starts_sm && contains(only_opensm, error.code));
}

void roll_back(StackPlan& plan, const Call& call, const Perform& perform, Error& error) {
    for (auto& step : std::views::reverse(plan.steps)) {
        if (step.outcome == Outcome::planned) step.outcome = Outcome::skipped;
        const auto inverse = inverse_of(step);
        if (step.outcome != Outcome::done || !inverse) continue;
        const auto subject = step.for_reply().subject;
        call.progress("restoring " + subject);
        if (const auto undone = perform(*inverse)) {
            step.outcome = Outcome::undone;
            append(plan.findings, undone->findings);
        } else {
            error.details.push_back(
                strf("could not restore {}: {}", subject, undone.error().message));
        }
    }
}

}  // namespace

std::optional<action::Any> inverse_of(const Step& step) {
    if (const auto* one = step.as<action::Unload>()) return action::Load{one->module};
    if (const auto* one = step.as<action::AddDevice>()) return action::RemoveDevice{one->device};
    if (const auto* one = step.as<action::RemoveDevice>()) return action::AddDevice{one->device};
    if (const auto* one = step.as<action::StopUnit>()) return action::StartUnit{one->unit};
    if (const auto* one = step.as<action::SuspendSm>()) return action::ResumeSm{one->manager};
    if (const auto* one = step.as<action::ChangeSetting>())
        return action::ChangeSetting{{one->change.setting, one->change.to, one->change.from}};
    return std::nullopt;
}

bool changes_anything(const api::Steps& steps) {
    return std::ranges::any_of(steps, [](const api::Step& step) {
        return step.outcome == Outcome::planned || step.outcome == Outcome::done;
    });
}

Result<> take_steps(StackPlan& plan, OnFailure on_failure, const Call& call,
                    const Perform& perform) {
    Result<> first;
    for (auto& step : plan.steps) {
        if (step.outcome != Outcome::planned) continue;
        const auto shown = step.for_reply();
        const auto title = strf("{} {}", name_of(shown.action), shown.subject);
        call.progress(title);
        const DebugTimer timer("step " + title);
        auto effect = perform(step.action);
        if (effect) {
            step.outcome = effect->outcome;
            append(plan.findings, std::move(effect->findings));
            continue;
        }
        auto& error = effect.error();
        step.outcome = Outcome::failed;
        step.cause = error.message;
        if (on_failure == OnFailure::roll_back) {
            roll_back(plan, call, perform, error);
            return Failure(error);
        }
        if (is_tolerable(step, error)) {
            if (error.code != Code::not_restored) step.outcome = Outcome::skipped;
            plan.findings.push_back(to_finding(error, Severity::warning));
        } else if (first) {
            first = Failure(error);
        }
    }
    return first;
}

Result<> apply(StackPlan& plan, OnFailure on_failure, const Call& call, host::Systemd* systemd) {
    Performer performer(plan, call, systemd);
    auto taken = take_steps(plan, on_failure, call, [&performer](const action::Any& any) {
        return std::visit(performer, any);
    });
    // A process that was ended along with the others is gone, even if its own step was not reached.
    for (auto& step : plan.steps)
        if (const auto* end = step.as<action::EndProcess>();
            end != nullptr && performer.has_ended(end->pid))
            step.outcome = Outcome::done;
    return taken;
}

}  // namespace rdmactl::stack
