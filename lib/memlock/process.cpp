#include "memlock/process.hpp"

#include <algorithm>

#include "host/processes.hpp"

namespace rdmactl::memlock {
namespace {

using host::proc_row;

bool in_first_user_namespace(const Root& root, const std::string& directory) {
    const auto map = root.read(directory + "/uid_map");
    return !map || split(*map) == Strings{"0", "0", "4294967295"};
}

}  // namespace

Result<Process> read_process(const Root& root, pid_t pid) {
    const auto directory = strf("/proc/{}", pid);
    const auto table = root.read(directory + "/limits").value_or("");
    const auto limits = proc_row(table, "Max locked memory");
    const auto status = root.read(directory + "/status");
    if (!status || limits[1].empty())
        return fail(Code::not_found, strf("there is no process {} that this user can see", pid));

    Process process{pid, parse_int<uid_t>(proc_row(*status, "Uid:")[1]).value_or(0),
                    root.attribute(directory + "/comm"), host::unit_of(root, std::to_string(pid))};
    process.limit = Limit::of(parse_int<Bytes>(limits[0]).value_or(infinite),
                              parse_int<Bytes>(limits[1]).value_or(infinite),
                              {pid == 1 ? "PID 1" : "the running " + process.command});
    process.open_files =
        parse_int<uint64_t>(proc_row(table, "Max open files")[0]).value_or(infinite);
    process.pinned = parse_int<Bytes>(proc_row(*status, "VmPin:")[0]).value_or(0) * kib;
    if (in_first_user_namespace(root, directory))
        process.capabilities = parse_int<uint64_t>(proc_row(*status, "CapEff:")[0], 16).value_or(0);
    return process;
}

Limit pid1_limit(const Root& root) {
    const auto pid1 = read_process(root, 1);
    return pid1 && root.is_live() ? pid1->limit : Limit::unknown_default("PID 1");
}

std::optional<Process> find_sshd(const Root& root) {
    const auto pid = parse_int<pid_t>(root.attribute("/run/sshd.pid"));
    if (!pid) return std::nullopt;
    auto process = read_process(root, *pid);
    if (!process || process->command != "sshd") return std::nullopt;
    return std::move(*process);
}

std::map<std::string, pid_t> find_daemons(const Root& root, const Strings& commands) {
    std::map<std::string, pid_t> found;
    for (const auto& name : host::list_processes(root)) {
        const auto pid = parse_int<pid_t>(name);
        const auto command = root.attribute(strf("/proc/{}/comm", name));
        if (!contains(commands, command)) continue;
        const auto status = root.read(strf("/proc/{}/status", name)).value_or("");
        if (proc_row(status, "Uid:")[0] != "0" || !proc_row(status, "NSpid:")[1].empty()) continue;
        auto& oldest = found.emplace(command, *pid).first->second;
        oldest = std::min(oldest, *pid);
    }
    return found;
}

}  // namespace rdmactl::memlock
