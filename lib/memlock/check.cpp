// Gathers the limit of each way of starting a process.

#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>

#include "config/config.hpp"
#include "host/devices.hpp"
#include "host/processes.hpp"
#include "host/verbs.hpp"
#include "memlock/limit_checker.hpp"
#include "memlock/memlock.hpp"

namespace rdmactl::memlock {
namespace {

Result<> check_request(const api::CheckMemlockRequest& request, const Call& call) {
    if (request.need_bytes.value_or(0) < unlimited)
        return fail(Code::usage, "the need must be a number of bytes, or -1 for unlimited");
    if (request.register_bytes.value_or(1) <= 0)
        return fail(Code::usage, "--register needs a real size", "Give one such as 64M.");
    if (call.root.is_live()) return {};
    if (call.scope.pid || request.register_bytes)
        return fail(Code::usage, "--pid and --register need a running host, not --root");
    if (!call.root.exists("/etc"))
        return fail(Code::not_found,
                    strf("{} is not the root of a system: it has no etc", call.scope.root));
    return {};
}

// Registers memory as the user and under the limit, and adds any failure to the findings.
Result<std::optional<api::Registration>> try_limit(const User& user, Bytes limit, Bytes bytes,
                                                   const Call& call, LimitChecker& checker) {
    const auto account = TRY(host::trial_user(user, call.uid));
    if (rlimit own{}; geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &own) == 0)
        limit = std::min<Bytes>(limit, own.rlim_max);
    const auto ports = host::read_ports(call.root);
    if (ports.empty()) {
        checker.add(error_finding(
            Code::no_device, "there is no RDMA device to register memory with", "rdmactl start"));
        return std::nullopt;
    }
    const host::VerbsTrial trial{std::ranges::min_element(ports, {}, &host::Port::role)->device,
                                 {account, rlimit{limit, limit}}};

    // Over the limit, the kernel refuses before it touches a page.
    const auto memory =
        host::proc_row(call.root.read("/proc/meminfo").value_or(""), "MemAvailable:");
    const auto spare = parse_int<Bytes>(memory[0]).value_or(0) * kib / 2;
    if (bytes > spare && (bytes <= limit || user.uid == 0))
        return fail(Code::refused,
                    strf("pinning {} could starve this host, which can spare {}",
                         format_size(to_size(bytes)), format_size(to_size(spare))),
                    "Register less.");

    const auto tried = host::try_registration(trial, bytes, call.deadline);
    api::Registration registration{tried.has_value(), to_size(bytes),
                                   account ? account->name : user_name(geteuid()), trial.device,
                                   to_size(limit)};
    if (tried) return registration;
    auto finding = to_finding(tried.error());
    if (finding.code == Code::memlock_low && bytes <= limit) finding.code = Code::unknown;
    if (finding.code == Code::memlock_low) finding.remedy = "Raise the limit, or register less.";
    finding.message = strf("{} cannot register {} under a limit of {}: {}", registration.user,
                           format_size(registration.bytes), format_size(registration.limit_bytes),
                           finding.message);
    checker.add(finding);
    return registration;
}

}  // namespace

Result<api::MemlockReply> check(const api::CheckMemlockRequest& request, const Call& call,
                                Grading grading) {
    TRY(check_request(request, call));
    const auto& root = call.root;
    const auto config = config::Config::load(root);
    const bool lenient = grading == Grading::lenient;
    for (const auto& finding : config.findings())
        if (!lenient && !request.need_bytes &&
            finding.key == config::info(config::Key::memlock_need).name)
            return fail(Code::bad_config, finding.message, finding.remedy);
    const bool stated =
        request.need_bytes || config.setting(config::Key::memlock_need).source != "default";
    api::MemlockReply reply{
        .need_bytes = request.need_bytes.value_or(config.bytes(config::Key::memlock_need))};
    LimitChecker checker(reply.need_bytes, lenient && !stated);

    const Tree tree{root};
    Services services(tree, call);
    auto logins = TRY(Logins::read(tree, services.defaults().limit));
    const auto user =
        request.user ? TRY(logins.users().find(*request.user)) : logins.subject(call.uid);
    auto profile = read_profile(root);
    // A home directory may be on a dead file server, and is nobody else's business.
    if (lenient && !call.privileged) append(profile, read_home_profile(root, user, call.deadline));
    auto login = logins.resolve(user);
    login.limit = after_profile(login.limit, profile);
    reply.pam = logins.dialect().text();
    reply.login = describe(user, login);
    for (const auto& login_path : logins.login_paths()) {
        const auto row = describe(user, logins.resolve(login_path, user));
        reply.login_services.push_back({login_path.service, login_path.applies_limits(),
                                        row.soft_bytes, row.hard_bytes, row.source});
    }

    // What the caller named is checked first, and is what a registration is tried under.
    auto limit_to_try = login.limit.soft.bytes;
    std::vector<Service> shown{services.defaults()};
    if (auto manager = services.user_manager(user, logins)) shown.push_back(std::move(*manager));
    std::string named;
    if (request.unit) {
        auto service = TRY(services.named(*request.unit, logins, user));
        named = service.name;
        limit_to_try = (service.live && !service.jobs_use_pam ? service.live->limit : service.limit)
                           .soft.bytes;
        checker.service(service);
        std::erase_if(shown, [&named](const Service& other) { return other.name == named; });
        shown.push_back(std::move(service));
    }
    if (call.scope.pid) {
        const auto process = TRY(read_process(root, *call.scope.pid));
        limit_to_try = process.limit.soft.bytes;
        checker.process(process);
        reply.process = {process.pid,
                         process.command,
                         user_name(process.uid),
                         process.unit,
                         to_size(process.limit.soft.bytes),
                         to_size(process.limit.hard.bytes),
                         to_size(process.pinned),
                         process.has(CAP_IPC_LOCK)};
    }

    // With a unit, only what its jobs get can be an error.
    size_t deciding = checker.findings().size();
    checker.login(logins, user, profile, lenient);
    if (request.user && !sets_limits_by_pam(root, named)) deciding = checker.findings().size();
    checker.open_files(logins, user, profile);
    checker.login_paths(logins, user, root);
    if (user.name.empty()) checker.exceptions(logins);
    for (auto& launcher : services.launchers(logins, user)) {
        if (launcher.name == named) continue;
        checker.service(launcher);
        shown.push_back(std::move(launcher));
    }
    if (root.is_live() && call.uid != 0 && user.uid == call.uid)
        if (const auto caller = read_process(root, call.pid))
            checker.session(*caller, login.limit.soft, lenient);

    checker.misreads(logins.files().misreads);
    for (auto& finding : find_misnamed_files(root)) checker.add(std::move(finding));
    for (const auto& service : shown) {
        checker.misreads(service.misreads);
        reply.services.push_back(describe(service));
    }
    if (request.unit) checker.only_warn_from(deciding);
    reply.slurm = read_slurm(root);
    if (request.register_bytes)
        reply.registration =
            TRY(try_limit(user, limit_to_try, *request.register_bytes, call, checker));

    reply.findings = checker.findings();
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    if (!root.is_live())
        for (auto& finding : reply.findings) finding.remedy = "In the image: " + finding.remedy.text;
    return reply;
}

health::Source health_source(const api::CheckMemlockRequest& request) {
    return {"the memlock limits", health::Check::memlock,
            [request](const health::Facts&, const Call& call) -> Result<health::Facts> {
                return health::Facts{.memlock = TRY(check(request, call, Grading::lenient))};
            }};
}

}  // namespace rdmactl::memlock
