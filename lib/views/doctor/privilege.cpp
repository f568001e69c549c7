#include "views/doctor/privilege.hpp"

#include <elf.h>
#include <linux/capability.h>

#include <algorithm>
#include <cstring>

#include "host/processes.hpp"

namespace rdmactl::doctor {
namespace {

std::vector<unsigned> ids_in(std::string_view status, std::string_view label) {
    std::vector<unsigned> ids;
    for (const auto& word : host::proc_row(status, label))
        if (const auto id = parse_int<unsigned>(word)) ids.push_back(*id);
    return ids;
}

// A set-user-ID program has the namespace and the environment of a caller with less privilege.
// A vector that cannot be read counts as such a program's.
bool gained_privilege(const Root& root, const std::string& process) {
    const auto vector = root.read(process + "/auxv").value_or("");
    unsigned long entry[2];
    for (size_t at = 0; at + sizeof entry <= vector.size(); at += sizeof entry) {
        std::memcpy(entry, vector.data() + at, sizeof entry);
        if (entry[0] == AT_SECURE) return entry[1] != 0;
    }
    return true;
}

bool has_own_profile(const Root& root, const std::string& process) {
    const auto label = root.attribute(process + "/attr/current");
    // AppArmor's word for none, and SELinux's.
    return label != root.attribute("/proc/self/attr/current") && label != "unconfined" &&
           !mentions(label, ":unconfined_");
}

bool has_filter(const Root& root, pid_t pid, std::string_view status) {
    // What the service itself has started, as slurmd starts its health check, has its filters too.
    if (host::own_service(root) == host::unit_of(root, std::to_string(pid))) return false;
    const auto is_set = [status](std::string_view label) {
        return parse_int<int>(host::proc_row(status, label)[0]).value_or(0) != 0;
    };
    // Landlock shows only in the flag that it needs.
    return is_set("Seccomp:") || is_set("NoNewPrivs:");
}

}  // namespace

bool Privilege::switches_users() const {
    constexpr uint64_t needed = 1U << CAP_SETUID | 1U << CAP_SETGID;
    return account.uid == 0 && (capabilities & needed) == needed;
}

bool Privilege::covers(const Account& other) const {
    const auto has_group = [this](gid_t gid) {
        return gid == account.gid || contains(account.groups, gid);
    };
    return !is_confined && (switches_users() || (other.uid == account.uid && has_group(other.gid) &&
                                                 std::ranges::all_of(other.groups, has_group)));
}

Result<Privilege> read_privilege(const Root& root, pid_t pid) {
    const auto process = strf("/proc/{}", pid);
    const auto status = root.attribute(process + "/status");
    const auto uids = ids_in(status, "Uid:");
    const auto gids = ids_in(status, "Gid:");
    if (uids.empty() || gids.empty())
        return fail(Code::unknown, strf("its process {} has ended", pid));
    const auto is_its_own = [&](const char* kind) {
        return root.link(strf("{}/ns/{}", process, kind)) !=
               root.link(strf("/proc/self/ns/{}", kind));
    };
    return Privilege{
        .account = {.uid = uids[0], .gid = gids[0], .groups = ids_in(status, "Groups:")},
        .capabilities = parse_int<uint64_t>(host::proc_row(status, "CapEff:")[0], 16).value_or(0),
        .is_confined = is_its_own("user") || is_its_own("pid") || is_its_own("ipc") ||
                       has_filter(root, pid, status) || has_own_profile(root, process) ||
                       gained_privilege(root, process)};
}

}  // namespace rdmactl::doctor
