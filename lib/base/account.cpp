#include "base/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "base/forked.hpp"
#include "base/json.hpp"

namespace rdmactl {
namespace {

Result<> limit_memlock(const rlimit& wanted, bool may_fall_short) {
    if (setrlimit(RLIMIT_MEMLOCK, &wanted) == 0) return {};
    if (rlimit own{}; may_fall_short && getrlimit(RLIMIT_MEMLOCK, &own) == 0) {
        own.rlim_cur = std::min(wanted.rlim_cur, own.rlim_max);
        if (setrlimit(RLIMIT_MEMLOCK, &own) == 0) return {};
    }
    return fail_errno("cannot set the memlock limit");
}

// The rows of a passwd or group file, padded to six fields.
std::vector<Strings> read_rows(const Root& root, std::string_view path) {
    std::vector<Strings> rows;
    const auto text = root.read(path).value_or("");
    for (const auto line : lines_of(text)) {
        Strings& row = rows.emplace_back(1);
        for (const char letter : line) {
            if (letter == ':')
                row.emplace_back();
            else
                row.back() += letter;
        }
        row.resize(6);
    }
    return rows;
}

template <class Entry, class Id>
const Entry* by_name_or_id(const std::vector<Entry>& entries, const std::string& name, Id id) {
    for (const auto& entry : entries)
        if (entry.name == name) return &entry;
    for (const auto& entry : entries)
        if (parse_int<uint32_t>(name) == entry.*id) return &entry;
    return nullptr;
}

struct Answer {
    std::optional<Account> account;
    std::map<std::string, Group> groups;
    RDMACTL_FIELDS(Answer, account, groups)
};

// Nothing if NSS does not answer in time. It is then not asked again by this process.
std::optional<Answer> ask_directory(const std::function<Answer()>& question) {
    static bool is_silent = false;
    if (is_silent) return std::nullopt;
    const auto results = run_forked(
        {{"the directory service", Deadline(2s), [&question] { return to_json(question()); }}});
    auto answer = from_json<Answer>(results[0].value_or(""));
    is_silent = !answer;
    return answer ? std::optional(std::move(*answer)) : std::nullopt;
}

std::optional<Account> to_account(const passwd* entry) {
    if (entry == nullptr) return std::nullopt;
    return Account{entry->pw_name, entry->pw_uid, entry->pw_gid, {}, entry->pw_dir};
}

Answer look_up_account(const std::string& user) {
    auto account = to_account(getpwnam(user.c_str()));
    if (const auto uid = parse_int<uid_t>(user); !account && uid)
        account = to_account(getpwuid(*uid));
    if (!account) return {};
    auto& groups = account->groups;
    int count = 32;
    do {
        groups.resize(count);
    } while (getgrouplist(account->name.c_str(), account->gid, groups.data(), &count) < 0 &&
             static_cast<size_t>(count) > groups.size());
    groups.resize(count);
    return {account};
}

Answer look_up_groups(const Strings& groups) {
    Answer answer;
    for (const auto& name : groups) {
        const group* entry = mentions(name, {"\0", 1}) ? nullptr : getgrnam(name.c_str());
        if (const auto gid = parse_int<gid_t>(name); entry == nullptr && gid)
            entry = getgrgid(*gid);
        if (entry != nullptr) answer.groups[name] = {entry->gr_name, entry->gr_gid};
    }
    return answer;
}

Failure no_such_user(const std::string& user) {
    return fail(Code::not_found, strf("there is no user '{}'", user),
                strf("getent passwd {}", shell_quote(user)));
}

}  // namespace

std::vector<Account> local_accounts(const Root& root) {
    std::vector<Account> accounts;
    for (const auto& row : read_rows(root, "/etc/passwd")) {
        const auto uid = parse_int<uid_t>(row[2]);
        const auto gid = parse_int<gid_t>(row[3]);
        if (uid && gid) accounts.push_back({row[0], *uid, *gid, {*gid}, row[5]});
    }
    return accounts;
}

std::vector<Group> local_groups(const Root& root) {
    std::vector<Group> groups;
    for (const auto& row : read_rows(root, "/etc/group"))
        if (const auto gid = parse_int<gid_t>(row[2]))
            groups.push_back({row[0], *gid, split(row[3], ", ")});
    return groups;
}

std::optional<Account> AccountFiles::find_account(const std::string& user) const {
    const auto* const found = by_name_or_id(accounts, user, &Account::uid);
    if (found == nullptr) return std::nullopt;
    auto account = *found;
    for (const auto& group : groups)
        if (contains(group.members, account.name)) add_new(account.groups, group.gid);
    return account;
}

std::map<std::string, Group> AccountFiles::find_groups(const Strings& names) const {
    std::map<std::string, Group> found;
    for (const auto& name : names)
        if (const auto* const group = by_name_or_id(groups, name, &Group::gid))
            found[name] = *group;
    return found;
}

Result<Account> find_local_account(const std::string& user) {
    if (auto account = AccountFiles(Root{}).find_account(user)) return *account;
    return no_such_user(user);
}

Result<Account> find_account(const std::string& user) {
    if (mentions(user, {"\0", 1})) return no_such_user(user);
    if (const auto answer = ask_directory([&user] { return look_up_account(user); }))
        return answer->account ? Result<Account>(*answer->account) : no_such_user(user);
    if (auto account = find_local_account(user)) return account;
    return fail(Code::timeout, strf("the directory service does not answer about '{}'", user),
                strf("getent passwd {}", shell_quote(user)));
}

std::map<std::string, Group> find_groups(const Strings& groups) {
    auto found = AccountFiles(Root{}).find_groups(groups);
    auto others = groups;
    std::erase_if(others, [&found](const std::string& name) { return found.contains(name); });
    if (!others.empty())
        found.merge(
            ask_directory([&others] { return look_up_groups(others); }).value_or(Answer{}).groups);
    return found;
}

std::string user_name(uid_t uid) {
    for (const auto& account : local_accounts({}))
        if (account.uid == uid) return account.name;
    const auto answer = ask_directory([uid] { return Answer{to_account(getpwuid(uid))}; });
    return answer && answer->account ? answer->account->name : std::to_string(uid);
}

bool is_host_root() {
    const auto map = split(Root{}.attribute("/proc/self/uid_map"));
    return geteuid() == 0 && (map.empty() || map == Strings{"0", "0", "4294967295"});
}

Result<> become(const RunAs& run_as) {
    if (run_as.memlock) TRY(limit_memlock(*run_as.memlock, run_as.memlock_may_fall_short));
    // A change of user clears the signal that ends a child with its parent.
    int death_signal = 0;
    prctl(PR_GET_PDEATHSIG, &death_signal);
    if (const auto& account = run_as.account;
        account && (setgroups(account->groups.size(), account->groups.data()) < 0 ||
                    setresgid(account->gid, account->gid, account->gid) < 0 ||
                    setresuid(account->uid, account->uid, account->uid) < 0))
        return fail_errno(strf("cannot become {}", account->name));
    prctl(PR_SET_PDEATHSIG, death_signal);
    return {};
}

}  // namespace rdmactl
