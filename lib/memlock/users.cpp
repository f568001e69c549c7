#include "memlock/users.hpp"

#include <grp.h>

#include <algorithm>

namespace rdmactl::memlock {
namespace {

constexpr uid_t first_person = 1000;
constexpr uid_t last_person = 60000;

// The rows of a passwd or group file, padded to four fields.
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
        row.resize(4);
    }
    return rows;
}

// A name comes before a number, as in chown(1).
template <class Entry, class Id>
const Entry* look_up(const std::vector<Entry>& entries, const std::string& name, Id id) {
    for (const auto& entry : entries)
        if (entry.name == name) return &entry;
    for (const auto& entry : entries)
        if (parse_int<uint32_t>(name) == entry.*id) return &entry;
    return nullptr;
}

}  // namespace

Users::Users(const Root& root) : live_(root.is_live()) {
    for (const auto& row : read_rows(root, "/etc/passwd")) {
        const auto uid = parse_int<uid_t>(row[2]);
        const auto gid = parse_int<gid_t>(row[3]);
        if (uid && gid) accounts_.push_back({row[0], *uid, *gid, {*gid}});
    }
    for (const auto& row : read_rows(root, "/etc/group"))
        if (const auto gid = parse_int<gid_t>(row[2]))
            groups_.push_back({{row[0], *gid}, split(row[3], ", ")});
}

Result<User> Users::find(const std::string& name) const {
    User user;
    if (live_) {
        user = {TRY(find_account(name))};
        for (const gid_t gid : user.groups)
            if (const group* entry = getgrgid(gid)) user.group_names.emplace_back(entry->gr_name);
    } else if (const auto* account = look_up(accounts_, name, &Account::uid)) {
        user = {*account};
    } else {
        return fail(Code::not_found,
                    strf("there is no user '{}' in the image's /etc/passwd", name));
    }
    // On a running host this adds only the second names of groups that share a number.
    for (const auto& local : groups_) {
        if (local.gid != user.gid && !contains(local.members, user.name)) continue;
        if (!contains(user.groups, local.gid)) user.groups.push_back(local.gid);
        if (!contains(user.group_names, local.name)) user.group_names.push_back(local.name);
    }
    return user;
}

Result<Group> Users::find_group(const std::string& name) const {
    if (live_ && !mentions(name, {"\0", 1})) {
        const group* entry = getgrnam(name.c_str());
        if (const auto gid = parse_int<gid_t>(name); entry == nullptr && gid)
            entry = getgrgid(*gid);
        if (entry != nullptr) return Group{entry->gr_name, entry->gr_gid};
    } else if (const auto* local = look_up(groups_, name, &Group::gid)) {
        return Group{local->name, local->gid};
    }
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
