#include "packages/vma.hpp"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <algorithm>

#include "base/child.hpp"
#include "host/devices.hpp"
#include "host/distribution.hpp"
#include "memlock/logins.hpp"
#include "memlock/process.hpp"
#include "memlock/units.hpp"
#include "memlock/verbs.hpp"

namespace rdmactl::packages {
namespace {

using api::QpOutcome;

// The first libvma without IPoIB, which XLIO never had.
constexpr const char* ipoib_dropped = "9.8.81";

// Only what judge_vma() itself finds, so that judging again replaces it.
constexpr Code judged[] = {Code::not_installed, Code::capability_missing, Code::unsupported,
                           Code::huge_pages_missing};

bool is_static(int fd) {
    ElfW(Ehdr) header{};
    if (pread(fd, &header, sizeof header, 0) != sizeof header ||
        std::string_view(reinterpret_cast<const char*>(header.e_ident), SELFMAG) != ELFMAG ||
        header.e_phentsize != sizeof(ElfW(Phdr)))
        return false;  // a script, whose interpreter decides
    for (size_t i = 0; i < header.e_phnum; ++i) {
        ElfW(Phdr) segment{};
        const auto at = static_cast<off_t>(header.e_phoff + i * sizeof segment);
        if (pread(fd, &segment, sizeof segment, at) > 0 && segment.p_type == PT_INTERP)
            return false;
    }
    return true;
}

api::VmaPort try_port(const host::Port& port, bool may_try_raw, Deadline deadline) {
    const bool is_raw = port.link_layer == host::LinkLayer::ethernet;
    api::VmaPort row{port.label(), port.netdev, port.state == host::PortState::active,
                     is_raw ? "raw" : "ud", QpOutcome::created};
    const auto tried = memlock::try_queue_pair({port.device}, row.qp_type, deadline);
    if (tried) return row;
    const bool forbidden = is_raw && !may_try_raw && tried.error().number == EPERM;
    row.outcome = forbidden ? QpOutcome::untested : QpOutcome::failed;
    row.problem = forbidden ? "trying takes CAP_NET_RAW" : tried.error().message;
    return row;
}

int64_t free_huge_pages(const Root& root) {
    const auto text = root.read("/proc/meminfo").value_or("");
    const auto number = [&text](std::string_view key) {
        return parse_int<int64_t>(memlock::proc_row(text, key)[0]).value_or(0);
    };
    return number("HugePages_Free:") * number("Hugepagesize:") * 1024;
}

std::optional<Finding> judge_ports(const api::VmaReply& reply) {
    const auto& library = reply.library;
    const bool has_ipoib =
        !library || (library->name == "libvma" && natural_less(library->version, ipoib_dropped));
    Strings reasons;
    bool untested = false;
    for (const auto& port : reply.ports) {
        auto why = port.outcome == QpOutcome::failed ? port.problem : "";
        if (why.empty() && !port.active) why = "it is not active";
        if (port.qp_type == "ud" && !has_ipoib)
            why = strf("{} {} does not support IPoIB", library->name, library->version);
        if (why.empty() && port.outcome == QpOutcome::created) return std::nullopt;
        untested |= why.empty();
        reasons.push_back(strf("{}: {}", port.port, why));
    }
    if (untested)
        return error_finding(Code::capability_missing,
                             "without CAP_NET_RAW, no raw packet queue pair could be tried",
                             "sudo rdmactl check vma --user " + shell_quote(reply.user));
    if (reasons.empty()) return std::nullopt;  // the lack of a device has its own finding
    return error_finding(Code::unsupported,
                         strf("no port can carry accelerated sockets ({})", join(reasons, "; ")),
                         "It takes an active port with raw packet queue pairs, as on ConnectX.");
}

// The value for LD_PRELOAD, and anything that keeps the loader from honouring it.
std::string judge_loading(const api::VmaLibrary& library, const Root& root,
                          const std::optional<Program>& program, Findings& findings) {
    if (program && program->is_static)
        findings.push_back(error_finding(
            Code::unsupported, program->path + " is linked statically, so nothing is preloaded",
            "Link it dynamically."));
    if (!program || !program->is_privileged) return library.path;
    struct stat status{};
    if (stat(root.path(library.path).c_str(), &status) < 0 || (status.st_mode & S_ISUID) == 0)
        findings.push_back(error_finding(
            Code::unsupported,
            strf("{} gains privileges, so the loader preloads only a library with the setuid bit",
                 program->path),
            "chmod u+s " + shell_quote(library.path)));
    return base_name(library.path);
}

}  // namespace

std::optional<api::VmaLibrary> find_vma(const Root& root, const Strings& directories) {
    auto searched = directories;
    append(searched, {"/usr/local/lib64", "/usr/local/lib"});
    append(searched, host::library_directories(root));
    for (const auto& directory : searched) {
        const auto names = root.list(directory);
        for (const std::string library : {"libvma", "libxlio"}) {
            const auto stem = library + ".so";
            // In byte order, the shortest name comes first: the link that outlasts an upgrade.
            for (const auto& name : names) {
                if (name != stem && !name.starts_with(stem + ".")) continue;
                const auto path = strf("{}/{}", directory, name);
                if (!root.exists(path)) continue;
                const auto real = base_name(root.canonical(path));
                return api::VmaLibrary{
                    library, path,
                    real.starts_with(stem + ".") ? real.substr(stem.size() + 1) : ""};
            }
        }
    }
    return std::nullopt;
}

Result<Program> read_program(const std::string& name) {
    const auto path = find_program(name);
    struct stat status{};
    if (!path || stat(path->c_str(), &status) < 0 || !S_ISREG(status.st_mode))
        return fail(Code::not_found, strf("there is no program '{}'", name));
    const Fd file(open(path->c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
    vfs_ns_cap_data given{};
    const bool has_capabilities =
        getxattr(path->c_str(), "security.capability", &given, sizeof given) > 0;
    const bool effective = (le32toh(given.magic_etc) & VFS_CAP_FLAGS_EFFECTIVE) != 0;
    const bool permitted = (le32toh(given.data[0].permitted) >> CAP_NET_RAW & 1) != 0;
    const bool is_setuid_root = (status.st_mode & S_ISUID) != 0 && status.st_uid == 0;
    return Program{*path, is_static(file.get()), (effective && permitted) || is_setuid_root,
                   has_capabilities || (status.st_mode & (S_ISUID | S_ISGID)) != 0};
}

void judge_vma(api::VmaReply& reply, const Root& root, const std::optional<Program>& given) {
    auto program = given;
    if (program && reply.user == "root") program->is_privileged = false;
    if (program && program->has_net_raw) reply.cap_net_raw = true;

    Findings findings;
    std::string preload;
    if (reply.library)
        preload = judge_loading(*reply.library, root, program, findings);
    else
        findings.push_back(error_finding(Code::not_installed,
                                         "neither libvma nor libxlio is installed",
                                         "rdmactl packages install vma"));
    for (const auto& finding : reply.findings)
        if (!contains(judged, finding.code)) findings.push_back(finding);
    const auto ports = judge_ports(reply);
    if (!reply.cap_net_raw)
        findings.push_back(error_finding(
            Code::capability_missing, reply.user + " lacks CAP_NET_RAW",
            program
                ? "setcap cap_net_raw+ep " + shell_quote(program->path)
                : "Give the program's service AmbientCapabilities=CAP_NET_RAW, or use setcap."));
    if (ports && (reply.cap_net_raw || ports->code != Code::capability_missing))
        findings.push_back(*ports);
    if (reply.huge_pages_free_bytes == 0)
        findings.push_back(warning_finding(Code::huge_pages_missing,
                                           "no huge page is free, so buffers will use small pages",
                                           "sysctl -w vm.nr_hugepages=1024"));
    reply.findings = std::move(findings);
    reply.ok = !has_error(reply.findings);
    reply.preload = reply.ok ? std::optional("LD_PRELOAD=" + shell_quote(preload)) : std::nullopt;
}

Result<api::VmaReply> check_vma(const api::CheckVmaRequest& request, const Call& call) {
    const auto& root = call.root;
    const memlock::Tree tree{root};
    const auto logins = TRY(memlock::Logins::read(
        tree, memlock::read_manager(tree, memlock::built_in_default(root)).limit));
    const auto user = TRY(logins.users().find(request.user.value_or(user_name(call.uid))));
    const auto other = TRY(memlock::trial_user(user, call.uid));
    // Another user is judged by a new login, and the caller by the session at hand.
    const auto caller = TRY(memlock::read_process(root, call.pid));
    const auto hard = other ? logins.resolve(user).limit.hard : caller.limit.hard;

    const char* const extra = getenv("LD_LIBRARY_PATH");
    api::VmaReply reply{.user = user.name,
                        .library = find_vma(root, split(extra != nullptr ? extra : "", ":")),
                        .cap_net_raw = !other && caller.has(CAP_NET_RAW),
                        .memlock_hard_bytes = memlock::to_size(hard.bytes),
                        .huge_pages_free_bytes = free_huge_pages(root)};

    const auto devices = host::read_devices(root);
    for (const auto& port : host::ports_of(devices))
        reply.ports.push_back(try_port(port, caller.has(CAP_NET_RAW), call.deadline));
    if (devices.empty())
        reply.findings.push_back(
            error_finding(Code::no_device, "there is no RDMA device", "rdmactl start"));
    else if (const auto opened = memlock::try_device({devices[0].name, other}, call.deadline);
             !opened)
        reply.findings.push_back(to_finding(opened.error()));

    // The library raises its own soft limit, so only the hard one counts.
    if (hard.bytes != memlock::infinite && (other || !caller.has(CAP_IPC_LOCK))) {
        const bool login_is_enough = logins.resolve(user).limit.hard.bytes == memlock::infinite;
        reply.findings.push_back(error_finding(
            Code::memlock_low,
            strf("{} has a hard memlock limit of {}, and the library needs it unlimited", user.name,
                 hard.text()),
            login_is_enough ? "Log in again." : logins.remedy(user, memlock::infinite)));
    }
    judge_vma(reply, root);
    return reply;
}

}  // namespace rdmactl::packages
