// RDMA netlink. Opening its socket loads ib_core, so only a change uses it while there is no
// device.
#pragma once

#include <sys/types.h>

#include "base/text.hpp"
#include "host/netlink.hpp"

namespace rdmactl::host {

// `type` is "rxe" or "siw".
Result<> add_link(const std::string& name, const std::string& type, const std::string& netdev);
// Blocks, unkillably, while any process has the device open.
Result<> delete_link(const std::string& name);

Result<> rename_device(const std::string& name, const std::string& new_name);
// As `rdma dev add NAME type SMI parent PARENT`.
Result<> add_smi_device(const std::string& name, const std::string& parent);

// A connection or listener that a kernel module has made through rdma_cm.
struct KernelEndpoint {
    std::string module;
    std::string device;
    bool listening = false;
};

Result<std::vector<KernelEndpoint>> read_kernel_endpoints();

// What one task or kernel module holds on one device. With neither a pid nor a module, the owner
// has ended or is in another PID namespace.
struct Holding {
    std::string device;
    pid_t pid = 0;  // may be a thread's
    std::string module;
    uint64_t qps = 0;
    uint64_t registered_bytes = 0;
};
using Holdings = std::map<std::pair<pid_t, std::string>, Holding>;
// Takes one message of a dump of QPs, memory regions, contexts or protection domains.
void add_holdings(Holdings& holdings, const Attributes& message);
// Listing a device's QPs asks its firmware, so the `silent` devices are left out.
Result<std::vector<Holding>> read_holdings(const Strings& silent);
// The same without the counts. It goes by protection domains, which every user has and few of, and
// asks no firmware. So it is cheap beside a job with a hundred thousand QPs.
Result<std::vector<Holding>> read_owners();

}  // namespace rdmactl::host
