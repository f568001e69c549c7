#include "memlock/logins.hpp"

#include <algorithm>
#include <set>

#include "memlock/memlock.hpp"
#include "memlock/process.hpp"
#include "memlock/profile.hpp"
#include "memlock/units.hpp"

namespace rdmactl::memlock {
namespace {

using Kind = Domain::Kind;

// Each costs a pass over all the lines, and resolving must stay linear.
constexpr size_t max_exceptions = 32;
constexpr size_t max_domains_tried = 256;
constexpr size_t max_lines_in_remedy = 8;
constexpr size_t max_overrides_shown = 10;

Limit inherited_by(const std::string& service, const Tree& tree, const Limit& fallback) {
    if (service == "login") return read_unit(tree, "getty@.service", fallback).limit;
    if (service != "sshd") return fallback;
    if (const auto sshd = tree.root.is_live() ? find_sshd(tree.root) : std::nullopt)
        return sshd->limit;
    const auto debian = read_unit(tree, "ssh.service", fallback);
    return debian.found ? debian.limit : read_unit(tree, "sshd.service", fallback).limit;
}

// Changes a made-up user so that the domain covers them.
void enrol(User& user, const Domain& domain) {
    if (domain.kind == Kind::group) user.group_names.push_back(domain.text.substr(1));
    if (domain.gid) user.groups.push_back(*domain.gid);
    if (domain.kind == Kind::gid) user.groups.push_back(domain.first);
    if (domain.kind == Kind::primary_gids)
        user.gid = std::max(domain.first, std::min(user.gid, domain.last));
    if (domain.kind == Kind::uids)
        user.uid = std::max(domain.first, std::min(user.uid, domain.last));
}

// As pam_limits does, which then goes by the gid.
void look_up_groups(Rules& rules, const Users& users) {
    std::set<std::string> names;
    for (const auto& rule : rules)
        if (rule.domain.kind == Kind::group && !parse_int<gid_t>(rule.domain.text.substr(1)))
            names.insert(rule.domain.text.substr(1));
    if (names.empty()) return;
    const auto groups = users.find_groups({names.begin(), names.end()});
    for (auto& rule : rules)
        if (rule.domain.kind == Kind::group)
            if (const auto group = groups.find(rule.domain.text.substr(1)); group != groups.end())
                rule.domain.gid = group->second.gid;
}

// The rules as they would be after `memlock set` for a domain.
Rules with_ours(Rules rules, const std::string& domain, Bytes bytes) {
    const auto later = std::find_if(rules.begin(), rules.end(), [](const Rule& rule) {
        return parent_of(rule.place.file).ends_with("/limits.d") &&
               base_name(rule.place.file) > base_name(our_limits_file);
    });
    rules.insert(later, {{{our_limits_file}, Domain::parse(domain), true, false, bytes},
                         {{our_limits_file}, Domain::parse(domain), false, true, bytes}});
    return rules;
}

}  // namespace

Result<Logins> Logins::read(const Tree& tree, const Limit& service_default, Extent extent) {
    const auto& root = tree.root;
    Logins logins(tree);
    logins.pid1_ = pid1_limit(root);
    const bool other_init = root.is_live() && !root.exists("/run/systemd/system");
    const auto& fallback = other_init ? logins.pid1_ : service_default;

    for (const std::string service : {"sshd", "login", "su"}) {
        auto stack = read_stack(root, service);
        if (stack.file.empty()) continue;
        // su inherits from the session that runs it, which came in one of the other ways.
        const bool follows = service == "su" && !logins.login_paths_.empty();
        auto inherited =
            follows ? logins.login_paths_[0].inherited : inherited_by(service, tree, fallback);
        logins.login_paths_.push_back({service, std::move(stack), std::move(inherited),
                                       service == "sshd" && !sshd_uses_pam(root)});
        TRY(logins.prepare(logins.login_paths_.back()));
        if (extent == Extent::up_to_main && logins.login_paths_.back().applies_limits()) break;
    }
    const auto& all = logins.login_paths_;
    const auto first =
        std::find_if(all.begin(), all.end(), std::mem_fn(&LoginPath::applies_limits));
    logins.main_ = first != all.end() ? *first : LoginPath{"login", {"", {{}}}, fallback};
    TRY(logins.prepare(logins.main_));
    return logins;
}

Result<> Logins::prepare(const LoginPath& login_path) {
    for (const auto& options : login_path.stack.calls) {
        if (files_.contains(options.conf)) continue;
        auto& files = files_[options.conf] = TRY(read_limits(tree_, dialect_, options.conf));
        look_up_groups(files.rules, users_);
        look_up_groups(files.open_files, users_);
    }
    return {};
}

User Logins::subject(uid_t caller) const {
    if (caller == 0 || !tree_.root.is_live()) return users_.ordinary();
    return users_.find(user_name(caller)).value_or(User{{"", caller, caller}});
}

const Limit& Logins::start(const PamOptions& options, const Limit& inherited) const {
    return options.set_all || dialect_.starts_from_pid1() ? pid1_ : inherited;
}

Resolved Logins::resolve(const LoginPath& login_path, const User& user) const {
    Resolved resolved{login_path.inherited};
    if (login_path.bypasses_pam) return resolved;
    for (const auto& options : login_path.stack.calls) {
        const auto& files = files_.at(options.conf);
        const auto before = resolved.limit;
        resolved = memlock::resolve(files.rules, user, dialect_, start(options, before), before);
        if (files.hidden) {
            const Bound unknown{infinite, {files.hidden->message}, false};
            resolved = {{unknown, unknown}};
        }
    }
    return resolved;
}

std::optional<User> Logins::example_of(const Domain& domain) const {
    if (domain.kind == Kind::nobody) return std::nullopt;
    if (domain.kind == Kind::group && !domain.gid && !users_.find_group(domain.text.substr(1)))
        return std::nullopt;
    if (domain.kind == Kind::user || (domain.kind == Kind::uids && domain.first == domain.last)) {
        auto user = users_.find(domain.kind == Kind::user ? domain.text : strf("{}", domain.first));
        return user && domain.covers(*user) ? std::optional(*user) : std::nullopt;
    }
    auto user = users_.ordinary();
    enrol(user, domain);
    return user;
}

std::vector<AffectedUsers> Logins::exceptions(const Domain& within, Bytes least, Bytes most) const {
    const auto fits = [=](Bytes bytes) { return least <= bytes && bytes <= most; };
    std::vector<AffectedUsers> found;
    std::set<std::string_view> tried{"*", within.text};
    for (const auto& rule : files().rules) {
        if (found.size() == max_exceptions || tried.size() > max_domains_tried) break;
        if ((!rule.exempts() && fits(rule.bytes)) || !tried.insert(rule.domain.text).second)
            continue;
        auto user = example_of(rule.domain);
        if (!user) continue;
        const bool is_kind = user->name.empty();
        if (is_kind) enrol(*user, within);
        if (!within.covers(*user)) continue;
        auto resolved = resolve(*user);
        const auto& limit = resolved.limit;
        if (fits(limit.soft.bytes) && fits(limit.hard.bytes)) continue;
        // Only where a line of this very domain is to blame, so that each is named once.
        const auto decides = [&](const Rule& other) {
            return other.domain.text == rule.domain.text &&
                   other.place == (fits(limit.soft.bytes) ? limit.hard : limit.soft).place;
        };
        if (std::any_of(files().rules.begin(), files().rules.end(), decides))
            found.push_back(
                {is_kind ? rule.domain.label() : user->name, rule.domain, std::move(resolved)});
    }
    return found;
}

Remedy Logins::remedy(const User& user, Bytes need) const {
    const auto& options = main_.stack.calls.back();
    if (!options.conf.empty())
        return strf("Raise memlock in {}, the only file that {} has pam_limits read.", options.conf,
                    main_.stack.file);
    const auto limit_under = [&](const Rules& rules) {
        const auto& inherited = main_.inherited;
        return memlock::resolve(rules, user, dialect_, start(options, inherited), inherited).limit;
    };
    // The widest edit that is enough; else the narrowest, with the lines that still beat it gone.
    auto rules = with_ours(files().rules, user.uid == 0 ? "root" : "*", need);
    if (limit_under(rules).soft.bytes >= need) return set_limit_fix(need);
    auto fix = set_limit_fix(need, "--user", user.name);
    if (!user.name.empty()) rules = with_ours(files().rules, user.name, need);
    for (size_t removed = 0; removed < max_lines_in_remedy; ++removed) {
        const auto soft = limit_under(rules).soft;
        if (soft.bytes >= need) return fix;
        if (soft.place.line == 0) break;
        fix = persistent_fix(strf("{} && {}", soft.place.comment_out(), fix.text));
        std::erase_if(rules, [&soft](const Rule& rule) { return rule.place == soft.place; });
    }
    return strf("Raise or remove the memlock lines that apply to {}.", user.label());
}

api::LoginLimit describe(const User& user, const Resolved& resolved) {
    const auto source = [](const Bound& bound) {
        return (bound.place.line == 0 && bound.bytes != infinite ? "inherited from " : "") +
               bound.place.text();
    };
    const auto& [soft, hard] = resolved.limit;
    api::LoginLimit login{user.name, soft.size(), hard.size(), source(soft), source(hard)};
    const auto& lost = resolved.overridden;
    const auto shown = std::min(lost.size(), max_overrides_shown);
    for (size_t i = lost.size() - shown; i < lost.size(); ++i)
        login.overrides.push_back(
            strf("{} ({})", lost[i]->place.text(), format_size(to_size(lost[i]->bytes))));
    if (shown < lost.size())
        login.overrides.push_back(count_of(lost.size() - shown, "earlier line"));
    return login;
}

Error missing_pam_limits(const LoginPath& login_path, const Root& root) {
    const auto ignored = strf("logins through {} ignore limits.conf", login_path.service);
    if (login_path.bypasses_pam)
        return {Code::pam_limits_missing,
                strf("{}: /etc/ssh/sshd_config does not say UsePAM yes", ignored),
                persistent_fix(strf("{} && systemctl reload {}",
                                    Place{"/etc/ssh/sshd_config", 1}.sed("i UsePAM yes"),
                                    root.exists("/etc/debian_version") ? "ssh" : "sshd"))};
    const auto& stack = login_path.stack;
    return {Code::pam_limits_missing,
            strf("{}: the session stack of {} {} pam_limits.so", ignored, stack.file,
                 stack.ends_early ? "ends at a sufficient module, before any" : "lacks"),
            persistent_fix(strf("sed -i --follow-symlinks '{} session required pam_limits.so' {}",
                                stack.ends_early ? "1i" : "$a", shell_quote(stack.file)))};
}

Result<api::LoginLimit> login_limit(const Root& root, uid_t caller) {
    const Tree tree{root};
    const auto logins = TRY(Logins::read(tree, read_manager(tree, built_in_default(root)).limit,
                                         Logins::Extent::up_to_main));
    const auto user = logins.subject(caller);
    auto resolved = logins.resolve(user);
    resolved.limit = after_profile(resolved.limit, read_profile(root));
    return describe(user, resolved);
}

}  // namespace rdmactl::memlock
