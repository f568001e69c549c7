#include "memlock/users.hpp"

#include <algorithm>

namespace rdmactl::memlock {
namespace {

constexpr uid_t first_person = 1000;
constexpr uid_t last_person = 60000;

}  // namespace

Result<User> Users::find(const std::string& name) const {
    const auto account = live_ ? TRY(find_account(name)) : files_.find_account(name);
    if (!account)
        return fail(Code::not_found,
                    strf("there is no user '{}' in the image's /etc/passwd", name));
    User user{*account};
    for (const auto& local : files_.groups) {
        if (local.gid != user.gid && !contains(local.members, user.name)) continue;
        add_new(user.groups, local.gid);
        add_new(user.group_names, local.name);
    }
    return user;
}

std::map<std::string, Group> Users::find_groups(const Strings& names) const {
    return live_ ? rdmactl::find_groups(names) : files_.find_groups(names);
}

Result<Group> Users::find_group(const std::string& name) const {
    if (const auto found = find_groups({name}); !found.empty()) return found.begin()->second;
    return fail(Code::not_found, strf("there is no group '{}'", name),
                strf("getent group {}", shell_quote(name)));
}

User Users::ordinary() const {
    uid_t uid = first_person;
    for (const auto& account : files_.accounts)
        if (account.uid < last_person) uid = std::max(uid, account.uid + 1);
    return {{"", uid, uid}};
}

Strings Users::local_people() const {
    Strings names;
    for (const auto& account : files_.accounts)
        if (account.uid >= first_person && account.uid <= last_person)
            names.push_back(account.name);
    return names;
}

}  // namespace rdmactl::memlock
