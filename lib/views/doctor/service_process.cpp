#include "views/doctor/service_process.hpp"

#include <fcntl.h>
#include <linux/capability.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include <array>

#include "host/processes.hpp"
#include "host/verbs.hpp"

namespace rdmactl::doctor {
namespace {

Result<Fd> open_entry(const std::string& path, int flags) {
    Fd entry(open(path.c_str(), flags | O_CLOEXEC));
    if (!entry) return fail_errno(strf("cannot open {}", path));
    return entry;
}

Result<Fd> open_namespace(const std::string& process, const char* kind) {
    const auto theirs = strf("{}/ns/{}", process, kind);
    if (Root{}.link(theirs) == Root{}.link(strf("/proc/self/ns/{}", kind))) return Fd();
    return open_entry(theirs, O_RDONLY);
}

// Of the legacy hierarchies, that of the device policy.
std::optional<std::string> cgroup_directory(const std::string& pid) {
    const Root root;
    const bool is_unified = root.exists("/sys/fs/cgroup/cgroup.controllers");
    const auto group = host::read_cgroup(root, pid, is_unified ? "" : "devices");
    if (group.empty()) return std::nullopt;
    return (is_unified ? "/sys/fs/cgroup" : "/sys/fs/cgroup/devices") + group;
}

}  // namespace

Variables variables_of(pid_t pid, bool (*is_wanted)(std::string_view)) {
    Variables variables;
    const auto environment = Root{}.read(strf("/proc/{}/environ", pid)).value_or("");
    for (const auto& entry : split(environment, {"\0", 1}))
        if (const auto name = entry.substr(0, entry.find('=')); is_wanted(name))
            variables[name] = entry.substr(entry.find('=') + 1);
    return variables;
}

Result<ServiceProcess> ServiceProcess::open(pid_t pid) {
    const auto directory = strf("/proc/{}", pid);
    const auto pinned = TRY(open_entry(directory, O_PATH));
    ServiceProcess process;
    process.network_ = TRY(open_namespace(directory, "net"));
    process.mounts_ = TRY(open_namespace(directory, "mnt"));
    process.root_ = TRY(open_entry(directory + "/root", O_PATH));
    process.cgroup_ = cgroup_directory(std::to_string(pid));
    process.loader_variables_ = variables_of(
        pid, [](std::string_view name) { return contains(host::loader_variables, name); });
    // Last, so that it shows a set-user-ID program that was started while the rest was read.
    process.privilege_ = TRY(read_privilege({}, pid));
    // The open directory stays with the process that had the pid, and empties when that ends.
    if (faccessat(pinned.get(), "status", F_OK, 0) < 0)
        return fail(Code::unknown, strf("its process {} has ended", pid));
    return process;
}

bool ServiceProcess::has_own_root() const {
    struct stat ours{};
    struct stat theirs{};
    return stat("/", &ours) < 0 || fstat(root_.get(), &theirs) < 0 ||
           ours.st_dev != theirs.st_dev || ours.st_ino != theirs.st_ino;
}

Result<> ServiceProcess::join_cgroup_and_network() const {
    if (cgroup_) TRY(Root{}.set_attribute(*cgroup_ + "/cgroup.procs", "0"));
    if (network_ && setns(network_.get(), CLONE_NEWNET) < 0)
        return fail_errno("cannot enter the network namespace of the service");
    return {};
}

Result<> ServiceProcess::join_mounts() const {
    if (mounts_ && setns(mounts_.get(), CLONE_NEWNS) < 0)
        return fail_errno("cannot enter the mount namespace of the service");
    if (fchdir(root_.get()) < 0 || (has_own_root() && chroot(".") < 0))
        return fail_errno("cannot enter the root directory of the service");
    return {};
}

Result<> ServiceProcess::limit_privilege() const {
    __user_cap_header_struct header{.version = _LINUX_CAPABILITY_VERSION_3};
    std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> words{};
    if (syscall(SYS_capget, &header, words.data()) < 0) return fail_errno("capget");
    auto allowed = privilege_.capabilities;
    for (auto& word : words) {
        word.effective = word.permitted &= static_cast<uint32_t>(allowed);
        word.inheritable = 0;
        allowed >>= 32;
    }
    // Without no_new_privs, root would get them all back with the next program.
    if (syscall(SYS_capset, &header, words.data()) < 0 ||
        prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return fail_errno("cannot give up the privilege that the service lacks");
    return {};
}

}  // namespace rdmactl::doctor
