// Gathers the limit of each way of starting a process, and judges it against the need.

#include <linux/capability.h>
#include <sys/resource.h>

#include <algorithm>

#include "config/config.hpp"
#include "host/devices.hpp"
#include "memlock/memlock.hpp"
#include "memlock/services.hpp"
#include "memlock/verbs.hpp"

namespace rdmactl::memlock {
namespace {

constexpr size_t max_misreads_shown = 20;

class Judge {
  public:
    // With `tolerant`, a limit above the kernel's default is only a warning.
    Judge(Bytes need, bool tolerant) : need_(need), tolerant_(tolerant) {}

    void login(const Logins& logins, const User& user, bool causes_only);
    void entrances(const Logins& logins, const User& user, const Root& root);
    void exceptions(const Logins& logins);
    void session(const Process& caller, const Bound& login, bool decides);
    void service(const Service& service);
    void process(const Process& process);
    void misreads(const std::vector<Misread>& misreads);
    void add(Finding finding) { findings_.push_back(std::move(finding)); }
    const Findings& findings() const { return findings_; }

  private:
    bool is_low(const Bound& bound) const { return bound.bytes < need_; }
    Severity severity(const Bound& bound) const;
    Finding low(const Bound& bound, const std::string& message, std::string remedy) const;

    Bytes need_;
    bool tolerant_;
    Findings findings_;
    std::vector<Place> reported_;
};

Severity Judge::severity(const Bound& bound) const {
    const bool is_error = is_low(bound) && (!tolerant_ || bound.bytes <= new_default);
    return is_error ? Severity::error : Severity::warning;
}

Finding Judge::low(const Bound& bound, const std::string& message, std::string remedy) const {
    return {Code::memlock_low, severity(bound), Where::local,
            strf("{}; the need is {}", message, format_size(to_size(need_))), std::move(remedy)};
}

std::string cause_of(const Resolved& resolved) {
    const auto& [soft, hard] = resolved.limit;
    if (resolved.exemption) return strf("because {} turns pam_limits off", soft.place.text());
    if (soft.place.line != 0) return "from " + soft.place.text();
    const bool by_hard = soft.bytes == hard.bytes;
    return strf("from {}, as no line of limits.conf sets the {}limit", soft.place.text(),
                by_hard ? (resolved.capped ? "hard " : "") : "soft ");
}

// The misread line without which the user would have been better off.
const Misread* culprit(const Logins& logins, const User& user, const Bound& soft) {
    const Misread* found = nullptr;
    for (const auto& misread : logins.files().misreads) {
        if (misread.place == soft.place) return &misread;
        const auto meant = split(misread.mended);
        if (soft.place.line == 0 && !meant.empty() && Domain::parse(meant[0]).covers(user))
            found = &misread;
    }
    return found;
}

void Judge::login(const Logins& logins, const User& user, bool causes_only) {
    const auto& files = logins.files();
    if (files.refusal)
        add(error_finding(Code::memlock_line_misread,
                          "pam_limits fails every login: " + files.refusal->message,
                          files.refusal->remedy));
    const auto resolved = logins.resolve(user);
    const auto& soft = resolved.limit.soft;
    if (!is_low(soft)) {
        if (!soft.known && need_ > old_default)
            add(warning_finding(
                Code::unknown, strf("the limit of a login cannot be known ({})", soft.place.text()),
                files.hidden ? "Run the command again with sudo." : logins.remedy(user, need_)));
        return;
    }
    const auto outcome = strf("a login of {} gets {}", user.label(), soft.text());
    if (const auto* misread = culprit(logins, user, soft)) {
        auto finding = misread->finding();
        finding.severity = severity(soft);
        finding.message += ", so " + outcome;
        add(finding);
        reported_.push_back(misread->place);
        if (causes_only) return;
    }
    add(low(soft, strf("{} {}", outcome, cause_of(resolved)), logins.remedy(user, need_)));
}

void Judge::entrances(const Logins& logins, const User& user, const Root& root) {
    const auto usual = logins.resolve(user).limit.soft;
    for (const auto& entrance : logins.entrances()) {
        const auto resolved = logins.resolve(entrance, user);
        const auto& soft = resolved.limit.soft;
        const bool loses = is_low(soft) && soft.bytes < usual.bytes;
        if (!entrance.applies_limits()) {
            auto finding = missing_pam_limits(entrance, root);
            // su keeps the limit of the session that runs it, which may well be enough.
            if (loses && entrance.service != "su") {
                finding.severity = severity(soft);
                finding.message += strf(", so they get {}", soft.text());
            }
            add(finding);
        } else if (loses && !is_low(usual) && entrance.service != "su") {
            const auto& conf = entrance.stack.calls.back().conf;
            add(low(soft,
                    strf("through {}, {} gets {} {}", entrance.service, user.label(), soft.text(),
                         cause_of(resolved)),
                    conf.empty() ? "rdmactl memlock set " + size_argument(need_)
                                 : strf("Raise memlock in {}.", conf)));
        }
    }
}

// A line for one user or group may well be deliberate, unless it leaves nobody with enough.
void Judge::exceptions(const Logins& logins) {
    const auto audiences = logins.exceptions(Domain::parse("*"), need_, infinite);
    const auto people = logins.users().local_people();
    const auto lacks = [&](const std::string& name) {
        const auto user = logins.users().find(name);
        return user && is_low(logins.resolve(*user).limit.soft);
    };
    const bool hits_all =
        !audiences.empty() && !people.empty() && std::all_of(people.begin(), people.end(), lacks);
    for (const auto& [label, domain, resolved] : audiences) {
        const auto user = logins.example_of(domain);
        if (!user || user->uid == 0) continue;
        const auto& soft = resolved.limit.soft;
        auto finding =
            low(soft, strf("for {}, a login gets {} {}", label, soft.text(), cause_of(resolved)),
                user->name.empty() ? soft.place.comment_out() : logins.remedy(*user, need_));
        if (!hits_all || (!user->name.empty() && !contains(people, user->name)))
            finding.severity = Severity::warning;
        add(finding);
    }
}

void Judge::session(const Process& caller, const Bound& login, bool decides) {
    const auto& [soft, hard] = caller.limit;
    if (has_error(findings_) || !is_low(soft) || soft.bytes >= login.bytes) return;
    auto finding = low(
        soft, strf("this session has {}, though a new login gets {}", soft.text(), login.text()),
        is_low(hard) ? "Log in again." : "ulimit -l " + limits_value(need_));
    if (!decides) finding.severity = Severity::warning;
    add(finding);
}

void Judge::service(const Service& service) {
    const auto& soft = service.limit.soft;
    const auto& name = service.name;
    const auto remedy = remedy_for(service, need_);
    if (is_low(soft)) {
        const auto* aside =
            service.found && !service.by_pam ? " (services ignore limits.conf)" : "";
        add(low(soft,
                strf("{} gives what it starts {} from {}{}", name, soft.text(), soft.place.text(),
                     aside),
                remedy));
    } else if (service.loaded && is_low(service.loaded->soft)) {
        add(low(service.loaded->soft,
                strf("{} is set to {} by {}, but systemd has not loaded that and gives it {}", name,
                     soft.text(), soft.place.text(), service.loaded->soft.text()),
                remedy));
    } else if (service.live && is_low(service.live->limit.soft)) {
        add(low(service.live->limit.soft,
                strf("{} is set to {} by {}, but has not been restarted and still runs with {}",
                     name, soft.text(), soft.place.text(), service.live->limit.soft.text()),
                remedy));
    }
}

void Judge::process(const Process& process) {
    const auto& soft = process.limit.soft;
    if (!is_low(soft)) return;
    add(low(soft,
            strf("process {} ({}) has {}{}", process.pid, process.command, soft.text(),
                 process.has(CAP_IPC_LOCK)
                     ? "; CAP_IPC_LOCK exempts it, but not what it starts as another user"
                     : ""),
            strf("prlimit --memlock={} --pid {}",
                 need_ == infinite ? "unlimited" : std::to_string(need_), process.pid)));
}

void Judge::misreads(const std::vector<Misread>& misreads) {
    const auto shown = std::min(misreads.size(), max_misreads_shown);
    for (size_t i = 0; i < shown; ++i) {
        if (contains(reported_, misreads[i].place)) continue;
        reported_.push_back(misreads[i].place);
        add(misreads[i].finding());
    }
    if (shown < misreads.size())
        add(warning_finding(Code::memlock_line_misread,
                            strf("{} more are skipped or misread", misreads.size() - shown),
                            "Mend the lines above, and check again."));
}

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
                                                   const Call& call, Judge& judge) {
    Trial trial{.user = TRY(trial_user(user, call.uid)), .memlock = limit};
    if (rlimit own{}; geteuid() != 0 && getrlimit(RLIMIT_MEMLOCK, &own) == 0)
        trial.memlock = std::min<Bytes>(limit, own.rlim_max);
    const auto devices = host::read_devices(call.root);
    if (devices.empty()) {
        judge.add(error_finding(Code::no_device, "there is no RDMA device to register memory with",
                                "rdmactl start"));
        return std::nullopt;
    }
    trial.device = devices[0].name;

    // Over the limit, the kernel refuses before it touches a page.
    const auto memory = proc_row(call.root.read("/proc/meminfo").value_or(""), "MemAvailable:");
    const auto spare = parse_int<Bytes>(memory[0]).value_or(0) * kib / 2;
    if (bytes > spare && (bytes <= *trial.memlock || user.uid == 0))
        return fail(Code::refused,
                    strf("pinning {} could starve this host, which can spare {}",
                         format_size(to_size(bytes)), format_size(to_size(spare))),
                    "Register less.");

    const auto tried = try_registration(trial, bytes, call.deadline);
    api::Registration registration{tried.has_value(), to_size(bytes),
                                   trial.user ? trial.user->name : user_name(geteuid()),
                                   trial.device, to_size(*trial.memlock)};
    if (tried) return registration;
    auto finding = to_finding(tried.error());
    if (finding.code == Code::memlock_low && bytes <= *trial.memlock) finding.code = Code::unknown;
    if (finding.code == Code::memlock_low) finding.remedy = "Raise the limit, or register less.";
    finding.message = strf("{} cannot register {} under a limit of {}: {}", registration.user,
                           format_size(registration.bytes), format_size(registration.limit_bytes),
                           finding.message);
    judge.add(finding);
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
        if (!lenient && !request.need_bytes && finding.severity == Severity::error &&
            mentions(finding.message, "MEMLOCK_NEED"))
            return fail(Code::bad_config, finding.message, finding.remedy);
    const bool stated =
        request.need_bytes || config.setting(config::Key::memlock_need).source != "default";
    api::MemlockReply reply{
        .need_bytes = request.need_bytes.value_or(config.bytes(config::Key::memlock_need))};
    Judge judge(reply.need_bytes, lenient && !stated);

    const Tree tree{root};
    Services services(tree, call);
    auto logins = TRY(Logins::read(tree, services.defaults().limit));
    const auto user =
        request.user ? TRY(logins.users().find(*request.user)) : logins.subject(call.uid);
    const auto login = logins.resolve(user);
    reply.pam = logins.dialect().text();
    reply.login = describe(user, login);
    for (const auto& entrance : logins.entrances()) {
        const auto row = describe(user, logins.resolve(entrance, user));
        reply.login_services.push_back({entrance.service, entrance.applies_limits(), row.soft_bytes,
                                        row.hard_bytes, row.source});
    }

    // What the caller named is judged first, and is what a registration is tried under.
    auto limit_to_try = login.limit.soft.bytes;
    std::vector<Service> shown{services.defaults()};
    if (auto manager = services.user_manager(user, logins)) shown.push_back(std::move(*manager));
    std::string named;
    if (request.unit) {
        auto service = TRY(services.named(*request.unit, logins));
        named = service.name;
        limit_to_try = (service.live ? service.live->limit : service.limit).soft.bytes;
        judge.service(service);
        std::erase_if(shown, [&named](const Service& other) { return other.name == named; });
        shown.push_back(std::move(service));
    }
    if (call.scope.pid) {
        const auto process = TRY(read_process(root, *call.scope.pid));
        limit_to_try = process.limit.soft.bytes;
        judge.process(process);
        reply.process = {process.pid,
                         process.command,
                         user_name(process.uid),
                         process.unit,
                         to_size(process.limit.soft.bytes),
                         to_size(process.limit.hard.bytes),
                         to_size(process.pinned),
                         process.has(CAP_IPC_LOCK)};
    }

    judge.login(logins, user, lenient);
    judge.entrances(logins, user, root);
    if (user.name.empty()) judge.exceptions(logins);
    for (auto& launcher : services.launchers(logins)) {
        if (launcher.name == named) continue;
        judge.service(launcher);
        shown.push_back(std::move(launcher));
    }
    if (root.is_live() && call.uid != 0 && user.uid == call.uid)
        if (const auto caller = read_process(root, call.pid))
            judge.session(*caller, login.limit.soft, lenient);

    judge.misreads(logins.files().misreads);
    for (auto& finding : find_misnamed_files(root)) judge.add(std::move(finding));
    for (const auto& service : shown) {
        judge.misreads(service.misreads);
        reply.services.push_back(describe(service));
    }
    reply.slurm = read_slurm(root);
    if (request.register_bytes)
        reply.registration =
            TRY(try_limit(user, limit_to_try, *request.register_bytes, call, judge));

    reply.findings = judge.findings();
    std::stable_partition(reply.findings.begin(), reply.findings.end(),
                          [](const Finding& one) { return one.severity == Severity::error; });
    reply.ok = !has_error(reply.findings);
    if (!root.is_live())
        for (auto& finding : reply.findings) finding.remedy = "In the image: " + finding.remedy;
    return reply;
}

}  // namespace rdmactl::memlock
