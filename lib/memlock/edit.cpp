// `memlock set` and `memlock reset`: which drop-ins they edit, and what that will do.

#include <linux/capability.h>

#include <algorithm>

#include "config/config.hpp"
#include "memlock/drop_ins.hpp"
#include "memlock/memlock.hpp"

namespace rdmactl::memlock {
namespace {

constexpr size_t max_name_length = 256;

// Whether limits.conf can hold the name. Others, such as "domain users", are written as numbers.
bool is_plain(std::string_view name) {
    constexpr std::string_view plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.$@";
    return !name.empty() && name.size() <= max_name_length && name[0] != '@' &&
           name.find_first_not_of(plain) == std::string_view::npos;
}

// When `must_exist` is off, a name is taken as it is, so that a deleted user can be reset.
Result<Strings> domains_of(const api::MemlockTargets& targets, const Users& users,
                           bool must_exist) {
    Strings domains;
    for (const auto& name : targets.users) {
        const auto user = users.find(name);
        if (!user && (must_exist || !is_plain(name))) return Failure(user.error());
        const auto& known = user ? user->name : name;
        domains.push_back(is_plain(known) ? known : strf(":{}", user->uid));
    }
    for (const auto& name : targets.groups) {
        const auto group = users.find_group(name);
        if (!group && (must_exist || !is_plain(name))) return Failure(group.error());
        const auto& known = group ? group->name : name;
        domains.push_back(is_plain(known) ? "@" + known : strf("@:{}", group->gid));
    }
    return domains;
}

// pam_limits refuses a session whose limit it cannot set, and raising one takes CAP_SYS_RESOURCE.
Result<> guard_logins(const Root& root, Bytes bytes) {
    const auto pid1 = read_process(root, 1);
    for (const auto& parent : {find_sshd(root), pid1 ? std::optional(*pid1) : std::nullopt}) {
        if (!parent || parent->has(CAP_SYS_RESOURCE) || bytes <= parent->limit.hard.bytes) continue;
        return fail(
            Code::refused,
            strf("this would lock users out: {} lacks CAP_SYS_RESOURCE, so pam_limits could "
                 "not raise its limit of {} and would refuse the login",
                 parent->limit.hard.place.text(), parent->limit.hard.text()),
            parent->unit.ends_with(".service")
                ? persistent_fix(strf("rdmactl memlock set {0} --unit {1} && systemctl restart {1}",
                                      size_argument(bytes), shell_quote(parent->unit)),
                                 Jobs::disturbed)
                : "Raise the limit of this container, on its host.");
    }
    return {};
}

std::optional<Finding> overriding_line(const std::string& whom, const Limit& limit, Bytes bytes,
                                       Severity severity) {
    const bool on_soft = limit.soft.bytes != bytes;
    const auto& winner = on_soft ? limit.soft : limit.hard;
    if (winner.bytes == bytes) return std::nullopt;
    return Finding{Code::memlock_overridden, severity, Where::local,
                   strf("{} still wins for {}, with {}{}", winner.place.text(), whom,
                        on_soft ? "" : "a hard limit of ", winner.text()),
                   winner.place.line != 0 ? persistent_fix(winner.place.comment_out())
                                          : "rdmactl check memlock"};
}

void predict_logins(const Logins& logins, const Strings& domains, Bytes bytes, const Root& root,
                    Findings& findings) {
    const auto add = [&findings](const std::optional<Finding>& finding) {
        const auto same_line = [&finding](const Finding& other) {
            return other.remedy == finding->remedy;
        };
        if (finding && std::none_of(findings.begin(), findings.end(), same_line))
            findings.push_back(*finding);
    };
    if (const auto& conf = logins.main().stack.calls.back().conf; !conf.empty()) {
        add(error_finding(Code::memlock_overridden,
                          strf("{} has pam_limits read only {}", logins.main().stack.file, conf),
                          "Set the limit in that file, or remove the conf= argument."));
        return;
    }
    for (const auto& text : domains) {
        const auto domain = Domain::parse(text);
        if (const auto user = logins.example_of(domain))
            add(overriding_line(domain.label(), logins.resolve(*user).limit, bytes,
                                Severity::error));
        for (const auto& other : logins.exceptions(domain, bytes, bytes)) {
            const auto& limit = other.resolved.limit;
            // An earlier `memlock set` for one user or group is meant to stand.
            auto finding = overriding_line(other.label, limit, bytes, Severity::warning);
            if (finding && limit.soft.place.file == our_limits_file)
                finding->remedy = persistent_fix(strf(
                    "rdmactl memlock reset --{} {}", other.domain.text[0] == '@' ? "group" : "user",
                    shell_quote(trim(other.domain.text, "@:"))));
            if (!contains(domains, other.domain.text)) add(finding);
        }
    }
    if (const auto& refusal = logins.files().refusal) add(to_finding(*refusal));
    for (const auto& login_path : logins.login_paths())
        if (!login_path.applies_limits())
            add(to_finding(missing_pam_limits(login_path, root), Severity::warning));
}

// What the edits are meant to change.
struct PlannedState {
    Strings domains;
    Strings units;
    bool logins = false;
    bool services = false;
    Size size;
};

// Resolves the limits from the files as they will be, and reports what would still be wrong.
Result<> predict(const PlannedState& edit, const Tree& tree, const Call& call,
                 api::EditMemlockReply& reply) {
    Services services(tree, call);
    auto logins = TRY(Logins::read(tree, services.defaults().limit));
    const auto check = [&](const Service& service, Severity severity) {
        const auto whom = service.role == api::ServiceRole::default_ ? "services" : service.name;
        if (auto finding = edit.size ? overriding_line(whom, service.limit, *edit.size, severity)
                                     : std::nullopt) {
            // A launcher's own line is best overridden, as it may belong to a package.
            if (severity == Severity::warning)
                finding->remedy =
                    persistent_fix(strf("rdmactl memlock set {} --unit {}",
                                        size_argument(*edit.size), shell_quote(service.name)));
            reply.findings.push_back(std::move(*finding));
        }
        if (service.live && !service.live->limit.same_as(service.limit))
            reply.pending.push_back(strf("{} keeps {} until: systemctl restart {}", service.name,
                                         service.live->limit.soft.text(),
                                         shell_quote(service.name)));
    };
    if (edit.logins) {
        if (edit.size) predict_logins(logins, edit.domains, *edit.size, tree.root, reply.findings);
        reply.pending.emplace_back("Open sessions keep their limit until a new login.");
    }
    Strings named;
    for (const auto& unit : edit.units) {
        const auto service = services.named(unit, logins, logins.users().ordinary());
        if (!service) continue;
        named.push_back(service->name);
        check(*service, Severity::error);
    }
    if (edit.services) {
        check(services.defaults(), Severity::error);
        reply.pending.emplace_back("Running services keep their limit until they are restarted.");
    }
    for (const auto& launcher : services.launchers(logins, logins.users().ordinary())) {
        if (!launcher.found || contains(named, launcher.name)) continue;
        if (edit.services)
            check(launcher, Severity::warning);
        else if (contains(edit.domains, "*") && launcher.limit.soft.bytes < edit.size)
            reply.findings.push_back(
                warning_finding(Code::memlock_low,
                                strf("{} ignores limits.conf, and still gives what it starts {}",
                                     launcher.name, launcher.limit.soft.text()),
                                remedy_for(launcher, *edit.size)));
    }
    return {};
}

Result<api::EditMemlockReply> carry_out(const Plan& plan, const PlannedState& edit, bool dry_run,
                                        const Call& call) {
    api::EditMemlockReply reply{.dry_run = dry_run, .changes = plan.changes()};
    reply.changed = !reply.changes.empty();
    // A reset must work even when some other file cannot be read.
    if (const auto seen = predict(edit, plan.tree(), call, reply); !seen && edit.size)
        return Failure(seen.error());
    const auto need =
        static_cast<Bytes>(config::Config::load(call.root).bytes(config::Key::memlock_need));
    if (edit.size && *edit.size < need)
        reply.pending.push_back(
            strf("Checks expect {}. If this is enough: rdmactl config set MEMLOCK_NEED {}",
                 format_size(to_size(need)), size_argument(*edit.size)));
    if (!dry_run) TRY(plan.apply(call, reply.findings));
    reply.ok = !has_error(reply.findings);
    return reply;
}

}  // namespace

Result<api::EditMemlockReply> set(const api::SetMemlockRequest& request, const Call& call) {
    if (request.bytes.value_or(INT64_MIN) < unlimited)
        return fail(Code::usage, "the size must be a number of bytes, or -1 for unlimited");
    // limits.conf counts KiB, and systemd is given the same so that the two agree.
    auto bytes = static_cast<Bytes>(*request.bytes);
    if (bytes != infinite) bytes = (bytes + kib - 1) / kib * kib;
    if (to_size(bytes) == unlimited) bytes = infinite;

    const auto& targets = request.targets;
    PlannedState edit{.domains = TRY(domains_of(targets, Users(call.root), true)),
                      .services = targets.services,
                      .size = bytes};
    // On Debian, * does not apply to root.
    if (targets.empty()) edit.domains = {"*", "root"};
    edit.logins = !edit.domains.empty();

    Plan plan(call.root);
    if (edit.logins) {
        if (call.scope.root.empty()) TRY(guard_logins(call.root, bytes));
        TRY(plan.edit_limits(edit.domains, bytes));
    }
    for (const auto& unit : targets.units) {
        const auto service = TRY(find_service(Tree{call.root}, unit));
        edit.units.push_back(service);
        TRY(plan.edit_unit(service, bytes));
    }
    if (targets.services) TRY(plan.edit_manager(bytes));
    return carry_out(plan, edit, request.dry_run, call);
}

Result<api::EditMemlockReply> reset(const api::ResetMemlockRequest& request, const Call& call) {
    const auto& targets = request.targets;
    const auto& root = call.root;
    const auto domains = TRY(domains_of(targets, Users(root), false));
    Strings units;
    for (const auto& unit : targets.units)
        units.push_back(find_service(Tree{root}, unit).value_or(TRY(host::unit_name(unit))));
    for (const auto& name : targets.empty() ? root.list(unit_directory) : Strings{})
        if (name.ends_with(".service.d")) units.push_back(name.substr(0, name.size() - 2));

    Plan plan(root);
    const auto& edits = plan.tree().edits;
    PlannedState edit;
    if (targets.empty() || !domains.empty()) TRY(plan.edit_limits(domains, std::nullopt));
    edit.logins = !edits.empty();
    for (const auto& unit : units) {
        TRY(plan.edit_unit(unit, std::nullopt));
        if (edits.contains(drop_in_of(unit))) edit.units.push_back(unit);
    }
    const auto so_far = edits.size();
    if (targets.empty() || targets.services) TRY(plan.edit_manager(std::nullopt));
    edit.services = edits.size() > so_far;
    return carry_out(plan, edit, request.dry_run, call);
}

}  // namespace rdmactl::memlock
