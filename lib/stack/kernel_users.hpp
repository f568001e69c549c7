// Users of the stack inside the kernel. Reference counts do not show them: nvme_rdma has none
// under a mounted file system.
#pragma once

#include "host/network.hpp"
#include "host/nldev.hpp"
#include "host/processes.hpp"
#include "stack/steps.hpp"

namespace rdmactl::stack {

struct IpoibLink {
    std::string name;
    std::string addressed;                // the interface with the addresses: the link, or its bond
    std::vector<host::Subnet> addresses;  // without link-local ones
};

std::vector<IpoibLink> read_ipoib_links(const Root& root);
Strings nfs_rdma_ports(const Root& root);

Blockers find_kernel_users(const Root& root, const std::vector<host::KernelEndpoint>& endpoints,
                           const std::vector<IpoibLink>& links);

}  // namespace rdmactl::stack
