// Gathers the limit of each way of starting a process.

#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>

#include "config/config.hpp"
#include "health/rules.hpp"
#include "host/devices.hpp"
#include "host/firmware.hpp"
#include "host/processes.hpp"
#include "host/verbs.hpp"
#include "memlock/evidence.hpp"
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
                                                   const Call& call, Findings& findings) {
    const auto account = TRY(host::trial_user(user, call.uid));
    if (rlimit own{}; geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &own) == 0)
        limit = std::min<Bytes>(limit, own.rlim_max);
    const auto ports = host::read_ports(call.root);
    if (ports.empty()) {
        findings.push_back(error_finding(
            Code::no_device, "there is no RDMA device to register memory with", "rdmactl start"));
        return std::nullopt;
    }
    const auto port = std::ranges::min(
        ports, {}, [](const host::Port& one) { return std::pair(one.silence, one.role); });
    TRY(host::require_answers({port}, "no other adapter is there to try"));
    const host::VerbsTrial trial{port.device, {account, rlimit{limit, limit}}};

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
    findings.push_back(finding);
    return registration;
}

struct Survey {
    health::MemlockFacts facts;
    User user;
    Bytes limit_asked_about = 0;  // the soft one of the named process or unit, or else of a login
};

Result<Survey> survey(const api::CheckMemlockRequest& request, const config::Config& config,
                      bool reads_home, const Call& call) {
    const auto& root = call.root;
    health::MemlockFacts facts;
    facts.need_bytes = request.need_bytes.value_or(config.bytes(config::Key::memlock_need));
    facts.need_is_stated = request.need_bytes || config.is_given(config::Key::memlock_need);
    facts.unit_is_named = request.unit.has_value();
    EvidenceList evidence(facts.need_bytes);

    const Tree tree{root};
    Services services(tree, call);
    auto logins = TRY(Logins::read(tree, services.defaults().limit));
    const auto user =
        request.user ? TRY(logins.users().find(*request.user)) : logins.subject(call.uid);
    auto profile = read_profile(root);
    if (reads_home) append(profile, read_home_profile(root, user, call.deadline));
    auto login = logins.resolve(user);
    login.limit = after_profile(login.limit, profile);
    facts.pam = logins.dialect().text();
    facts.login = describe(user, login);
    for (const auto& login_path : logins.login_paths()) {
        const auto row = describe(user, logins.resolve(login_path, user));
        facts.login_services.push_back({login_path.service, login_path.applies_limits(),
                                        row.soft_bytes, row.hard_bytes, row.source});
    }

    // What the caller named comes first.
    auto asked_about = login.limit.soft.bytes;
    std::vector<Service> shown{services.defaults()};
    if (auto manager = services.user_manager(user, logins)) shown.push_back(std::move(*manager));
    std::string named;
    if (request.unit) {
        auto service = TRY(services.named(*request.unit, logins, user));
        named = service.name;
        asked_about = (service.live && !service.jobs_use_pam ? service.live->limit : service.limit)
                          .soft.bytes;
        evidence.service(service);
        std::erase_if(shown, [&named](const Service& other) { return other.name == named; });
        shown.push_back(std::move(service));
    }
    if (call.scope.pid) {
        const auto process = TRY(read_process(root, *call.scope.pid));
        asked_about = process.limit.soft.bytes;
        evidence.process(process);
        facts.process = {.pid = process.pid,
                         .command = process.command,
                         .user = user_name(process.uid),
                         .unit = process.unit,
                         .soft_bytes = to_size(process.limit.soft.bytes),
                         .hard_bytes = to_size(process.limit.hard.bytes),
                         .pinned_bytes = to_size(process.pinned),
                         .cap_ipc_lock = process.has(CAP_IPC_LOCK)};
    }

    evidence.login(logins, user, profile,
                   request.user && !sets_limits_by_pam(root, named) ? LimitReach::named
                                                                    : LimitReach::everyone);
    evidence.open_files(logins, user, profile);
    evidence.login_paths(logins, user, root);
    if (user.name.empty()) evidence.exceptions(logins);
    for (auto& launcher : services.launchers(logins, user)) {
        if (launcher.name == named) continue;
        evidence.service(launcher);
        shown.push_back(std::move(launcher));
    }
    if (root.is_live() && call.uid != 0 && user.uid == call.uid)
        if (const auto caller = read_process(root, call.pid))
            evidence.session(*caller, login.limit.soft);

    evidence.misreads(logins.files().misreads);
    for (auto& misnamed : find_misnamed_files(root)) evidence.remark(std::move(misnamed));
    for (const auto& service : shown) {
        evidence.misreads(service.misreads);
        facts.services.push_back(describe(service));
    }
    facts.slurm = read_slurm(root);
    facts.evidence = evidence.all();
    return Survey{std::move(facts), user, asked_about};
}

}  // namespace

Result<api::MemlockReply> check(const api::CheckMemlockRequest& request, const Call& call) {
    TRY(check_request(request, call));
    const auto config = config::Config::load(call.root);
    for (const auto& finding : config.findings())
        if (!request.need_bytes && finding.key == config::info(config::Key::memlock_need).name)
            return fail(Code::bad_config, finding.message, finding.remedy);
    const auto surveyed = TRY(survey(request, config, false, call));
    api::MemlockReply reply{surveyed.facts};
    reply.findings = health::judge_memlock(surveyed.facts, health::Grading::strict);
    if (request.register_bytes)
        reply.registration = TRY(try_limit(surveyed.user, surveyed.limit_asked_about,
                                           *request.register_bytes, call, reply.findings));
    put_errors_first(reply.findings);
    reply.ok = !has_error(reply.findings);
    if (!call.root.is_live())
        for (auto& finding : reply.findings)
            finding.remedy = "In the image: " + finding.remedy.text;
    return reply;
}

health::Source health_source(const api::CheckMemlockRequest& request, std::optional<int> pid) {
    const auto read = [request, pid](const health::Facts&, Call call) -> Result<health::Facts> {
        call.scope.pid = pid;
        TRY(check_request(request, call));
        // The system's daemon keeps out of home directories, which may be on a dead file server.
        const bool reads_home = !call.privileged;
        return health::Facts{
            .memlock =
                TRY(survey(request, config::Config::load(call.root), reads_home, call)).facts};
    };
    return {"the memlock limits", Check::memlock, read};
}

}  // namespace rdmactl::memlock
