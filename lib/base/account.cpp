#include "base/account.hpp"

#include <grp.h>
#include <pwd.h>
#include <unistd.h>

#include "base/text.hpp"

namespace rdmactl {

Result<Account> find_account(const std::string& user) {
    const passwd* entry = mentions(user, {"\0", 1}) ? nullptr : getpwnam(user.c_str());
    if (const auto uid = parse_int<uid_t>(user); entry == nullptr && uid) entry = getpwuid(*uid);
    if (entry == nullptr)
        return fail(Code::not_found, strf("there is no user '{}'", user),
                    strf("getent passwd {}", shell_quote(user)));

    Account account{entry->pw_name, entry->pw_uid, entry->pw_gid};
    int count = 32;
    do {
        account.groups.resize(count);
    } while (getgrouplist(account.name.c_str(), account.gid, account.groups.data(), &count) < 0 &&
             static_cast<size_t>(count) > account.groups.size());
    account.groups.resize(count);
    return account;
}

std::string user_name(uid_t uid) {
    const passwd* entry = getpwuid(uid);
    return entry != nullptr ? entry->pw_name : std::to_string(uid);
}

Result<> become(const Account& account) {
    if (setgroups(account.groups.size(), account.groups.data()) < 0 ||
        setresgid(account.gid, account.gid, account.gid) < 0 ||
        setresuid(account.uid, account.uid, account.uid) < 0)
        return fail_errno(strf("cannot become {}", account.name));
    return {};
}

}  // namespace rdmactl
