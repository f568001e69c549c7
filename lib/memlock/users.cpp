#include "memlock/users.hpp"

#include <algorithm>

namespace rdmactl::memlock {
namespace {

constexpr uid_t first_person = 1000;
constexpr uid_t last_person = 60000;

}  // namespace

Users::Users(const Root& root)
    : live_(root.is_live()), accounts_(local_accounts(root)), groups_(local_groups(root)) {}

Result<User> Users::find(const std::string& name) const {
    User user;
    if (live_) {
        user = {TRY(find_account(name))};
    } else if (const auto* account = by_name_or_id(accounts_, name, &Account::uid)) {
        user = {*account};
    } else {
        return fail(Code::not_found,
                    strf("there is no user '{}' in the image's /etc/passwd", name));
    }

    for (const auto& local : groups_) {
        if (local.gid != user.gid && !contains(local.members, user.name)) continue;
        if (!contains(user.groups, local.gid)) user.groups.push_back(local.gid);
        if (!contains(user.group_names, local.name)) user.group_names.push_back(local.name);
    }
    return user;
}

std::map<std::string, Group> Users::find_groups(const Strings& names) const {
    if (live_) return rdmactl::find_groups(names);
    std::map<std::string, Group> found;
    for (const auto& name : names)
        if (const auto* const group = by_name_or_id(groups_, name, &Group::gid))
            found[name] = *group;
    return found;
}

Result<Group> Users::find_group(const std::string& name) const {
    if (const auto found = find_groups({name}); !found.empty()) return found.begin()->second;
    return fail(Code::not_found, strf("there is no group '{}'", name),
                strf("getent group {}", shell_quote(name)));
}

User Users::ordinary() const {
    uid_t uid = first_person;
    for (const auto& account : accounts_)
        if (account.uid < last_person) uid = std::max(uid, account.uid + 1);
    return {{"", uid, uid}};
}

Strings Users::local_people() const {
    Strings names;
    for (const auto& account : accounts_)
        if (account.uid >= first_person && account.uid <= last_person)
            names.push_back(account.name);
    return names;
}

}  // namespace rdmactl::memlock
