// The facts that `check vma` goes by.

#include <linux/capability.h>

#include "host/devices.hpp"
#include "host/distribution.hpp"
#include "host/firmware.hpp"
#include "host/processes.hpp"
#include "host/verbs.hpp"
#include "memlock/logins.hpp"
#include "memlock/process.hpp"
#include "memlock/profile.hpp"
#include "memlock/units.hpp"
#include "packages/vma/vma.hpp"

namespace rdmactl::vma {
namespace {

using api::QpOutcome;

api::VmaPort try_port(const host::Port& port, bool may_try_raw, Deadline deadline) {
    const bool is_raw = port.link_layer == host::LinkLayer::ethernet;
    api::VmaPort row{.port = port.label(),
                     .netdev = port.netdev,
                     .active = port.is_active(),
                     .qp_type = is_raw ? "raw" : "ud",
                     .outcome = QpOutcome::created};
    const auto tried = host::try_queue_pair({port.device}, row.qp_type, deadline);
    if (tried) return row;
    const bool forbidden = is_raw && !may_try_raw && tried.error().number == EPERM;
    row.outcome = forbidden ? QpOutcome::untested : QpOutcome::failed;
    row.problem = forbidden ? "trying takes CAP_NET_RAW" : tried.error().message;
    return row;
}

int64_t free_huge_pages(const Root& root) {
    const auto text = root.read("/proc/meminfo").value_or("");
    const auto number = [&text](std::string_view key) {
        return parse_int<int64_t>(host::proc_row(text, key)[0]).value_or(0);
    };
    return number("HugePages_Free:") * number("Hugepagesize:") * 1024;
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

Result<api::VmaReply> check_vma(const api::CheckVmaRequest& request, const Call& call) {
    const auto& root = call.root;
    const memlock::Tree tree{root};
    const auto logins = TRY(memlock::Logins::read(
        tree, memlock::read_manager(tree, memlock::built_in_default(root)).limit));
    const auto user = TRY(logins.users().find(request.user.value_or(user_name(call.uid))));
    const auto other = TRY(host::trial_user(user, call.uid));
    // Another user is checked by a new login, and the caller by the session at hand.
    const auto caller = TRY(memlock::read_process(root, call.pid));
    const auto login =
        memlock::after_profile(logins.resolve(user).limit, memlock::read_profile(root));
    const auto& [soft, hard] = other ? login : caller.limit;

    const char* const extra = getenv("LD_LIBRARY_PATH");
    api::VmaReply reply{.user = user.name,
                        .library = find_vma(root, split(extra != nullptr ? extra : "", ":")),
                        .cap_net_raw = !other && caller.has(CAP_NET_RAW),
                        .memlock_soft_bytes = memlock::to_size(soft.bytes),
                        .memlock_hard_bytes = memlock::to_size(hard.bytes),
                        .huge_pages_free_bytes = free_huge_pages(root)};

    const auto devices = host::read_devices(root);
    TRY(host::require_answers(host::ports_of(devices), "the library opens every device"));
    for (const auto& port : host::ports_of(devices))
        reply.ports.push_back(try_port(port, caller.has(CAP_NET_RAW), call.deadline));
    if (devices.empty())
        reply.findings.push_back(
            error_finding(Code::no_device, "there is no RDMA device", "rdmactl start"));
    else if (const auto opened = host::try_device({devices[0].name, {other}}, call.deadline);
             !opened)
        reply.findings.push_back(to_finding(opened.error()));

    // The library never raises its own limit, and the kernel enforces the soft one.
    if (soft.bytes != memlock::infinite && (other || !caller.has(CAP_IPC_LOCK)))
        reply.findings.push_back(error_finding(
            Code::memlock_low,
            strf("{} has a memlock limit of {}, and the library needs it unlimited", user.name,
                 soft.text()),
            !other && hard.bytes == memlock::infinite ? "ulimit -l unlimited"
            : login.soft.bytes == memlock::infinite   ? "Log in again."
                                                      : logins.remedy(user, memlock::infinite)));
    add_verdict(reply, root);
    return reply;
}

}  // namespace rdmactl::vma
