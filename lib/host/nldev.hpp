// RDMA netlink. Opening its socket loads ib_core, so only changes use it.
#pragma once

#include "base/text.hpp"

namespace rdmactl::host {

// `type` is "rxe" or "siw".
Result<> add_link(const std::string& name, const std::string& type, const std::string& netdev);
// Blocks, unkillably, while any process has the device open.
Result<> delete_link(const std::string& name);

// A connection or listener that a kernel module has made through rdma_cm.
struct KernelEndpoint {
    std::string module;
    std::string device;
    bool listening = false;
};

Result<std::vector<KernelEndpoint>> read_kernel_endpoints();

}  // namespace rdmactl::host
