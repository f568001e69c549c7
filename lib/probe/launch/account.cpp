#include "probe/launch/account.hpp"

#include <endian.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/xattr.h>

#include <cstring>

namespace rdmactl::probe {
namespace {

struct AclEntry {
    int tag = 0;
    unsigned permissions = 0;
    uint32_t id = 0;
};

// The users and groups that a file's mode and its ACL name, with what each may do.
std::vector<AclEntry> entries_of(const std::string& path, const struct stat& status) {
    constexpr size_t max_acl_size = 65536;
    // With an ACL, the group's bits of the mode are the mask of all its entries.
    const unsigned group_bits = (status.st_mode & S_IRWXG) >> 3;
    std::vector<AclEntry> entries{{ACL_USER, (status.st_mode & S_IRWXU) >> 6, status.st_uid}};
    std::string acl(max_acl_size, '\0');
    const auto size = getxattr(path.c_str(), "system.posix_acl_access", acl.data(), acl.size());
    if (size <= 0) entries.push_back({ACL_GROUP, group_bits, status.st_gid});
    acl.resize(std::max<ssize_t>(size, 0));

    posix_acl_xattr_entry stored{};
    for (size_t at = sizeof(posix_acl_xattr_header); at + sizeof stored <= acl.size();
         at += sizeof stored) {
        std::memcpy(&stored, acl.data() + at, sizeof stored);
        const int tag = le16toh(stored.e_tag);
        const unsigned permissions = le16toh(stored.e_perm) & group_bits;
        if (tag == ACL_GROUP_OBJ) entries.push_back({ACL_GROUP, permissions, status.st_gid});
        if (tag == ACL_USER || tag == ACL_GROUP)
            entries.push_back({tag, permissions, le32toh(stored.e_id)});
    }
    return entries;
}

void add_grants(DeviceGrants& grants, const Root& root, const std::string& path, unsigned needed) {
    struct stat status{};
    if (stat(root.path(path).c_str(), &status) < 0 || (status.st_mode & needed) == needed) return;
    bool admits_user = false;
    for (const auto& [tag, permissions, id] : entries_of(root.path(path), status)) {
        if (id == 0 || (permissions & needed) != needed) continue;
        if (tag == ACL_GROUP) {
            if (!contains(grants.groups, id)) grants.groups.push_back(id);
            return;
        }
        admits_user = true;
    }
    if (admits_user) grants.for_some_users = path;
}

}  // namespace

DeviceGrants read_device_grants(const Root& root) {
    const std::string directory = "/dev/infiniband";
    DeviceGrants grants;
    add_grants(grants, root, directory, ACL_EXECUTE);
    // Not umad or issm, whose group may manage the fabric.
    for (const auto& name : root.list(directory))
        if (name.starts_with("uverbs") || name == "rdma_cm")
            add_grants(grants, root, strf("{}/{}", directory, name), ACL_READ | ACL_WRITE);
    return grants;
}

Result<Account> stand_in_account() {
    auto account = find_local_account(probe_user);
    if (!account)
        return fail(Code::not_installed, strf("the system user {} does not exist", probe_user),
                    own_fix({{"systemd-sysusers"}}));
    append(account->groups, read_device_grants({}).groups);
    return account;
}

}  // namespace rdmactl::probe
