#include "health/traits.hpp"

namespace rdmactl::health {

std::string key_of(Trait trait) {
    switch (trait) {
    case Trait::host_name: return "host name";
    case Trait::kernel: return "kernel";
    case Trait::distribution: return "distribution";
    case Trait::rdmactl: return "rdmactl";
    case Trait::gpus: return "GPUs";
    case Trait::gpu_peer_memory: return "GPU peer memory";
    case Trait::start_at_boot: return "start at boot";
    case Trait::login_memlock: return "memlock limit of a login";
    case Trait::slot: return "slot";
    case Trait::guid: return "GUID";
    case Trait::model: return "model";
    case Trait::firmware: return "firmware";
    case Trait::driver_version: return "driver version";
    case Trait::pcie_link: return "PCIe link";
    case Trait::numa_node: return "NUMA node";
    case Trait::iommu: return "IOMMU";
    case Trait::acs_redirect: return "ACS redirect";
    case Trait::link_layer: return "link layer";
    case Trait::state: return "state";
    case Trait::rate: return "rate";
    case Trait::mtu: return "MTU";
    case Trait::addresses: return "addresses";
    case Trait::pkeys: return "P_Keys";
    case Trait::pfc: return "PFC";
    case Trait::trust: return "trust";
    case Trait::dscp_priorities: return "DSCP priorities";
    case Trait::global_pause: return "global pause";
    case Trait::ecn: return "ECN";
    case Trait::forced_class: return "forced traffic class";
    case Trait::cm_class: return "rdma_cm traffic class";
    case Trait::ipoib: return "IPoIB";
    case Trait::ipoib_addresses: return "IPoIB addresses";
    case Trait::neighbour: return "neighbour";
    }
    return {};
}

}  // namespace rdmactl::health
