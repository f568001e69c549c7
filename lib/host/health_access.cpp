// What stands between this process and a device that the kernel has.

#include <fcntl.h>
#include <net/if.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "base/account.hpp"
#include "base/handle.hpp"
#include "host/health.hpp"
#include "host/processes.hpp"

namespace rdmactl::host {
namespace {

// A command that overrides a setting of the service that this process is in, if it is in one.
std::string override_unit(const Root& root, std::string_view settings, std::string otherwise) {
    const auto unit = own_service(root);
    if (!unit) return otherwise;
    const auto directory = shell_quote(strf("/etc/systemd/system/{}.d", *unit));
    return strf(
        "mkdir -p {0} && printf '[Service]\\n{1}\\n' >{0}/zz-rdma-devices.conf && "
        "systemctl daemon-reload && systemctl restart {2}",
        directory, settings, shell_quote(*unit));
}

// Whether something other than the kernel's own device file system provides the path.
bool is_masked(const Root& root, const std::string& path) {
    bool masked = false;
    for (const auto& mount : read_mounts(root, "self"))
        if (mount.point.starts_with("/dev") && (path + "/").starts_with(mount.point + "/"))
            masked = mount.type != "devtmpfs" || mount.subtree != "/";
    return masked;
}

std::optional<Finding> check_node(const Root& root, const std::string& name) {
    const auto sysfs = "/sys/class/infiniband_verbs/" + name;
    const auto device = root.attribute(sysfs + "/ibdev");
    if (device.empty() || !root.exists("/sys/class/infiniband/" + device)) return std::nullopt;
    const auto number = root.attribute(sysfs + "/dev");
    const auto node = "/dev/infiniband/" + name;
    const auto path = root.path(node);

    struct stat status{};
    const bool exists = stat(path.c_str(), &status) == 0;
    const bool unreachable = !exists && errno == EACCES;
    const bool genuine = exists && S_ISCHR(status.st_mode) &&
                         strf("{}:{}", major(status.st_rdev), minor(status.st_rdev)) == number;
    const int refusal = genuine && !Fd(open(path.c_str(), O_RDWR | O_CLOEXEC)) ? errno : 0;
    if (genuine && refusal == 0) return std::nullopt;

    if (is_masked(root, node) && !genuine)
        return error_finding(
            Code::device_hidden,
            strf("{} exists, but {} is hidden by this process's mount namespace", device, node),
            override_unit(root, "PrivateDevices=no\\nInaccessiblePaths=",
                          "Pass /dev/infiniband into the sandbox or container."));
    if (unreachable)
        return error_finding(Code::device_node_denied,
                             strf("{} may not enter /dev/infiniband", user_name(geteuid())),
                             "chmod 755 /dev/infiniband");
    if (!genuine)
        return error_finding(Code::device_node_missing,
                             strf("{}, the node of {}, {}", node, device,
                                  exists ? "is not that device" : "does not exist"),
                             strf("mkdir -p /dev/infiniband && rm -f {0} && mknod -m 666 {0} c {1}",
                                  node, join(split(number, ":"), " ")));
    if (refusal == EACCES)
        return error_finding(
            Code::device_node_denied,
            strf("{} may not open {} (owner {}, mode {:04o})", user_name(geteuid()), node,
                 user_name(status.st_uid), status.st_mode & 07777),
            "chmod 666 " + node);
    if (refusal != EPERM)
        return error_finding(Code::unknown, strf("cannot open {}: {}", node, errno_text(refusal)),
                             "journalctl -k -n 20");
    if (root.attribute("/sys/module/ib_core/parameters/netns_mode") == "N")
        return error_finding(
            Code::device_hidden,
            strf("RDMA devices are exclusive to one network namespace, and {} is in another",
                 device),
            strf("Run in its namespace, or move it here: rdma dev set {} netns NAME", device));
    return error_finding(
        Code::device_hidden, strf("this cgroup's device policy forbids opening {}", node),
        override_unit(
            root, "DeviceAllow=char-infiniband_verbs rw\\nDeviceAllow=/dev/infiniband/rdma_cm rw",
            "Allow the devices in /dev/infiniband for this sandbox or container."));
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

}  // namespace

Findings check_access(const Root& root) {
    Findings findings;
    for (const auto& name : root.list("/sys/class/infiniband_verbs"))
        if (auto finding = check_node(root, name)) findings.push_back(std::move(*finding));
    if (!findings.empty() || !root.is_live()) return findings;
    // A software device sends through its interface, which lives in one namespace only.
    for (const auto& name : root.list("/sys/class/infiniband")) {
        const auto netdev = root.attribute(strf("/sys/class/infiniband/{}/parent", name));
        if (!netdev.empty() && if_nametoindex(netdev.c_str()) == 0 && errno == ENODEV)
            findings.push_back(error_finding(
                Code::device_hidden,
                strf("{} sends through {}, which is in another network namespace", name, netdev),
                override_unit(root, "PrivateNetwork=no", "Run in the host's network namespace.")));
    }
    return findings;
}

Finding provider_missing(const Root& root, const Device& device) {
    const auto remedy = root.exists("/usr/bin/apt-get")
                            ? "apt-get install --reinstall -y ibverbs-providers"
                        : root.exists("/usr/bin/zypper") ? "zypper install --force libibverbs"
                                                         : "dnf reinstall libibverbs";
    return error_finding(
        Code::provider_missing,
        strf("the kernel has {} and its node opens, but libibverbs has no provider for {}",
             device.name, device.driver.empty() ? "it" : device.driver),
        remedy);
}

Findings check_cgroup(const Root& root, std::string group) {
    // The least for one RC connection: a context, then a PD, an MR, a CQ and a QP.
    constexpr std::pair<std::string_view, int> needs[] = {{"hca_handle", 1}, {"hca_object", 4}};
    const bool legacy = root.exists("/sys/fs/cgroup/rdma/tasks");
    Findings findings;
    if (group.empty()) group = read_cgroup(root, "self", legacy ? "rdma" : "");
    for (; group.size() > 1; group = parent_of(group)) {
        const auto directory = (legacy ? "/sys/fs/cgroup/rdma" : "/sys/fs/cgroup") + group;
        const auto limits = root.attribute(directory + "/rdma.max");
        const auto usage = root.attribute(directory + "/rdma.current");
        for (const auto& device : root.list("/sys/class/infiniband")) {
            for (const auto& [resource, need] : needs) {
                const auto limit = cgroup_value(limits, device, resource);
                const auto used = cgroup_value(usage, device, resource).value_or(0);
                if (!limit || *limit - used >= need) continue;
                findings.push_back(error_finding(
                    Code::cgroup_limit,
                    strf("{}/rdma.max allows {}={} on {}, with {} in use; one connection needs {}",
                         directory, resource, *limit, device, used, need),
                    strf("echo {} >{}", shell_quote(strf("{} {}=max", device, resource)),
                         shell_quote(directory + "/rdma.max"))));
            }
        }
    }
    return findings;
}

}  // namespace rdmactl::host
