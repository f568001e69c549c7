// The storage that this host is set up to reach or to serve over RDMA.
#pragma once

#include "base/files.hpp"
#include "base/reflect.hpp"

namespace rdmactl::host {

// The value of NAME=value in a list of options.
std::string option_value(const Strings& options, std::string_view name);
bool is_over_rdma(const Strings& mount_options);

RDMACTL_ENUM(StorageKind, nfs_mount, nvme_host, nvme_target)

// Something that needs an rdma_cm listener at `host` and `port`.
struct StorageUse {
    StorageKind kind = StorageKind::nfs_mount;
    std::string title;  // "/home in /etc/fstab"
    std::string host;
    int port = 0;
    bool is_on_demand = false;  // it is connected only when somebody asks, and is not now
    bool is_connected = false;  // the kernel says so, and no other proof is needed
    std::string mounted_over;   // the transport that it has in place of RDMA
    RDMACTL_FIELDS(StorageUse, kind, title, host, port, is_on_demand, is_connected, mounted_over)

    // That of its transport.
    std::string module() const {
        constexpr const char* modules[] = {"rpcrdma", "nvme_rdma", "nvmet_rdma"};
        return row_of(modules, kind);
    }
};

// From fstab, the mounts, nvme-cli's discovery.conf, and the kernel's NVMe controllers and targets.
std::vector<StorageUse> read_storage_uses(const Root& root);

// The port at which nfs.conf has the NFS server listen for RDMA, if it does.
std::optional<int> configured_nfs_rdma_port(const Root& root);
// The ports at which the NFS server listens, by transport. Empty if it is not running.
std::map<std::string, Strings> read_nfs_listeners(const Root& root);

}  // namespace rdmactl::host
