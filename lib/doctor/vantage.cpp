#include "doctor/vantage.hpp"

#include <fcntl.h>
#include <sched.h>
#include <sys/stat.h>

#include "host/processes.hpp"
#include "host/systemd.hpp"
#include "memlock/memlock.hpp"

namespace rdmactl::doctor {
namespace {

rlim_t to_rlim(std::optional<int64_t> bytes) {
    return bytes.value_or(unlimited) == unlimited ? RLIM_INFINITY : static_cast<rlim_t>(*bytes);
}

Result<> follow_unit(Vantage& vantage, const std::string& name, const Call& call) {
    auto systemd = TRY(host::Systemd::connect(call.deadline.within(5s)));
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
    if (pid == 0) {
        vantage.remarks.push_back(warning_finding(
            Code::unknown, strf("{} has no process, so only its memlock setting was judged", name),
            "systemctl start " + shell_quote(name)));
        return {};
    }

    vantage.neighbour = pid;
    const auto status = call.root.attribute(strf("/proc/{}/status", pid));
    const auto ids = [&status](std::string_view label) {
        std::vector<unsigned> found;
        for (const auto& word : host::proc_row(status, label))
            if (const auto id = parse_int<unsigned>(word)) found.push_back(*id);
        return found;
    };
    // A service that runs as root starts its jobs as ordinary users.
    if (const auto uids = ids("Uid:"); !uids.empty() && uids[0] != 0)
        vantage.account = {user_name(uids[0]), uids[0], ids("Gid:").at(0), ids("Groups:")};
    if (rlimit limit{}; prlimit(pid, RLIMIT_MEMLOCK, nullptr, &limit) == 0) vantage.memlock = limit;
    return {};
}

}  // namespace

Result<Vantage> find_vantage(const api::DoctorRequest& request, const Call& call) {
    const auto user = request.user ? std::optional(TRY(find_account(*request.user))) : std::nullopt;
    if (geteuid() != 0) {
        if (request.unit || (user && user->uid != geteuid()))
            return fail(Code::not_permitted, "only root may judge as another user or as a service",
                        "Run the command again with sudo.");
        return Vantage{};
    }

    // Root passes every check of permissions and limits, so root's own view proves nothing.
    Vantage vantage{.memlock = rlimit{RLIM_INFINITY, RLIM_INFINITY}};
    if (const auto ordinary = find_account(probe_user)) vantage.account = *ordinary;
    if (user && user->uid != 0)
        if (const auto login = memlock::login_limit(call.root, user->uid))
            vantage.memlock = rlimit{to_rlim(login->soft_bytes), to_rlim(login->hard_bytes)};
    if (request.unit) {
        TRY(follow_unit(vantage, TRY(host::unit_name(*request.unit)), call));
    } else if (user) {
        // Every login of the user is below this slice, and meets its limits.
        vantage.slice = strf("/user.slice/user-{}.slice", user->uid);
    }
    if (user) vantage.account = user;
    return vantage;
}

Result<> enter(const Vantage& vantage) {
    return become({vantage.account, vantage.memlock, true, vantage.neighbour});
}

}  // namespace rdmactl::doctor
