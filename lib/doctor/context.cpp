#include "doctor/context.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "health/rules.hpp"
#include "host/processes.hpp"
#include "host/systemd.hpp"
#include "host/verbs.hpp"
#include "memlock/memlock.hpp"

namespace rdmactl::doctor {
namespace {

std::map<std::string, std::string> variables_of(const Root& root, pid_t pid,
                                                bool (*is_wanted)(std::string_view)) {
    std::map<std::string, std::string> variables;
    for (const auto& entry :
         split(root.read(strf("/proc/{}/environ", pid)).value_or(""), {"\0", 1}))
        if (const auto name = entry.substr(0, entry.find('=')); is_wanted(name))
            variables[name] = entry.substr(entry.find('=') + 1);
    return variables;
}

Result<> follow_unit(ProcessContext& context, const std::string& name, const Call& call) {
    auto systemd = TRY(host::Systemd::connect(call.deadline.within(3s)));
    if (!TRY(systemd.unit(name)).exists())
        return fail(Code::not_found, strf("there is no unit {}", name),
                    "systemctl list-units --type=service");
    auto pid = static_cast<pid_t>(systemd.number(name, "MainPID").value_or(0));
    if (const auto group = systemd.text(name, "ControlGroup").value_or("");
        pid == 0 && !group.empty())
        if (const auto members =
                split(call.root.attribute("/sys/fs/cgroup" + group + "/cgroup.procs"));
            !members.empty())
            pid = parse_int<pid_t>(members[0]).value_or(0);
    if (pid == 0)
        return fail(Code::unknown, "it has no process, so only its memlock setting counts",
                    "systemctl start " + shell_quote(name));

    context.beside = pid;
    const auto status = call.root.attribute(strf("/proc/{}/status", pid));
    const auto ids = [&status](std::string_view label) {
        std::vector<unsigned> found;
        for (const auto& word : host::proc_row(status, label))
            if (const auto id = parse_int<unsigned>(word)) found.push_back(*id);
        return found;
    };
    // A service that runs as root starts its jobs as ordinary users.
    if (const auto uids = ids("Uid:"); !uids.empty() && uids[0] != 0)
        context.account = {user_name(uids[0]), uids[0], ids("Gid:").at(0), ids("Groups:")};
    context.environment = variables_of(call.root, pid, [](std::string_view variable) {
        return contains(host::loader_variables, variable);
    });
    context.job_variables = variables_of(call.root, pid, health::is_job_variable);

    if (rlimit limit{}; !memlock::sets_limits_by_pam(call.root, name) &&
                        prlimit(pid, RLIMIT_MEMLOCK, nullptr, &limit) == 0)
        context.memlock = {static_cast<int64_t>(limit.rlim_cur),
                           static_cast<int64_t>(limit.rlim_max)};
    return {};
}

}  // namespace

Result<ProcessContext> find_context(const api::DoctorRequest& request, const Call& call) {
    const auto user = request.user ? std::optional(TRY(find_account(*request.user))) : std::nullopt;
    const auto own_variables = variables_of(call.root, getpid(), health::is_job_variable);
    if (!is_host_root()) {
        if (request.unit || (user && user->uid != geteuid()))
            return fail(Code::not_permitted, "only root may check as another user or as a service",
                        "Run the command again with sudo.");
        return ProcessContext{.job_variables = own_variables};
    }

    // Root passes every check of permissions and limits, so root's own view proves nothing.
    ProcessContext context{.memlock = {unlimited, unlimited}};
    if (!request.unit) context.job_variables = own_variables;

    if (user && user->uid != 0)
        if (const auto login = memlock::login_limit(call.root, user->uid))
            context.memlock = {login->soft_bytes.value_or(unlimited),
                               login->hard_bytes.value_or(unlimited)};
    if (request.unit) {
        const auto followed = follow_unit(context, TRY(host::unit_name(*request.unit)), call);
        if (!followed && followed.error().code == Code::not_found) return Failure(followed.error());
        if (!followed) context.unit_error = followed.error();
    } else if (user) {
        // Every login of the user is below this slice, and meets its limits.
        context.slice = strf("/user.slice/user-{}.slice", user->uid);
    }
    // The libraries that one user's service has chosen must never run as another.
    if (user && context.account && user->uid != context.account->uid) context.environment.clear();
    if (user) context.account = user;
    if (const auto ordinary = find_local_account(probe_user); ordinary && !context.account)
        context.account = *ordinary;
    return context;
}

Result<> ProcessContext::enter() const {
    // Root in a container may be unable to raise the limit; the probe then meets it as it is.
    RunAs run_as{.account = account, .memlock_may_fall_short = true, .beside = beside};
    if (!memlock.empty())
        run_as.memlock = {static_cast<rlim_t>(memlock[0]), static_cast<rlim_t>(memlock[1])};
    TRY(become(run_as));
    for (const char* const name : host::loader_variables)
        if (environment.contains(name))
            setenv(name, environment.at(name).c_str(), 1);
        else if (beside)
            unsetenv(name);
    return {};
}

}  // namespace rdmactl::doctor
