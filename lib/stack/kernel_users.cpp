#include "stack/kernel_users.hpp"

#include <net/if_arp.h>

#include <algorithm>

#include "host/processes.hpp"
#include "host/storage.hpp"

namespace rdmactl::stack {
namespace {

using api::BlockerKind;
using host::option_value;

struct Host {
    Root root;
    const std::vector<IpoibLink>& links;
};

Blocker kernel_user(BlockerKind kind, std::string module, std::string message, Remedy remedy) {
    return {{kind, std::move(message), std::move(remedy)}, std::move(module)};
}

// Storage over TCP depends on the stack too when its server is reached over IPoIB.
std::string ipoib_route(const Host& host, const std::string& address) {
    const auto ip = host::Ip::parse(address);
    for (const auto& link : host.links)
        for (const auto& subnet : link.addresses)
            if (ip && subnet.contains(*ip)) return "IPoIB link " + link.addressed;
    return "";
}

// Every path that matches a pattern in which "*" stands for a whole name.
Strings expand(const Root& root, std::string_view pattern) {
    Strings paths{""};
    for (const auto& part : split(pattern, "/")) {
        Strings longer;
        for (const auto& path : paths)
            for (const auto& name : part == "*" ? root.list(path) : Strings{part})
                longer.push_back(strf("{}/{}", path, name));
        paths = std::move(longer);
    }
    return paths;
}

void nfs_mounts(const Host& host, Blockers& found) {
    Strings seen;
    for (const auto& pid : host::one_per_namespace(host.root, "mnt")) {
        for (const auto& mount : host::read_mounts(host.root, pid)) {
            if (!mount.type.starts_with("nfs") && mount.type != "cifs") continue;
            const bool rdma = host::is_over_rdma(mount.options);
            const auto way = rdma ? "RDMA" : ipoib_route(host, option_value(mount.options, "addr"));
            // Sandboxed services have copies of the host's mounts.
            if (way.empty() || !add_new(seen, mount.source + mount.point)) continue;
            const auto umount = "umount " + shell_quote(mount.point);
            found.push_back(kernel_user(
                BlockerKind::nfs_mount, rdma ? "rpcrdma" : "ib_ipoib",
                strf("{} is mounted on {} over {}{}", mount.source, mount.point, way,
                     pid == "1" ? "" : strf(", in the mount namespace of pid {}", pid)),
                fix_until_reboot(pid == "1" ? umount : strf("nsenter -m -t {} {}", pid, umount),
                                 Jobs::disturbed)));
        }
    }
}

void nfs_listeners(const Host& host, Blockers& found) {
    for (const auto& port : nfs_rdma_ports(host.root))
        found.push_back(
            kernel_user(BlockerKind::nfs_listener, "rpcrdma",
                        strf("the NFS server listens for RDMA on port {}", port),
                        fix_until_reboot("systemctl stop nfs-server", Jobs::disturbed)));
}

void nvme_hosts(const Host& host, Blockers& found) {
    for (const auto& path : expand(host.root, "/sys/class/nvme/*")) {
        const bool rdma = host.root.attribute(path + "/transport") == "rdma";
        const auto target =
            option_value(split(host.root.attribute(path + "/address"), ","), "traddr");
        const auto way = rdma ? "RDMA" : ipoib_route(host, target);
        if (way.empty()) continue;
        found.push_back(kernel_user(
            BlockerKind::nvme_host, rdma ? "nvme_rdma" : "ib_ipoib",
            strf("{} is connected to {} at {} over {}", base_name(path),
                 host.root.attribute(path + "/subsysnqn"), target, way),
            strf("Unmount what is on it, then: nvme disconnect -d {}", base_name(path))));
    }
}

void nvme_targets(const Host& host, Blockers& found) {
    for (const auto& path : expand(host.root, "/sys/kernel/config/nvmet/ports/*")) {
        const bool rdma = host.root.attribute(path + "/addr_trtype") == "rdma";
        const auto way =
            rdma ? "RDMA" : ipoib_route(host, host.root.attribute(path + "/addr_traddr"));
        for (const auto& subsystem : way.empty() ? Strings{} : host.root.list(path + "/subsystems"))
            found.push_back(kernel_user(
                BlockerKind::nvme_target, rdma ? "nvmet_rdma" : "ib_ipoib",
                strf("NVMe target port {} exports {} over {}", base_name(path), subsystem, way),
                strf("Disconnect its hosts, then: rm {}",
                     shell_quote(path + "/subsystems/" + subsystem))));
    }
}

void scsi_sessions(const Host& host, Blockers& found) {
    for (const auto& path : expand(host.root, "/sys/class/scsi_host/*")) {
        const auto driver = host.root.attribute(path + "/proc_name");
        const auto name = base_name(path);
        if (driver == "ib_srp")
            found.push_back(kernel_user(
                BlockerKind::srp_session, "ib_srp", strf("SCSI {} is an SRP session", name),
                strf(
                    "Unmount its disks, then: echo 1 >/sys/class/srp_remote_ports/port-{}:1/delete",
                    trim(name, "host"))));
        if (driver == "iscsi_iser")
            found.push_back(kernel_user(
                BlockerKind::iser_session, "ib_iser", strf("SCSI {} is an iSER session", name),
                "Unmount its disks, then log out with iscsiadm -m session -r SID -u"));
    }
    for (const auto& path : expand(host.root, "/sys/class/iscsi_connection/*"))
        if (const auto way = ipoib_route(host, host.root.attribute(path + "/persistent_address"));
            !way.empty())
            found.push_back(
                kernel_user(BlockerKind::iser_session, "ib_ipoib",
                            strf("iSCSI {} goes over {}", base_name(path), way),
                            "Unmount its disks, then log out with iscsiadm -m session -r SID -u"));
}

void scsi_targets(const Host& host, Blockers& found) {
    for (const auto& path : expand(host.root, "/sys/kernel/config/target/srpt/*/*"))
        if (host.root.attribute(path + "/enable") == "1")
            found.push_back(
                kernel_user(BlockerKind::srp_target, "ib_srpt",
                            strf("SRP target {} is enabled", base_name(parent_of(path))),
                            "Log its initiators out, then delete it with targetcli."));
    for (const auto& path : expand(host.root, "/sys/kernel/config/target/iscsi/*/*/np/*"))
        if (host.root.attribute(path + "/iser") == "1")
            found.push_back(
                kernel_user(BlockerKind::iser_target, "ib_isert",
                            strf("iSCSI portal {} accepts iSER", base_name(path)),
                            "Log its initiators out, then turn iSER off with targetcli."));
}

void ipoib_links(const Host& host, Blockers& found) {
    for (const auto& link : host.links) {
        if (link.addresses.empty()) continue;
        const bool is_bonded = link.addressed != link.name;
        const api::Blocker blocker{
            .kind = BlockerKind::ipoib_link,
            .message = strf("IPoIB link {}{} has the address {}", link.name,
                            is_bonded ? strf(", as part of {},", link.addressed) : "",
                            link.addresses[0].address.text()),
            .remedy = is_bonded ? strf("Add --force if a network manager will set {} up again.",
                                       link.addressed)
                                : "Add --force; its addresses and routes come back with the stack.",
            .forceable = true};
        found.push_back({blocker, "ib_ipoib", action::SetLinkDown{link.name}});
    }
}

// Reads /proc/PID/net, so as not to enter the namespace. IPoIB links show there by their multicast
// addresses, which are 20 bytes long.
Strings addressed_ipoib_links(const Root& root, const std::string& pid) {
    const auto rows = [&](std::string_view table) {
        std::vector<Strings> found;
        for (const auto& line :
             split(root.read(strf("/proc/{}/net/{}", pid, table)).value_or(""), "\n"))
            if (auto words = split(line); words.size() >= 5) found.push_back(std::move(words));
        return found;
    };
    Strings ipoib;
    for (const auto& row : rows("dev_mcast"))
        if (row[4].size() == 40) add_new(ipoib, row[1]);
    if (ipoib.empty()) return ipoib;

    Strings addressed;
    for (const auto& route : rows("route")) addressed.push_back(route[0]);
    for (const auto& address : rows("if_inet6"))
        if (!address[0].starts_with("fe80")) addressed.push_back(address.back());
    std::erase_if(ipoib, [&addressed](const auto& name) { return !contains(addressed, name); });
    return ipoib;
}

// We cannot see whether storage runs over these, so --force does not take them down.
void foreign_ipoib_links(const Host& host, Blockers& found) {
    for (const auto& pid : host::one_per_namespace(host.root, "net"))
        for (const auto& name : pid == "1" ? Strings{} : addressed_ipoib_links(host.root, pid))
            found.push_back(kernel_user(
                BlockerKind::ipoib_link, "ib_ipoib",
                strf("IPoIB link {} has an address, in the network namespace of pid {}", name, pid),
                fix_until_reboot(
                    strf("nsenter -n -t {} ip address flush dev {}", pid, shell_quote(name)),
                    Jobs::disturbed)));
}

// What no other source explains, such as a lazily unmounted file system.
void other_endpoints(const std::vector<host::KernelEndpoint>& endpoints, Blockers& found) {
    for (const auto& endpoint : endpoints) {
        const bool always_listens = endpoint.module == "rds_rdma" || endpoint.module == "ib_srpt";
        const bool explained = std::ranges::count(found, endpoint.module, &Blocker::module) > 0;
        if (explained || (endpoint.listening && always_listens)) continue;
        found.push_back(
            kernel_user(BlockerKind::module, endpoint.module,
                        strf("{} has a {} on {}", endpoint.module,
                             endpoint.listening ? "listener" : "connection", endpoint.device),
                        "rdma resource show cm_id"));
    }
}

}  // namespace

std::vector<IpoibLink> read_ipoib_links(const Root& root) {
    std::vector<IpoibLink> links;
    for (const auto& path : expand(root, "/sys/class/net/*"))
        if (parse_int<int>(root.attribute(path + "/type")) == ARPHRD_INFINIBAND &&
            !root.exists(path + "/bonding"))
            links.push_back(
                {base_name(path), base_name(root.link(path + "/master").value_or(path))});
    if (links.empty()) return links;
    for (const auto& address :
         host::read_addresses().value_or(std::vector<host::InterfaceAddress>{}))
        for (auto& link : links)
            if (address.netdev == link.addressed && !address.subnet.address.is_link_local())
                link.addresses.push_back(address.subnet);
    return links;
}

Strings nfs_rdma_ports(const Root& root) {
    return host::read_nfs_listeners(host::as_init_sees(root))["rdma"];
}

Blockers find_kernel_users(const Root& root, const std::vector<host::KernelEndpoint>& endpoints,
                           const std::vector<IpoibLink>& links) {
    Blockers found;
    for (const auto source : {nfs_mounts, nfs_listeners, nvme_hosts, nvme_targets, scsi_sessions,
                              scsi_targets, ipoib_links, foreign_ipoib_links})
        source({host::as_init_sees(root), links}, found);
    other_endpoints(endpoints, found);
    return found;
}

}  // namespace rdmactl::stack
