// The limits and filters of a process that a probe in its cgroup and namespaces does not meet, or
// is too small to feel.

#include <sys/resource.h>

#include "base/account.hpp"
#include "health/sources.hpp"
#include "host/processes.hpp"

namespace rdmactl::health {
namespace {

// Of libibverbs, librdmacm, UCX and libfabric, and of the TCP handshake that precedes a connection.
// The last two are ping's, by which people try IPoIB.
constexpr const char* calls_of_rdma_programs[] = {
    "ioctl",  "openat",       "getdents64",    "read",           "write",  "mmap",  "madvise",
    "socket", "connect",      "sendmsg",       "recvmsg",        "ppoll",  "clone", "futex",
    "pipe2",  "rt_sigaction", "epoll_create1", "timerfd_create", "capset", "setuid"};
constexpr const char* families_of_rdma_programs[] = {"AF_INET", "AF_NETLINK"};

void add_resource_limits(pid_t pid, std::vector<ProcessLimit>& limits) {
    const std::pair<const char*, decltype(RLIMIT_AS)> resources[] = {{"LimitAS", RLIMIT_AS},
                                                                     {"LimitDATA", RLIMIT_DATA},
                                                                     {"LimitNOFILE", RLIMIT_NOFILE},
                                                                     {"LimitNPROC", RLIMIT_NPROC}};
    for (const auto& [setting, resource] : resources)
        if (rlimit limit{};
            prlimit(pid, resource, nullptr, &limit) == 0 && limit.rlim_cur <= INT64_MAX)
            limits.push_back({setting, static_cast<int64_t>(limit.rlim_cur)});
}

void add_cgroup_limits(const Root& root, pid_t pid, std::vector<ProcessLimit>& limits) {
    for (auto group = host::read_cgroup(root, std::to_string(pid)); group.size() > 1;
         group = parent_of(group))
        for (const auto& [setting, file] :
             {std::pair("MemoryMax", "memory.max"), std::pair("TasksMax", "pids.max")})
            if (const auto value =
                    parse_int<int64_t>(root.attribute(strf("/sys/fs/cgroup{}/{}", group, file))))
                limits.push_back({setting, *value});
}

Result<> add_unit_filters(const std::string& unit, Deadline deadline, SandboxFacts& sandbox) {
    auto systemd = TRY(host::Systemd::connect(deadline));
    // A scope has none of these settings, and an old systemd lacks some.
    const auto filter = [&](const char* setting) {
        return systemd.filter(unit, setting).value_or(host::NameFilter{});
    };
    const auto calls = filter("SystemCallFilter");
    for (const char* const call : calls_of_rdma_programs)
        if (calls.denies(call)) sandbox.denied_calls.emplace_back(call);
    const auto families = filter("RestrictAddressFamilies");
    for (const char* const family : families_of_rdma_programs)
        if (families.denies(family)) sandbox.denied_families.emplace_back(family);
    if (systemd.has_entries(unit, "IPAddressDeny").value_or(false))
        sandbox.network_filters.emplace_back("IPAddressDeny=");
    if (!filter("RestrictNetworkInterfaces").names.empty())
        sandbox.network_filters.emplace_back("RestrictNetworkInterfaces=");
    // Or a silence of systemd would read as no filter.
    if (deadline.passed()) return fail(Code::timeout, "systemd does not answer");
    return {};
}

}  // namespace

Source sandbox_source(pid_t pid, const std::optional<std::string>& unit, int64_t memlock_bytes) {
    const auto read = [=](const Facts&, const Call& call) -> Result<Facts> {
        SandboxFacts sandbox;
        if (memlock_bytes != unlimited) sandbox.limits.push_back({"LimitMEMLOCK", memlock_bytes});
        if (unit) TRY(add_unit_filters(TRY(host::unit_name(*unit)), call.deadline, sandbox));
        if (pid == 0) return Facts{.sandbox = sandbox};
        add_resource_limits(pid, sandbox.limits);
        add_cgroup_limits(call.root, pid, sandbox.limits);
        if (call.root.link(strf("/proc/{}/ns/net", pid)) != call.root.link("/proc/self/ns/net") &&
            is_host_root())
            sandbox.network_filters.emplace_back(unit ? "its own network, as under PrivateNetwork="
                                                      : "its own network");
        // The caller's own filter is the probe's too.
        const auto status = call.root.attribute(strf("/proc/{}/status", pid));
        sandbox.has_unread_filter =
            !unit && is_host_root() && host::proc_row(status, "Seccomp:")[0] == "2";
        return Facts{.sandbox = sandbox};
    };
    return {"the sandbox", Check::sandbox, read, 4s};
}

}  // namespace rdmactl::health
