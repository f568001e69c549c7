#include "host/pci.hpp"

#include <endian.h>
#include <fcntl.h>
#include <fnmatch.h>
#include <linux/pci_regs.h>
#include <unistd.h>

#include <algorithm>

namespace rdmactl::host {
namespace {

std::string directory_of(const std::string& address) {
    return "/sys/bus/pci/devices/" + address;
}

// The speed reads "16.0 GT/s PCIe" or "Unknown", and an unknown width reads 255.
PcieLink read_pcie_link(const Root& root, const std::string& prefix) {
    const auto speed = split(root.attribute(prefix + "_link_speed"));
    const int width = parse_int<int>(root.attribute(prefix + "_link_width")).value_or(0);
    return {speed.empty() ? 0 : parse_decimal(speed[0]).value_or(0), width <= 32 ? width : 0};
}

// It reads only the list of capabilities, since some devices fail when all their registers are
// read. Without CAP_SYS_ADMIN the file ends after 64 bytes.
std::optional<int> read_acs_control(const Root& root, const std::string& directory) {
    const Fd file(open(root.path(directory + "/config").c_str(), O_RDONLY | O_CLOEXEC));
    const auto word_at = [&file](off_t offset) -> std::optional<uint32_t> {
        uint32_t word = 0;
        if (pread(file.get(), &word, sizeof word, offset) != sizeof word) return std::nullopt;
        return le32toh(word);
    };
    if (!word_at(PCI_STD_HEADER_SIZEOF)) return std::nullopt;
    off_t offset = PCI_CFG_SPACE_SIZE;
    for (int left = PCI_CFG_SPACE_EXP_SIZE / 8; left > 0 && offset >= PCI_CFG_SPACE_SIZE; --left) {
        const auto header = word_at(offset).value_or(0);
        if (PCI_EXT_CAP_ID(header) == PCI_EXT_CAP_ID_ACS)
            return static_cast<int>(word_at(offset + PCI_ACS_CAP).value_or(0) >> 16);
        offset = PCI_EXT_CAP_NEXT(header);
    }
    return 0;
}

class PciReader {
  public:
    explicit PciReader(const Root& root) : root_(root) {}

    // The real path of a device in sysfs names each bridge above it.
    std::optional<PciEndpoint> endpoint(const std::string& link) {
        PciEndpoint found;
        auto addresses = split(root_.canonical(link), "/");
        std::erase_if(addresses, [](const std::string& name) { return !is_pci_address(name); });
        if (addresses.empty()) return std::nullopt;
        for (const auto& address : addresses)
            found.path.push_back(function(address, address != addresses.back()));
        const auto base = directory_of(addresses.back());
        if (const auto node = parse_int<int>(root_.attribute(base + "/numa_node")); node >= 0)
            found.numa_node = node;
        found.local_cpus = root_.attribute(base + "/local_cpulist");
        found.iommu =
            root_.link(base + "/iommu_group") ? root_.attribute(base + "/iommu_group/type") : "off";
        return found;
    }

  private:
    const PciFunction& function(const std::string& address, bool is_bridge) {
        auto& known = functions_[address];
        if (!known.address.empty()) return known;
        const auto base = directory_of(address);
        known = {address,
                 parse_int<int>(root_.attribute(base + "/vendor"), 16).value_or(0),
                 parse_int<int>(root_.attribute(base + "/device"), 16).value_or(0),
                 base_name(root_.link(base + "/driver").value_or("")),
                 read_pcie_link(root_, base + "/current"),
                 read_pcie_link(root_, base + "/max"),
                 read_pcie_errors(root_, address),
                 is_bridge ? read_acs_control(root_, base) : std::nullopt};
        return known;
    }

    const Root& root_;
    std::map<std::string, PciFunction> functions_;
};

Strings bound_to(const Root& root, const std::string& driver) {
    auto names = root.list("/sys/bus/pci/drivers/" + driver);
    std::erase_if(names, [](const std::string& name) { return !is_pci_address(name); });
    return names;
}

bool has_dma_function(const Root& root) {
    return std::ranges::any_of(root.list("/sys/bus/pci/devices"), [&](const auto& address) {
        return root.attribute(directory_of(address) + "/device") == "0x2100" &&
               root.attribute(directory_of(address) + "/vendor") == "0x15b3";
    });
}

}  // namespace

double PcieLink::gbps() const {
    const double efficiency = speed_gts < 8 ? 8.0 / 10 : speed_gts < 64 ? 128.0 / 130 : 242.0 / 256;
    return speed_gts * width * efficiency;
}

std::string PcieLink::text() const {
    return strf("{} GT/s x{}", speed_gts, width);
}

const PciFunction& PciEndpoint::function() const {
    static const PciFunction none;
    return path.empty() ? none : path.back();
}

bool is_pci_address(std::string_view text) {
    return fnmatch("[0-9a-f]*:[0-9a-f][0-9a-f]:[0-9a-f][0-9a-f].[0-7]", std::string(text).c_str(),
                   0) == 0;
}

PcieErrors read_pcie_errors(const Root& root, const std::string& address) {
    // The total is the last word of each file.
    const auto total = [&](std::string_view kind) {
        const auto words =
            split(root.attribute(strf("{}/aer_dev_{}", directory_of(address), kind)));
        return words.empty() ? 0 : parse_int<uint64_t>(words.back()).value_or(0);
    };
    return {total("correctable"), total("nonfatal"), total("fatal")};
}

PciTree read_pci(const Root& root, const std::vector<Device>& devices) {
    PciReader reader(root);
    PciTree tree;
    for (const auto& device : devices) {
        if (device.ports.empty()) continue;
        const auto base = device.software ? "/sys/class/net/" + device.ports[0].netdev
                                          : "/sys/class/infiniband/" + device.name;
        auto adapter = reader.endpoint(base + "/device");
        if (!adapter) continue;
        adapter->system_guid = root.attribute(base + "/sys_image_guid");
        if (const auto mbps = parse_decimal(root.attribute(base + "/speed")))
            adapter->netdev_gbps = *mbps / 1000;
        if (adapter->function().may_have_data_direct() && !tree.has_data_direct)
            tree.has_data_direct = has_dma_function(root);
        tree.adapters[device.name] = std::move(*adapter);
    }
    for (const auto& address : bound_to(root, "nvidia"))
        if (auto gpu = reader.endpoint(directory_of(address));
            gpu && root.attribute(directory_of(address) + "/class").starts_with("0x03"))
            tree.gpus.push_back(std::move(*gpu));
    tree.passes_devices_through = !bound_to(root, "vfio-pci").empty();
    tree.has_peer_memory =
        root.exists("/sys/module/nvidia_peermem") ||
        std::ranges::any_of(root.list("/sys/kernel/mm/memory_peers"),
                            [](const std::string& name) { return name.starts_with("nv_mem"); });
    if (const auto driver = root.attribute("/proc/driver/nvidia/version"); !driver.empty())
        tree.has_open_gpu_driver = mentions(driver, " Open ");
    return tree;
}

}  // namespace rdmactl::host
