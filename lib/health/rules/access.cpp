// What stands between a process and a device that the kernel has.

#include <algorithm>

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// A command that overrides a setting of the service that the process is in, if it is in one.
Remedy override_unit(const AccessFacts& access, std::string_view settings, std::string otherwise) {
    const auto& unit = access.service;
    if (!unit) return otherwise;
    const auto directory = shell_quote(strf("/etc/systemd/system/{}.d", *unit));
    return persistent_fix(
        strf("mkdir -p {0} && printf '[Service]\\n{1}\\n' >{0}/zz-rdma-devices.conf && "
             "systemctl daemon-reload && systemctl restart {2}",
             directory, settings, shell_quote(*unit)),
        Jobs::disturbed);
}

Finding absent_node(const AccessFacts& access, const NodeFacts& node) {
    if (node.masked)
        return error_finding(
            Code::device_hidden,
            strf("{} exists, but {} is hidden by the mount namespace of this process", node.device,
                 node.path),
            override_unit(access, "PrivateDevices=no\\nInaccessiblePaths=",
                          "Pass /dev/infiniband into the sandbox or container."));
    if (node.stat_errno == EACCES)
        return error_finding(Code::device_node_denied,
                             strf("{} may not enter /dev/infiniband",
                                  access.user.empty() ? "this user" : access.user),
                             fix_until_reboot("chmod 755 /dev/infiniband"));
    return error_finding(
        Code::device_node_missing,
        strf("{}, the node of {}, {}", node.path, node.device,
             node.stat_errno == 0 ? "is not that device" : "does not exist"),
        fix_until_reboot(strf("mkdir -p /dev/infiniband && rm -f {0} && mknod -m 666 {0} c {1}",
                              node.path, join(split(node.number, ":"), " "))));
}

Finding closed_node(const AccessFacts& access, const NodeFacts& node) {
    if (node.open_errno == EACCES)
        return error_finding(
            Code::device_node_denied,
            strf("{} may not open {} (owner {}, mode {:04o})", access.user, node.path,
                 node.owner == 0 ? "root" : strf("uid {}", node.owner), node.mode),
            fix_until_reboot("chmod 666 " + node.path));
    if (node.open_errno != EPERM)
        return error_finding(Code::unknown,
                             strf("cannot open {}: {}", node.path, errno_text(node.open_errno)),
                             "journalctl -k -n 20");
    if (access.exclusive_namespaces && !node.is_rdma_cm())
        return error_finding(
            Code::device_hidden,
            strf("RDMA devices are exclusive to one network namespace, and {} is in another",
                 node.device),
            strf("Run in its namespace, or move it here: rdma dev set {} netns NAME", node.device));
    return error_finding(
        Code::device_hidden, strf("this cgroup's device policy forbids opening {}", node.path),
        override_unit(
            access, "DeviceAllow=char-infiniband_verbs rw\\nDeviceAllow=/dev/infiniband/rdma_cm rw",
            "Allow the devices in /dev/infiniband for this sandbox or container."));
}

Finding shadowed_library(const Facts& facts, const std::string& device) {
    const auto& library = facts.verbs->foreign_library;
    const auto& variable = facts.verbs->variable;
    const auto& unit = facts.access->service;
    return error_finding(
        Code::library_shadowed,
        strf("{} comes ahead of the system's libibverbs{}, and has no provider for {}", library,
             variable.empty() ? "" : " through " + variable, device),
        variable.empty()
            ? strf("Remove {}, or take its directory out of /etc/ld.so.conf, and run ldconfig.",
                   library)
            : strf("Take it out of {}{}.", variable,
                   unit ? strf(" in the environment of {}, and restart that", *unit) : ""));
}

Finding closed_providers(const Facts& facts, const std::string& device) {
    const auto& files = facts.verbs->closed_files;
    Strings words;
    std::ranges::transform(files, std::back_inserter(words), shell_quote);
    return error_finding(
        Code::provider_missing,
        strf("libibverbs has no provider for {}, and {} may not read {}", device,
             facts.access->user.empty() ? "this user" : facts.access->user, join(files)),
        facts.access->service
            ? "Look for InaccessiblePaths= in its unit, or run: chmod a+rX " + join(words, " ")
            : persistent_fix("chmod a+rX " + join(words, " ")));
}

Findings unusable_nodes(const Facts& facts) {
    const auto& access = *facts.access;
    if (access.sysfs_hides_devices && access.exclusive_namespaces)
        return {error_finding(
            Code::device_hidden,
            "RDMA devices are exclusive to one network namespace, and none is in this one",
            "Run in the device's namespace, or move it here: rdma dev set DEVICE netns NAME")};
    // libibverbs asks netlink first, so some programs do without it. A probe does not.
    if (access.sysfs_hides_devices)
        return {
            warning_finding(Code::device_hidden,
                            "the kernel has RDMA devices, but /sys/class/infiniband is hidden here",
                            "Let the sandbox or container see /sys/class/infiniband.")};
    Findings findings;
    for (const auto& node : access.nodes) {
        // What keeps a process from the devices keeps it from rdma_cm too, and is one cause.
        if (facts.leaves_out(node.device) || (node.is_rdma_cm() && !findings.empty())) continue;
        if (!node.is_device)
            findings.push_back(absent_node(access, node));
        else if (node.open_errno != 0)
            findings.push_back(closed_node(access, node));
    }
    if (!findings.empty()) return findings;
    for (const auto& [device, netdev] : access.foreign_netdevs)
        if (!facts.leaves_out(device))
            findings.push_back(error_finding(
                Code::device_hidden,
                strf("{} sends through {}, which is in another network namespace", device, netdev),
                override_unit(access, "PrivateNetwork=no",
                              "Run in the host's network namespace.")));
    return findings;
}

Findings missing_providers(const Facts& facts) {
    if (!unusable_nodes(facts).empty()) return {};
    const auto& manager = facts.verbs->package_manager;
    // The providers are listed in configuration files, which dpkg would leave as they are.
    const auto* const reinstall =
        manager == "apt-get"  ? "apt-get install --reinstall -y -o Dpkg::Options::=--force-confask "
                                "-o Dpkg::Options::=--force-confnew ibverbs-providers"
        : manager == "zypper" ? "zypper install --force libibverbs"
                              : "dnf reinstall libibverbs";
    Findings findings;
    for (const auto& device : facts.hardware->devices) {
        if (contains(facts.verbs->devices, device.name) || facts.leaves_out(device.name) ||
            std::ranges::count(facts.access->nodes, device.name, &NodeFacts::device) == 0)
            continue;
        if (!facts.verbs->foreign_library.empty()) return {shadowed_library(facts, device.name)};
        if (!facts.verbs->closed_files.empty()) return {closed_providers(facts, device.name)};
        findings.push_back(error_finding(
            Code::provider_missing,
            strf("the kernel has {} and its node opens, but libibverbs has no provider for {}",
                 device.name, device.driver.empty() ? "it" : device.driver),
            persistent_fix(reinstall)));
    }
    return findings;
}

Findings missing_libraries(const Facts& facts) {
    const auto& image = *facts.image;
    if (image.has_loaded_verbs || (!image.library.empty() && !image.lacks_providers)) return {};
    return {error_finding(
        Code::library_missing,
        image.library.empty()
            ? "the process has a root of its own, and there is no libibverbs in it"
            : strf("the process has a root of its own, with {} but with no provider in "
                   "/etc/libibverbs.d",
                   image.library),
        "Add ibverbs-providers to its image, or libibverbs if the image uses RPM. The host's "
        "packages do not help it.")};
}

Findings tight_cgroups(const Facts& facts) {
    Findings findings;
    for (const auto& [file, device, resource, limit, used] : *facts.cgroup_limits) {
        // The least for one RC connection is a context, then a PD, an MR, a CQ and a QP. A job has
        // a context for each rank, and an object for each piece of memory that it registers.
        const auto [need, usual] = resource == "hca_handle" ? std::pair(1, 8) : std::pair(4, 4096);
        const bool fits_none = limit - used < need;
        if (facts.leaves_out(device) || (!fits_none && (limit >= usual || !facts.sandbox)))
            continue;
        findings.push_back(
            {Code::cgroup_limit, fits_none ? Severity::error : Severity::warning, Where::local,
             strf("{} allows {}={} on {}, with {} in use; {} {}", file, resource, limit, device,
                  used, fits_none ? "one connection needs" : "a job may well need",
                  fits_none ? need : usual),
             fix_until_reboot(strf("echo {} >{}", shell_quote(strf("{} {}=max", device, resource)),
                                   shell_quote(file)))});
    }
    return findings;
}

}  // namespace

Rules access_rules() {
    return {
        {has<&Facts::access>, unusable_nodes, Check::device_nodes, always},
        {has<&Facts::hardware, &Facts::access, &Facts::verbs>, missing_providers},
        {has<&Facts::image>, missing_libraries},
        {has<&Facts::cgroup_limits>, tight_cgroups, Check::cgroup, always},
    };
}

}  // namespace rdmactl::health
