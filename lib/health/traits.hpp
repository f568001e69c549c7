// The traits that a profile may hold, apart from the keys of rdma.conf.
#pragma once

#include "api/snapshot.hpp"

namespace rdmactl::health {

RDMACTL_ENUM(Trait, host_name, kernel, distribution, rdmactl, gpus, gpu_peer_memory, start_at_boot,
             login_memlock, slot, guid, model, firmware, driver_version, pcie_link, numa_node,
             iommu, acs_redirect, link_layer, state, rate, mtu, addresses, pkeys, pfc, trust,
             dscp_priorities, global_pause, ecn, forced_class, cm_class, ipoib, ipoib_addresses,
             neighbour)

// Its key in api::Traits. Baselines store these keys, so none may ever change.
std::string key_of(Trait trait);

}  // namespace rdmactl::health
