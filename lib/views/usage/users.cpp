#include "views/usage/users.hpp"

#include <algorithm>

#include "base/account.hpp"
#include "host/processes.hpp"

namespace rdmactl::usage {
namespace {

// The title of a job's slurmstepd reads "slurmstepd: [JOB.STEP]".
std::optional<std::string> job_in_title(const Root& root, std::string_view pid) {
    const auto words = split(root.attribute(strf("/proc/{}/cmdline", pid)), "[.");
    if (words.size() < 2 || !parse_int<uint32_t>(words[1])) return std::nullopt;
    return words[1];
}

// For a Slurm that keeps no cgroups. Any user can name a process so, but not one of root's.
std::optional<std::string> job_of_ancestor(const Root& root, std::string pid) {
    constexpr int max_generations = 32;
    for (int generation = 0; generation < max_generations && !pid.empty(); ++generation) {
        const auto status = root.attribute(strf("/proc/{}/status", pid));
        if (host::proc_row(status, "Name:")[0] == "slurmstepd" &&
            host::proc_row(status, "Uid:")[0] == "0")
            return job_in_title(root, pid);
        pid = host::proc_row(status, "PPid:")[0];
    }
    return std::nullopt;
}

// From Slurm 26.05 a job's cgroup does not have its number.
std::optional<std::string> job_of_step(const Root& root, const std::string& step) {
    for (const auto& pid :
         split(root.attribute(strf("/sys/fs/cgroup/{}/slurm/cgroup.procs", step))))
        if (auto job = job_in_title(root, pid)) return job;
    return std::nullopt;
}

// Users may make cgroups of any name, but not where Slurm keeps its own.
std::optional<std::string> job_in(const Root& root, const Strings& path) {
    if (path.size() < 3) return std::nullopt;
    const bool legacy = path[0].starts_with("slurm") && path[1].starts_with("uid_");
    if (!legacy && (path[0] != "system.slice" || !path[1].ends_with("slurmstepd.scope")))
        return std::nullopt;
    if (path[2].starts_with("job_")) return path[2].substr(4);
    if (path.size() < 4 || !path[3].starts_with("step_")) return std::nullopt;
    return job_of_step(root, join({path.begin(), path.begin() + 4}, "/")).value_or(path[2]);
}

// Docker, Podman, containerd and CRI-O all put an id of 64 digits in the path, and show 12.
std::optional<std::string> container_in(const Strings& path) {
    for (const auto& word : split(join(path, "/"), "/-.:"))
        if (word.size() == 64 && word.find_first_not_of("0123456789abcdef") == std::string::npos)
            return word.substr(0, 12);
    return std::nullopt;
}

}  // namespace

AdapterUser describe_process(const Root& root, pid_t task, UserNames& names) {
    const auto status = root.attribute(strf("/proc/{}/status", task));
    const auto pid = host::proc_row(status, "Tgid:")[0];
    const auto uid = parse_int<uid_t>(host::proc_row(status, "Uid:")[0]);
    if (!uid) return {};
    if (!names.contains(*uid)) names[*uid] = user_name(*uid);
    AdapterUser user{.pid = parse_int<pid_t>(pid),
                     .uid = uid,
                     .user = names[*uid],
                     .command = root.attribute(strf("/proc/{}/comm", pid))};
    if (auto unit = host::unit_of(root, pid); !unit.empty()) user.unit = std::move(unit);
    // With cgroup v1, each controller has a line of its own.
    for (const auto& line : split(root.attribute(strf("/proc/{}/cgroup", pid)), "\n")) {
        const auto path = split(line.substr(std::min(line.find('/'), line.size())), "/");
        if (!user.job_id) user.job_id = job_in(root, path);
        if (!user.container) user.container = container_in(path);
    }
    if (!user.job_id) user.job_id = job_of_ancestor(root, pid);
    return user;
}

std::vector<AdapterUser> name_users(const Root& root, const std::vector<host::Holding>& holdings,
                                    UserNames& names) {
    std::map<pid_t, AdapterUser> tasks;
    std::map<std::tuple<std::string, std::optional<pid_t>, std::string>, AdapterUser> rows;
    for (const auto& holding : holdings) {
        if (!tasks.contains(holding.pid))
            tasks[holding.pid] = describe_process(root, holding.pid, names);
        const auto owner = holding.module.empty()
                               ? tasks[holding.pid]
                               : AdapterUser{.command = holding.module, .kernel = true};
        auto& row =
            rows.try_emplace({holding.device, owner.pid, holding.module}, owner).first->second;
        row.device = holding.device;
        row.qps += holding.qps;
        row.registered_bytes += holding.registered_bytes;
    }
    std::vector<AdapterUser> users;
    users.reserve(rows.size());
    for (auto& [key, row] : rows) users.push_back(std::move(row));
    std::ranges::stable_sort(users, std::greater{}, [](const AdapterUser& user) {
        return std::tuple(!user.kernel, user.qps, user.registered_bytes);
    });
    return users;
}

}  // namespace rdmactl::usage
