// What depends on the reader's user, cgroup and namespaces.

#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <unistd.h>

#include <algorithm>

#include "health/sources.hpp"
#include "host/distribution.hpp"
#include "host/processes.hpp"
#include "host/verbs.hpp"

namespace rdmactl::health {
namespace {

// Whether something other than the kernel's own device file system provides the path.
bool is_masked(const Root& root, const std::string& path) {
    bool masked = false;
    for (const auto& mount : host::read_mounts(root, "self"))
        if (mount.point.starts_with("/dev") && (path + "/").starts_with(mount.point + "/"))
            masked = mount.type != "devtmpfs" || mount.subtree != "/";
    return masked;
}

NodeFacts look_at_node(const Root& root, const std::string& device, const std::string& name,
                       const std::string& number) {
    NodeFacts node{device, "/dev/infiniband/" + name, number};
    const auto path = root.path(node.path);
    struct stat status{};
    node.stat_errno = stat(path.c_str(), &status) == 0 ? 0 : errno;
    node.is_device = S_ISCHR(status.st_mode) &&
                     strf("{}:{}", major(status.st_rdev), minor(status.st_rdev)) == number;
    node.masked = !node.is_device && is_masked(root, node.path);
    node.owner = status.st_uid;
    node.mode = status.st_mode & 07777;
    // A cgroup's device policy shows without opening anything.
    if (node.is_device && access(path.c_str(), R_OK | W_OK) < 0 && errno == EPERM)
        node.open_errno = EPERM;
    return node;
}

Facts read_access(const Root& root, const std::string& user) {
    auto access = look_at_nodes(root);
    access.user = user;
    access.service = host::own_service(root);
    for (auto& node : access.nodes) {
        if (node.is_device && !Fd(open(root.path(node.path).c_str(), O_RDWR | O_CLOEXEC)))
            node.open_errno = errno;
        // A software device sends through its interface, which lives in one namespace only.
        const auto netdev = root.attribute(strf("/sys/class/infiniband/{}/parent", node.device));
        if (!netdev.empty() && if_nametoindex(netdev.c_str()) == 0 && errno == ENODEV)
            access.foreign_netdevs[node.device] = netdev;
    }
    return {.access = std::move(access)};
}

Result<Facts> read_verbs(const Facts& /*known*/, const Call& call) {
    // With no device, libibverbs would load ib_core.
    if (call.root.list("/sys/class/infiniband").empty()) return Facts{};
    const auto listed = TRY(host::list_verbs_devices(call.deadline));
    VerbsFacts verbs{listed.devices, "dnf"};
    const auto directories = host::library_directories(call.root);
    const auto own = parent_of(call.root.canonical(listed.library));
    const auto is_own = [&](const std::string& other) { return call.root.canonical(other) == own; };
    const auto has_one = [&](const std::string& other) {
        return call.root.exists(other + "/libibverbs.so.1");
    };
    if (std::ranges::none_of(directories, is_own) && std::ranges::any_of(directories, has_one))
        verbs.foreign_library = listed.library;
    for (const char* const name : host::loader_variables)
        if (const char* const value = getenv(name);
            value != nullptr && mentions(value, parent_of(listed.library)))
            verbs.variable = name;
    for (const auto& directory : {std::string("/etc/libibverbs.d"), own + "/libibverbs"}) {
        Strings paths{directory};
        for (const auto& name : call.root.list(directory)) paths.push_back(directory + "/" + name);
        for (const auto& path : paths)
            if (access(call.root.path(path).c_str(), R_OK) < 0 && errno == EACCES)
                verbs.closed_files.push_back(path);
    }
    for (const std::string name : {"zypper", "apt-get"})
        if (call.root.exists("/usr/bin/" + name)) verbs.package_manager = name;
    return Facts{.verbs = std::move(verbs)};
}

// "mlx5_0 hca_handle=2 hca_object=max" gives the limit of one resource for one device.
std::optional<int64_t> cgroup_value(std::string_view text, const std::string& device,
                                    std::string_view resource) {
    for (const auto line : lines_of(text)) {
        const auto words = split(line, " =");
        for (size_t i = 1; i + 1 < words.size() && words[0] == device; i += 2)
            if (words[i] == resource) return parse_int<int64_t>(words[i + 1]);
    }
    return std::nullopt;
}

Facts read_cgroup_limits(const Root& root, std::string group) {
    const bool legacy = root.exists("/sys/fs/cgroup/rdma/tasks");
    std::vector<CgroupLimit> found;
    if (group.empty()) group = host::read_cgroup(root, "self", legacy ? "rdma" : "");
    for (; group.size() > 1; group = parent_of(group)) {
        const auto directory = (legacy ? "/sys/fs/cgroup/rdma" : "/sys/fs/cgroup") + group;
        const auto limits = root.attribute(directory + "/rdma.max");
        const auto usage = root.attribute(directory + "/rdma.current");
        for (const auto& device : root.list("/sys/class/infiniband"))
            for (const auto* resource : {"hca_handle", "hca_object"})
                if (const auto limit = cgroup_value(limits, device, resource))
                    found.push_back({directory + "/rdma.max", device, resource, *limit,
                                     cgroup_value(usage, device, resource).value_or(0)});
    }
    return {.cgroup_limits = std::move(found)};
}

}  // namespace

AccessFacts look_at_nodes(const Root& root) {
    AccessFacts access{.exclusive_namespaces =
                           root.attribute("/sys/module/ib_core/parameters/netns_mode") == "N"};
    const auto devices = root.list("/sys/class/infiniband");
    for (const auto& name : root.list("/sys/class/infiniband_verbs")) {
        if (!name.starts_with("uverbs")) continue;
        // This class is not tied to a network namespace, so it shows devices that are.
        access.sysfs_hides_devices = devices.empty();
        const auto sysfs = "/sys/class/infiniband_verbs/" + name;
        const auto device = root.attribute(sysfs + "/ibdev");
        if (contains(devices, device))
            access.nodes.push_back(
                look_at_node(root, device, name, root.attribute(sysfs + "/dev")));
    }
    if (const auto number = root.attribute("/sys/class/misc/rdma_cm/dev");
        !number.empty() && !access.nodes.empty())
        access.nodes.push_back(look_at_node(root, "rdma_cm", "rdma_cm", number));
    return access;
}

Source access_source() {
    // The name is asked for now: in a service's mount namespace, NSS would load its modules.
    return {"the device nodes", Check::device_nodes,
            [user = user_name(geteuid())](const Facts&, const Call& call) {
                return read_access(call.root, user);
            }};
}

Source verbs_source() {
    return {"libibverbs", Check::provider, read_verbs};
}

Source cgroup_source(const std::string& group) {
    return {"the cgroup's limits", Check::cgroup, [group](const Facts&, const Call& call) {
                return read_cgroup_limits(call.root, group);
            }};
}

}  // namespace rdmactl::health
