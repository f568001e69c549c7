#include "base/account.hpp"

#include <fcntl.h>
#include <grp.h>
#include <pwd.h>
#include <sched.h>
#include <unistd.h>

#include "base/files.hpp"

namespace rdmactl {
namespace {

Result<> join_process(pid_t pid) {
    const Root root;
    const auto cgroups = root.attribute(strf("/proc/{}/cgroup", pid));
    for (const auto line : lines_of(cgroups))
        if (line.starts_with("0::") && root.exists("/sys/fs/cgroup/cgroup.controllers"))
            TRY(root.set_attribute(strf("/sys/fs/cgroup{}/cgroup.procs", line.substr(3)), "0"));
    // The mount namespace comes last, since it may have another /proc.
    for (const auto* kind : {"net", "mnt"}) {
        const auto theirs = strf("/proc/{}/ns/{}", pid, kind);
        if (root.link(theirs) == root.link(strf("/proc/self/ns/{}", kind))) continue;
        const Fd space(open(theirs.c_str(), O_RDONLY | O_CLOEXEC));
        if (!space || setns(space.get(), 0) < 0) return fail_errno(strf("cannot enter {}", theirs));
    }
    return {};
}

Result<> limit_memlock(const rlimit& wanted, bool may_fall_short) {
    if (setrlimit(RLIMIT_MEMLOCK, &wanted) == 0) return {};
    if (rlimit own{}; may_fall_short && getrlimit(RLIMIT_MEMLOCK, &own) == 0) {
        own.rlim_cur = std::min(wanted.rlim_cur, own.rlim_max);
        if (setrlimit(RLIMIT_MEMLOCK, &own) == 0) return {};
    }
    return fail_errno("cannot set the memlock limit");
}

}  // namespace

Result<Account> find_account(const std::string& user) {
    const passwd* entry = mentions(user, {"\0", 1}) ? nullptr : getpwnam(user.c_str());
    if (const auto uid = parse_int<uid_t>(user); entry == nullptr && uid) entry = getpwuid(*uid);
    if (entry == nullptr)
        return fail(Code::not_found, strf("there is no user '{}'", user),
                    strf("getent passwd {}", shell_quote(user)));

    Account account{entry->pw_name, entry->pw_uid, entry->pw_gid};
    int count = 32;
    do {
        account.groups.resize(count);
    } while (getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 0 &&
             static_cast<size_t>(count) > account.groups.size());
    account.groups.resize(count);
    return account;
}

std::string user_name(uid_t uid) {
    const passwd* entry = getpwuid(uid);
    return entry != nullptr ? entry->pw_name : std::to_string(uid);
}

Result<> become(const RunAs& run_as) {
    if (run_as.beside) TRY(join_process(*run_as.beside));
    if (run_as.memlock) TRY(limit_memlock(*run_as.memlock, run_as.memlock_may_fall_short));
    if (const auto& account = run_as.account;
        account && (setgroups(account->groups.size(), account->groups.data()) < 0 ||
                    setresgid(account->gid, account->gid, account->gid) < 0 ||
                    setresuid(account->uid, account->uid, account->uid) < 0))
        return fail_errno(strf("cannot become {}", account->name));
    return {};
}

}  // namespace rdmactl
