// The PCI Express paths to the adapters and the GPUs. Nothing here writes.
#pragma once

#include "host/devices.hpp"

namespace rdmactl::host {

struct PcieLink {
    double speed_gts = 0;
    int width = 0;
    RDMACTL_FIELDS(PcieLink, speed_gts, width)

    bool is_known() const { return speed_gts > 0 && width > 0; }
    double gbps() const;       // what is left after the line code
    std::string text() const;  // "16 GT/s x16"
};

// Counted since the boot. They stay 0 where the firmware handles errors.
struct PcieErrors {
    uint64_t correctable = 0;
    uint64_t nonfatal = 0;
    uint64_t fatal = 0;
    RDMACTL_FIELDS(PcieErrors, correctable, nonfatal, fatal)
};

struct PciFunction {
    std::string address;
    int vendor = 0;
    int device = 0;
    std::string driver;
    PcieLink link;  // of an endpoint and of an upstream port: the link above it
    PcieLink max_link;
    PcieErrors errors;
    std::optional<int> acs_control;  // of a bridge; 0 if it has no ACS, absent if it is unreadable
    RDMACTL_FIELDS(PciFunction, address, vendor, device, driver, link, max_link, errors,
                   acs_control)

    bool may_have_data_direct() const {
        return vendor == 0x15b3 && (device == 0x1023 || device == 0x1025);
    }
};

struct PciEndpoint {
    std::vector<PciFunction> path;  // from the root port down to the endpoint, and never empty
    std::optional<int> numa_node;
    std::string local_cpus;
    std::string iommu;        // the type of its group: "identity", "DMA", "DMA-FQ"; or "off"
    std::string system_guid;  // which the functions of one card share
    std::optional<double> netdev_gbps;  // for a software device, whose own rate is made up
    RDMACTL_FIELDS(PciEndpoint, path, numa_node, local_cpus, iommu, system_guid, netdev_gbps)

    const PciFunction& function() const;
};

struct PciTree {
    // By RDMA device. For a software device it is the card of its interface.
    std::map<std::string, PciEndpoint> adapters;
    std::vector<PciEndpoint> gpus;  // those that NVIDIA's driver has
    bool passes_devices_through = false;
    bool has_peer_memory = false;  // a module lets adapters reach GPU memory
    std::optional<bool> has_open_gpu_driver;
    // Whether a ConnectX-8 or later has the DMA function of Data Direct. Absent with no such card.
    std::optional<bool> has_data_direct;
    RDMACTL_FIELDS(PciTree, adapters, gpus, passes_devices_through, has_peer_memory,
                   has_open_gpu_driver, has_data_direct)
};

PciTree read_pci(const Root& root, const std::vector<Device>& devices);
PcieErrors read_pcie_errors(const Root& root, const std::string& address);
bool is_pci_address(std::string_view text);

}  // namespace rdmactl::host
