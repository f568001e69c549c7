#include "memlock/limit_checker.hpp"

#include <linux/capability.h>

#include <algorithm>

namespace rdmactl::memlock {
namespace {

constexpr size_t max_misreads_shown = 20;
constexpr Bytes usual_open_files = 1024;

Finding few_open_files(const std::string& who, Bytes count, Remedy remedy) {
    return warning_finding(Code::nofile_low,
                           strf("{} may have only {} open files, and the usual limit is {}", who,
                                count, usual_open_files),
                           std::move(remedy));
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

}  // namespace

Severity LimitChecker::severity(const Bound& bound) const {
    const bool is_error = is_low(bound) && (!tolerant_ || bound.bytes <= new_default);
    return is_error ? Severity::error : Severity::warning;
}

Finding LimitChecker::low(const Bound& bound, const std::string& message,
                          Remedy remedy) const {
    return {Code::memlock_low, severity(bound), Where::local,
            strf("{}; the need is {}", message, format_size(to_size(need_))), std::move(remedy)};
}

void LimitChecker::login(const Logins& logins, const User& user, const Ulimits& profile,
                         bool causes_only) {
    const auto& files = logins.files();
    if (files.refusal)
        add(error_finding(Code::memlock_line_misread,
                          "pam_limits fails every login: " + files.refusal->message,
                          files.refusal->remedy));
    const auto resolved = logins.resolve(user);
    const auto soft = after_profile(resolved.limit, profile).soft;
    if (is_low(soft) && soft.bytes < resolved.limit.soft.bytes)
        return add(low(soft,
                       strf("a login shell of {} gets {}, from ulimit at {}", user.label(),
                            soft.text(), soft.place.text()),
                       soft.place.comment_out()));
    for (const auto& command : profile)
        if (command.conditional && command.resource == 'l' && command.soft &&
            command.value < std::min(need_, soft.bytes))
            add(warning_finding(
                Code::memlock_low,
                strf("ulimit at {} lowers the limit to {} in the logins that it runs for",
                     command.place.text(), format_size(to_size(command.value))),
                "Remove that command, unless it is meant for users who need no RDMA."));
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

// Each connection takes descriptors, and programs count on the usual number.
void LimitChecker::open_files(const Logins& logins, const User& user, const Ulimits& profile) {
    const auto usual = Limit::of(usual_open_files, infinite, {});
    const auto& rules = logins.files().open_files;
    const auto soft =
        after_profile(resolve(rules, user, logins.dialect(), usual, usual).limit, profile, 'n')
            .soft;
    if (soft.bytes < usual_open_files)
        add(few_open_files(strf("a login of {}, by {},", user.label(), soft.place.text()),
                           soft.bytes, soft.place.comment_out()));
}

void LimitChecker::only_warn_from(size_t first) {
    for (size_t i = first; i < findings_.size(); ++i) findings_[i].severity = Severity::warning;
}

void LimitChecker::login_paths(const Logins& logins, const User& user, const Root& root) {
    const auto usual = logins.resolve(user).limit.soft;
    for (const auto& login_path : logins.login_paths()) {
        const auto resolved = logins.resolve(login_path, user);
        const auto& soft = resolved.limit.soft;
        const bool loses = is_low(soft) && soft.bytes < usual.bytes;
        if (!login_path.applies_limits()) {
            auto finding = missing_pam_limits(login_path, root);
            // su keeps the limit of the session that runs it, which may well be enough.
            if (loses && login_path.service != "su") {
                finding.severity = severity(soft);
                finding.message += strf(", so they get {}", soft.text());
            }
            add(finding);
        } else if (loses && !is_low(usual) && login_path.service != "su") {
            const auto& conf = login_path.stack.calls.back().conf;
            add(low(soft,
                    strf("through {}, {} gets {} {}", login_path.service, user.label(), soft.text(),
                         cause_of(resolved)),
                    conf.empty() ? "rdmactl memlock set " + size_argument(need_)
                                 : strf("Raise memlock in {}.", conf)));
        }
    }
}

// A line for one user or group may well be deliberate, unless it leaves nobody with enough.
void LimitChecker::exceptions(const Logins& logins) {
    const auto affected_users = logins.exceptions(Domain::parse("*"), need_, infinite);
    const auto people = logins.users().local_people();
    const auto lacks = [&](const std::string& name) {
        const auto user = logins.users().find(name);
        return user && is_low(logins.resolve(*user).limit.soft);
    };
    const bool hits_all = !affected_users.empty() && !people.empty() &&
                          std::all_of(people.begin(), people.end(), lacks);
    for (const auto& [label, domain, resolved] : affected_users) {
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

void LimitChecker::session(const Process& caller, const Bound& login, bool decides) {
    const auto& [soft, hard] = caller.limit;
    if (caller.open_files < usual_open_files && !has_code(findings_, Code::nofile_low))
        add(few_open_files("this session", caller.open_files,
                           "Raise it with ulimit -n, or log in again."));
    if (has_error(findings_) || !is_low(soft) || soft.bytes >= login.bytes) return;
    auto finding = low(
        soft, strf("this session has {}, though a new login gets {}", soft.text(), login.text()),
        is_low(hard) ? "Log in again." : "ulimit -l " + limits_value(need_));
    if (!decides) finding.severity = Severity::warning;
    add(finding);
}

void LimitChecker::service(const Service& service) {
    const auto& soft = service.limit.soft;
    const auto& name = service.name;
    const auto remedy = remedy_for(service, need_);
    if (service.live && service.live->open_files < usual_open_files)
        add(few_open_files(name, service.live->open_files,
                           strf("Raise LimitNOFILE= of {}, and restart it.", name)));
    if (service.jobs_use_pam) {
        if (!is_low(soft)) return;
        auto finding = low(soft,
                           strf("with UsePAM, the jobs of {} get {} from {}", name, soft.text(),
                                soft.place.text()),
                           remedy);
        if (service.others_get_more) finding.severity = Severity::warning;
        add(finding);
    } else if (is_low(soft)) {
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

void LimitChecker::process(const Process& process) {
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

void LimitChecker::misreads(const std::vector<Misread>& misreads) {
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

}  // namespace rdmactl::memlock
