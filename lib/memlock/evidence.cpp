#include "memlock/evidence.hpp"

#include <linux/capability.h>

#include <algorithm>

namespace rdmactl::memlock {
namespace {

constexpr size_t max_misreads_shown = 20;
constexpr Bytes usual_open_files = 1024;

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

void EvidenceList::shortfall(Error cause, const Bound& bound, LimitReach reach) {
    all_.push_back({std::move(cause), to_size(bound.bytes), reach});
}

void EvidenceList::low(std::string message, const Bound& bound, LimitReach reach, Remedy remedy) {
    shortfall({Code::memlock_low, std::move(message), std::move(remedy)}, bound, reach);
}

void EvidenceList::few_open_files(const std::string& who, Bytes count, Remedy remedy) {
    if (count >= usual_open_files) return;
    has_noted_open_files_ = true;
    remark({Code::nofile_low,
            strf("{} may have only {} open files, and the usual limit is {}", who, count,
                 usual_open_files),
            std::move(remedy)});
}

void EvidenceList::login(const Logins& logins, const User& user, const Ulimits& profile,
                         LimitReach reach) {
    const auto& files = logins.files();
    if (files.refusal) shortfall(*files.refusal, {.bytes = 0}, reach);
    const auto resolved = logins.resolve(user);
    const auto soft = after_profile(resolved.limit, profile).soft;
    if (is_low(soft) && soft.bytes < resolved.limit.soft.bytes)
        return low(strf("a login shell of {} gets {}, from ulimit at {}", user.label(), soft.text(),
                        soft.place.text()),
                   soft, reach, persistent_fix(soft.place.comment_out()));
    for (const auto& command : profile)
        if (command.conditional && command.resource == 'l' && command.soft &&
            command.value < std::min(need_, soft.bytes))
            remark({Code::memlock_low,
                    strf("ulimit at {} lowers the limit to {} in the logins that it runs for",
                         command.place.text(), format_size(to_size(command.value))),
                    "Remove that command, unless it is meant for users who need no RDMA."});
    if (!is_low(soft)) {
        if (!soft.known && need_ > old_default)
            remark(
                {Code::unknown,
                 strf("the limit of a login cannot be known ({})", soft.place.text()),
                 files.hidden ? "Run the command again with sudo." : logins.remedy(user, need_)});
        return;
    }
    const auto outcome = strf("a login of {} gets {}", user.label(), soft.text());
    const auto* const misread = culprit(logins, user, soft);
    if (misread != nullptr) {
        auto cause = misread->error();
        cause.message += ", so " + outcome;
        shortfall(cause, soft, reach);
        noted_lines_.push_back(misread->place);
    }
    low(strf("{} {}", outcome, cause_of(resolved)), soft, reach, logins.remedy(user, need_));
    all_.back().follows_from_last = misread != nullptr;
}

// Each connection takes descriptors, and programs count on the usual number.
void EvidenceList::open_files(const Logins& logins, const User& user, const Ulimits& profile) {
    const auto usual = Limit::of(usual_open_files, infinite, {});
    const auto& rules = logins.files().open_files;
    const auto soft =
        after_profile(resolve(rules, user, logins.dialect(), usual, usual).limit, profile, 'n')
            .soft;
    few_open_files(strf("a login of {}, by {},", user.label(), soft.place.text()), soft.bytes,
                   persistent_fix(soft.place.comment_out()));
}

void EvidenceList::login_paths(const Logins& logins, const User& user, const Root& root) {
    const auto usual = logins.resolve(user).limit.soft;
    for (const auto& login_path : logins.login_paths()) {
        const auto resolved = logins.resolve(login_path, user);
        const auto& soft = resolved.limit.soft;
        // su keeps the limit of the session that runs it, which may well be enough.
        const bool loses = is_low(soft) && soft.bytes < usual.bytes && login_path.service != "su";
        if (!login_path.applies_limits()) {
            auto cause = missing_pam_limits(login_path, root);
            if (loses) cause.message += strf(", so they get {}", soft.text());
            loses ? shortfall(cause, soft, LimitReach::everyone) : remark(cause);
        } else if (loses && !is_low(usual)) {
            const auto& conf = login_path.stack.calls.back().conf;
            low(strf("through {}, {} gets {} {}", login_path.service, user.label(), soft.text(),
                     cause_of(resolved)),
                soft, LimitReach::everyone,
                conf.empty() ? set_limit_fix(need_) : strf("Raise memlock in {}.", conf));
        }
    }
}

// A line for one user or group may well be deliberate, unless it leaves nobody with enough.
void EvidenceList::exceptions(const Logins& logins) {
    const auto affected_users = logins.exceptions(Domain::parse("*"), need_, infinite);
    const auto people = logins.users().local_people();
    const auto lacks = [&](const std::string& name) {
        const auto user = logins.users().find(name);
        return user && is_low(logins.resolve(*user).limit.soft);
    };
    const bool hits_all =
        !affected_users.empty() && !people.empty() && std::ranges::all_of(people, lacks);
    for (const auto& [label, domain, resolved] : affected_users) {
        const auto user = logins.example_of(domain);
        if (!user || user->uid == 0) continue;
        const auto& soft = resolved.limit.soft;
        const bool is_group = user->name.empty();
        low(strf("for {}, a login gets {} {}", label, soft.text(), cause_of(resolved)), soft,
            hits_all && (is_group || contains(people, user->name)) ? LimitReach::everyone
                                                                   : LimitReach::some,
            is_group ? persistent_fix(soft.place.comment_out()) : logins.remedy(*user, need_));
    }
}

void EvidenceList::session(const Process& caller, const Bound& login) {
    const auto& [soft, hard] = caller.limit;
    if (!has_noted_open_files_)
        few_open_files("this session", caller.open_files,
                       "Raise it with ulimit -n, or log in again.");
    if (is_low(soft) && soft.bytes < login.bytes)
        low(strf("this session has {}, though a new login gets {}", soft.text(), login.text()),
            soft, LimitReach::session,
            is_low(hard) ? "Log in again." : "ulimit -l " + limits_value(need_));
}

void EvidenceList::service(const Service& service) {
    const auto& soft = service.limit.soft;
    const auto& name = service.name;
    const auto note = [&](const Bound& bound, std::string message) {
        const bool is_named = service.role == api::ServiceRole::named;
        low(std::move(message), bound,
            service.others_get_more && service.jobs_use_pam ? LimitReach::some
            : is_named                                      ? LimitReach::named
                                                            : LimitReach::everyone,
            remedy_for(service, need_));
    };
    if (service.live)
        few_open_files(name, service.live->open_files,
                       strf("Raise LimitNOFILE= of {}, and restart it.", name));
    if (service.jobs_use_pam) {
        if (is_low(soft))
            note(soft, strf("with UsePAM, the jobs of {} get {} from {}", name, soft.text(),
                            soft.place.text()));
    } else if (is_low(soft)) {
        note(soft,
             strf("{} gives what it starts {} from {}{}", name, soft.text(), soft.place.text(),
                  service.found && !service.by_pam ? " (services ignore limits.conf)" : ""));
    } else if (service.loaded && is_low(service.loaded->soft)) {
        note(service.loaded->soft,
             strf("{} is set to {} by {}, but systemd has not loaded that and gives it {}", name,
                  soft.text(), soft.place.text(), service.loaded->soft.text()));
    } else if (service.live && is_low(service.live->limit.soft)) {
        note(service.live->limit.soft,
             strf("{} is set to {} by {}, but has not been restarted and still runs with {}", name,
                  soft.text(), soft.place.text(), service.live->limit.soft.text()));
    }
}

void EvidenceList::process(const Process& process) {
    const auto& soft = process.limit.soft;
    if (!is_low(soft)) return;
    low(strf("process {} ({}) has {}{}", process.pid, process.command, soft.text(),
             process.has(CAP_IPC_LOCK)
                 ? "; CAP_IPC_LOCK exempts it, but not what it starts as another user"
                 : ""),
        soft, LimitReach::named, raise_live_limit(std::to_string(process.pid), need_));
}

void EvidenceList::misreads(const std::vector<Misread>& misreads) {
    const auto shown = std::min(misreads.size(), max_misreads_shown);
    for (size_t i = 0; i < shown; ++i) {
        if (contains(noted_lines_, misreads[i].place)) continue;
        noted_lines_.push_back(misreads[i].place);
        remark(misreads[i].error());
    }
    if (shown < misreads.size())
        remark({Code::memlock_line_misread,
                strf("{} more are skipped or misread", misreads.size() - shown),
                "Mend the lines above, and check again."});
}

}  // namespace rdmactl::memlock
