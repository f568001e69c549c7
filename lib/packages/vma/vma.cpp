// The conclusion of `check vma`. The CLI links this file; the facts come from facts.cpp.

#include "packages/vma/vma.hpp"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <linux/capability.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include "api/packages.hpp"
#include "base/child.hpp"

namespace rdmactl::vma {
namespace {

using api::QpOutcome;

// The first libvma without IPoIB, which XLIO never had.
constexpr const char* ipoib_dropped = "9.8.81";

// Only what add_verdict() itself finds, so that a second call replaces it.
constexpr Code own_codes[] = {Code::not_installed, Code::capability_missing, Code::unsupported,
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

std::optional<Finding> check_ports(const api::VmaReply& reply) {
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
std::string check_loading(const api::VmaLibrary& library, const Root& root,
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
            persistent_fix("chmod u+s " + shell_quote(library.path))));
    return base_name(library.path);
}

}  // namespace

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
    return Program{
        .path = *path,
        .is_static = is_static(file.get()),
        .has_net_raw = (effective && permitted) || is_setuid_root,
        .is_privileged = has_capabilities || (status.st_mode & (S_ISUID | S_ISGID)) != 0};
}

void add_verdict(api::VmaReply& reply, const Root& root, const std::optional<Program>& given) {
    auto program = given;
    if (program && reply.user == "root") program->is_privileged = false;
    if (program && program->has_net_raw) reply.cap_net_raw = true;

    Findings findings;
    std::string preload;
    if (reply.library)
        preload = check_loading(*reply.library, root, program, findings);
    else
        findings.push_back(error_finding(Code::not_installed,
                                         "neither libvma nor libxlio is installed",
                                         api::install_fix("vma")));
    for (const auto& finding : reply.findings)
        if (!contains(own_codes, finding.code)) findings.push_back(finding);
    const auto ports = check_ports(reply);
    if (!reply.cap_net_raw)
        findings.push_back(error_finding(
            Code::capability_missing, reply.user + " lacks CAP_NET_RAW",
            program
                ? persistent_fix("setcap cap_net_raw+ep " + shell_quote(program->path))
                : "Give the program's service AmbientCapabilities=CAP_NET_RAW, or use setcap."));
    if (ports && (reply.cap_net_raw || ports->code != Code::capability_missing))
        findings.push_back(*ports);
    if (reply.huge_pages_free_bytes == 0)
        findings.push_back(warning_finding(
            Code::huge_pages_missing, "no huge page is free, so buffers will use small pages",
            fix_until_reboot("sysctl -w vm.nr_hugepages=1024", Jobs::disturbed)));
    reply.findings = std::move(findings);
    reply.ok = !has_error(reply.findings);
    reply.preload = reply.ok ? std::optional("LD_PRELOAD=" + shell_quote(preload)) : std::nullopt;
}

}  // namespace rdmactl::vma
