// rdmactl-opensm: the steps of rdmactl-opensm@GUID.service. They need no daemon, so opensm is
// restarted, and hands over at shutdown, without one. The package also asks it before a removal.

#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>

#include "base/handle.hpp"
#include "sm/admission.hpp"
#include "sm/handover.hpp"
#include "sm/rules.hpp"
#include "sm/sm.hpp"

namespace rdmactl::sm {
namespace {

// Both fit the unit's timeouts. A link that takes longer is left to the unit's next attempt.
constexpr Duration link_limit = 60s;
constexpr Duration step_limit = 50s;
constexpr Duration release_limit = 5s;
constexpr Duration sweep_limit = 15s;

std::string environment(const char* name) {
    const char* value = std::getenv(name);
    return value != nullptr ? value : "";
}

// The prefix sets the line's priority in the journal.
void log_findings(const Findings& findings) {
    for (const auto& finding : findings)
        std::fprintf(stderr, "%s%s\n", finding.is_error() ? SD_ERR : SD_WARNING,
                     printable(finding.message).c_str());
}

Result<host::Port> port_of(const Instance& instance) {
    return TRY(named_ports(host::read_ports({}), {instance.guid()})).front();
}

Result<> check_and_configure(const Instance& instance) {
    const auto settings = TRY(Settings::load({}, instance.guid()));
    const auto partitions = TRY(config::load_partitions({}, settings.site));
    const auto overrides = instance.find<SmOverrides>().value_or(SmOverrides{});
    const int priority = settings.priority(overrides.priority_under(settings.config));
    const auto port = TRY(port_of(instance));
    const Deadline deadline(link_limit + step_limit);
    auto fabric = TRY(mad::Fabric::open({}, port, deadline));

    TRY(check_port_free(fabric, port, deadline));
    // opensm would wait for the link itself, but then nobody could check whom it unseats.
    const auto linked = [&fabric] {
        return fabric.local_port().value_or(mad::LocalPort{}).has_link;
    };
    wait_until(deadline.within(link_limit), linked, 500ms);
    TRY(check_link(TRY(fabric.local_port()), port));
    const auto ours = settings.as_manager(port.guid, priority);
    if (instance.key_has_changed(settings)) TRY(check_new_key(fabric, ours));
    TRY(check_election(fabric, ours, overrides.force));
    if (!instance.find<Admitted>().value_or(Admitted{}).holds())
        log_findings(TRY(check_takeover(fabric, fabric.discover(discovery_limit), ours, partitions,
                                        overrides.force ? Consent::forced : Consent::configured)));
    TRY(instance.discard<Admitted>());  // it is good for one start

    TRY(instance.adopt_cache());
    TRY(instance.write_conf(settings, priority));
    return instance.leave(Run{settings.binary(), priority, instance.log_size()});
}

Result<> prepare(const Instance& instance) {
    TRY(instance.discard<HandedOver>());
    auto prepared = check_and_configure(instance);
    if (!prepared) TRY(instance.record_failure(prepared.error()));
    return prepared;
}

Result<> run(const Instance& instance) {
    const auto run = instance.find<Run>();
    if (!run) return fail(Code::usage, "nothing has been prepared");
    // Some causes of death are only printed, so the log takes opensm's output too.
    const Fd log(
        open(instance.log_file().c_str(), O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600));
    if (!log || dup2(log.get(), STDOUT_FILENO) < 0 || dup2(log.get(), STDERR_FILENO) < 0)
        return fail_errno(strf("cannot write {}", instance.log_file()));
    for (const auto* name : {"OSM_CACHE_DIR", "OSM_TMP_DIR"})
        setenv(name, instance.cache_directory().c_str(), 1);
    execl(run->binary.c_str(), run->binary.c_str(), "--config", instance.conf_file().c_str(),
          "--guid", instance.guid().c_str(), "--log_file", instance.log_file().c_str(), nullptr);
    return fail_errno(strf("cannot run {}", run->binary));
}

// opensm tells nobody when it leaves, and a standby takes a minute to notice.
Result<> hand_over(const Instance& instance) {
    const auto pid = parse_int<pid_t>(environment("MAINPID"));
    if (!pid) return {};
    // A stop that was asked for is no crash, so the next start is checked like any other.
    TRY(instance.discard<Run>());
    auto fabric = TRY(mad::Fabric::open({}, TRY(port_of(instance)), Deadline(step_limit)));
    const auto port = TRY(fabric.local_port());
    if (!port.has_manager) return {};
    const auto ours = fabric.local_manager();
    // One that is hung would only sit out the unit's timeout.
    if (!ours) kill(*pid, SIGKILL);
    if (ours ? ours->state != api::SmState::master : !port.last_swept_from_here()) return {};

    // The search is the slow part, so it happens while the fabric still has its master.
    const auto map = fabric.discover(discovery_limit);
    auto heirs = map.peers;
    const auto master = ours.value_or(api::Manager{instance.guid()});
    std::erase_if(heirs,
                  [&master](const mad::Peer& peer) { return !may_succeed(peer.manager, master); });
    if (heirs.empty()) return {};
    Handover handover(fabric, map, master);

    // An heir that still saw this master would hand straight back. Letting go of the port is the
    // first thing that opensm does on its way out.
    const auto released = [&fabric] {
        return !fabric.local_port().value_or(mad::LocalPort{}).has_manager;
    };
    if (ours && kill(*pid, SIGTERM) == 0 && !wait_until(Deadline(release_limit), released, 5ms))
        kill(*pid, SIGKILL);

    const auto heir = fabric.hand_over(master, heirs);
    if (!heir) return fail(Code::sm_failed, "no standby accepted the handover");
    std::puts(printable(strf("Handed over to {} ({})", heir->guid, heir->node)).c_str());
    const HandedOver result{handover.review({}, fabric.agent().deadline().within(sweep_limit))};
    log_findings(result.findings);
    return instance.leave(result);
}

// Keeps the cause for `sm start` and `sm status`; systemd forgets it at the next attempt.
Result<> record_end(const Instance& instance) {
    const auto code = environment("EXIT_CODE");
    const auto run = instance.find<Run>();
    if (code.empty() || !run) return {};  // it was stopped, or prepare() has said why it never ran
    const auto status = environment("EXIT_STATUS");
    const auto how = environment("SERVICE_RESULT") == "oom-kill" ? "ran out of memory"
                     : code == "exited" ? strf("exited with status {}", status)
                                        : strf("was killed by SIG{}", status);
    TRY(instance.leave(Admitted::from_now()));
    return instance.record_failure(
        explain_end(instance.guid(), how, instance.log_since(run->log_start)));
}

// Fails if stopping every instance would leave a subnet without a manager, or change its
// partitions.
Result<> check_stop() {
    const auto obstacles = stop_impact({.deadline = Deadline(step_limit)}).irreplaceable;
    for (const auto& obstacle : obstacles)
        std::fprintf(stderr, "rdmactl: %s\n  %s\n", printable(obstacle.message).c_str(),
                     printable(obstacle.remedy.line()).c_str());
    if (obstacles.empty()) return {};
    return fail(Code::refused, "the fabric depends on this host's subnet manager");
}

struct Step {
    std::string_view name;
    Result<> (*take)(const Instance&);
};
constexpr Step steps[] = {
    {"prepare", prepare}, {"run", run}, {"hand-over", hand_over}, {"record-end", record_end}};

Result<> take_step(const Strings& arguments) {
    if (arguments == Strings{"check-stop"}) return check_stop();
    for (const auto& step : steps) {
        if (arguments.size() != 2 || arguments[0] != step.name) continue;
        if (host::format_guid(host::parse_guid(arguments[1]).value_or(0)) != arguments[1])
            return fail(Code::usage, "the instance must be a port GUID: 0x and 16 hex digits");
        return step.take(Instance({}, arguments[1]));
    }
    return fail(Code::usage, "systemd runs this program; use: rdmactl sm start");
}

}  // namespace
}  // namespace rdmactl::sm

int main(int argc, char** argv) try {
    const auto taken = rdmactl::sm::take_step({argv + 1, argv + argc});
    if (taken) return 0;
    std::fprintf(stderr, "rdmactl-opensm: %s\n", rdmactl::printable(taken.error().message).c_str());
    return static_cast<int>(exit_for(taken.error().code));
} catch (const std::exception& exception) {
    std::fprintf(stderr, "rdmactl-opensm: %s\n", exception.what());
    return 1;
}
