#include "views/doctor/context.hpp"

#include <sys/prctl.h>
#include <sys/syscall.h>

#include "base/debug.hpp"
#include "health/rules.hpp"
#include "host/systemd.hpp"
#include "memlock/memlock.hpp"
#include "probe/launch/account.hpp"
#include "views/doctor/service_process.hpp"

namespace rdmactl::doctor {
namespace {

// 0 for a service that is active without one.
Result<pid_t> main_process(const std::string& name, const Call& call) {
    auto systemd = TRY(host::Systemd::connect(call.deadline.within(3s)));
    const auto unit = TRY(systemd.unit(name));
    if (!unit.exists())
        return fail(Code::not_found, strf("there is no unit {}", name),
                    "systemctl list-units --type=service");
    auto pid = static_cast<pid_t>(systemd.number(name, "MainPID").value_or(0));
    if (const auto group = systemd.text(name, "ControlGroup").value_or("");
        pid == 0 && !group.empty())
        if (const auto members =
                split(call.root.attribute("/sys/fs/cgroup" + group + "/cgroup.procs"));
            !members.empty())
            pid = parse_int<pid_t>(members[0]).value_or(0);
    if (pid == 0 && unit.active_state == "failed")
        return fail(Code::unknown, "it has failed, so only its settings count",
                    strf("journalctl -u {} -n 20", shell_quote(name)));
    if (pid == 0 && (unit.active_state != "active" || unit.sub_state != "exited"))
        return fail(Code::unknown, "it has no process, so only its settings count",
                    fix_until_reboot("systemctl start " + shell_quote(name)));
    return pid;
}

// Checks as an ordinary account, for when neither the caller nor the service gives one.
void use_stand_in(ProcessContext& context, const Root& root) {
    constexpr uid_t nobody = 65534;
    const auto grants = probe::read_device_grants(root);
    context.account =
        probe::stand_in_account().value_or(Account{"nobody", nobody, nobody, grants.groups});
    if (!grants.for_some_users.empty())
        context.account_error = {
            Code::unknown, strf("{} is open only to certain users", grants.for_some_users),
            "Name one of them with `rdmactl doctor --user`, or open the devices to a group."};
}

health::ImageHints image_hints(const ServiceProcess& process, pid_t pid) {
    auto variables = process.loader_variables();
    const auto maps = Root{}.read(strf("/proc/{}/maps", pid)).value_or("");
    // Providers are named libNAME-rdmavN.so, and a Python wheel's libibverbs has a hash in its
    // name. A program that is linked statically shows only by the queues that it has mapped.
    return {variables["LD_LIBRARY_PATH"], mentions(maps, "/libibverbs-") ||
                                              mentions(maps, "-rdmav") ||
                                              mentions(maps, "/dev/infiniband/")};
}

// `unit` is the one that the caller named, if any.
Result<> follow_process(ProcessContext& context, pid_t pid, const std::string& unit,
                        const Call& call) {
    const auto process = TRY(ServiceProcess::open(pid));
    const auto& privilege = process.privilege();
    context.beside = pid;
    context.job_variables = variables_of(pid, health::is_job_variable);
    if (rlimit limit{}; (unit.empty() || !memlock::sets_limits_by_pam(call.root, unit)) &&
                        prlimit(pid, RLIMIT_MEMLOCK, nullptr, &limit) == 0)
        context.memlock = {static_cast<int64_t>(limit.rlim_cur),
                           static_cast<int64_t>(limit.rlim_max)};

    if (!context.account && privilege.switches_users()) {
        use_stand_in(context, call.root);
    } else if (!context.account || context.account->uid == privilege.account.uid) {
        context.account = privilege.account;
        context.account->name = user_name(privilege.account.uid);
    }
    if (process.has_own_root()) context.image = image_hints(process, pid);
    if (context.image || privilege.covers(*context.account) || process.loader_variables().empty())
        return {};
    return fail(
        Code::unknown,
        strf("its own libraries would have more privilege {} than it has, so the host's "
             "were checked",
             privilege.is_confined ? "outside its sandbox" : "as " + context.account->name),
        privilege.is_confined ? "Run `rdmactl doctor` inside the service." : "Leave out --user.");
}

Result<> follow_unit(ProcessContext& context, const std::string& name, const Call& call) {
    const auto pid = TRY(main_process(name, call));
    context.is_in_kernel = pid == 0;
    return context.is_in_kernel ? Result<>{} : follow_process(context, pid, name, call);
}

// The terminal, the keys and the environment of whoever called us are not the service's to have.
void leave_session() {
    constexpr int join_session_keyring = 1;  // linux/keyctl.h of Linux 4.18 is not valid C++
    const bool debugs = is_debugging();
    setsid();
    syscall(SYS_keyctl, join_session_keyring, nullptr);
    clearenv();
    if (debugs) start_debugging();
}

}  // namespace

Result<ProcessContext> find_context(const api::DoctorRequest& request, const Call& call) {
    const auto user = request.user ? std::optional(TRY(find_account(*request.user))) : std::nullopt;
    const auto own_variables = variables_of(getpid(), health::is_job_variable);
    if (request.unit && request.pid) return fail(Code::usage, "give either --unit or --pid");
    const bool is_another = request.unit || request.pid;
    if (!is_host_root()) {
        if (is_another || (user && user->uid != geteuid()))
            return fail(Code::not_permitted,
                        "only root may check as another user, service or process",
                        "Run the command again with sudo.");
        return ProcessContext{.job_variables = own_variables};
    }

    // Root passes every check of permissions and limits, so root's own view proves nothing.
    ProcessContext context{.account = user, .memlock = {unlimited, unlimited}};
    if (!is_another) context.job_variables = own_variables;

    if (user && user->uid != 0)
        if (const auto login = memlock::login_limit(call.root, user->uid))
            context.memlock = {login->soft_bytes.value_or(unlimited),
                               login->hard_bytes.value_or(unlimited)};
    if (request.unit) {
        const auto followed = follow_unit(context, TRY(host::unit_name(*request.unit)), call);
        if (!followed) context.unit_error = followed.error();
    } else if (request.pid) {
        if (!call.root.exists(strf("/proc/{}/root", *request.pid)))
            return fail(Code::not_found, strf("there is no process {}", *request.pid));
        const auto followed = follow_process(context, *request.pid, "", call);
        if (!followed) context.unit_error = followed.error();
    } else if (user) {
        // Every login of the user is below this slice, and meets its limits.
        context.slice = strf("/user.slice/user-{}.slice", user->uid);
    }
    if (!context.account) use_stand_in(context, call.root);
    return context;
}

Result<> ProcessContext::enter(Work work) const {
    // Root in a container may be unable to raise the limit; the probe then meets it as it is.
    RunAs run_as{.account = account, .memlock_may_fall_short = true};
    if (!memlock.empty())
        run_as.memlock = {static_cast<rlim_t>(memlock[0]), static_cast<rlim_t>(memlock[1])};
    if (!beside) return become(run_as);

    // Judged here, and not with the context: by now the pid may be another process's.
    const auto service = TRY(ServiceProcess::open(*beside));
    const bool runs_its_files = service.privilege().covers(*account) && !service.has_own_root();
    TRY(service.join_cgroup_and_network());
    leave_session();
    if (runs_its_files || work == Work::reading) TRY(service.join_mounts());
    TRY(become(run_as));
    // This process still has descriptors of root's, which a tracer of the same user could take.
    prctl(PR_SET_DUMPABLE, 0);
    TRY(service.limit_privilege());
    if (runs_its_files)
        for (const auto& [name, value] : service.loader_variables())
            setenv(name.c_str(), value.c_str(), 1);
    return {};
}

health::Source within(const ProcessContext& context, Work work, health::Source source) {
    source.read = [&context, work, read = source.read](const health::Facts& known,
                                                       const Call& call) -> Result<health::Facts> {
        TRY(context.enter(work));
        auto facts = TRY(read(known, call));
        if (facts.access && context.account) facts.access->user = context.account->name;
        return facts;
    };
    return source;
}

}  // namespace rdmactl::doctor
