// Whether PCIe lets the adapters and the GPUs work at their speed. None of these rules has met real
// hardware, so each only warns.

#include <linux/pci_regs.h>

#include <array>
#include <set>
#include <span>

#include "base/nodeset.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using host::PciEndpoint;
using host::PciFunction;

constexpr const char* reseat_card =
    "Reseat the card and its riser, and check the slot's settings in the BIOS.";

// A hypervisor makes up what its ports say of their links.
bool is_emulated(const PciFunction& port) {
    constexpr int qemu = 0x1b36, vmware = 0x15ad, amazon = 0x1d0f, microsoft = 0x1414;
    constexpr std::pair<int, int> imitated[] = {{0x8086, 0x3420}, {0x104c, 0x8233}};
    return contains(std::array{qemu, vmware, amazon, microsoft}, port.vendor) ||
           contains(imitated, std::pair(port.vendor, port.device));
}

struct Hop {
    const PciFunction* above;  // null if a hypervisor hides it
    const PciFunction* below;
};

// From the endpoint up. A switch is two bridges, with no link between them.
std::vector<Hop> hops_of(const PciEndpoint& endpoint) {
    std::vector<Hop> hops;
    const auto& path = endpoint.path;
    for (auto below = std::ssize(path) - 1; below >= 0; below -= 2) {
        const bool is_real = below > 0 && !is_emulated(path[below - 1]);
        if (path[below].link.is_known())
            hops.push_back({is_real ? &path[below - 1] : nullptr, &path[below]});
        if (!is_real) break;
    }
    return hops;
}

// An idle GPU lowers the speed of its link to save power.
std::optional<Finding> degraded_hop(const std::string& name, const PciEndpoint& endpoint,
                                    bool only_width) {
    for (const auto [above, below] : hops_of(endpoint)) {
        if (above == nullptr || !above->max_link.is_known() || !below->max_link.is_known())
            continue;
        const host::PcieLink possible{
            std::min(above->max_link.speed_gts, below->max_link.speed_gts),
            std::min(above->max_link.width, below->max_link.width)};
        if (below->link.width < possible.width ||
            (!only_width && below->link.speed_gts < possible.speed_gts))
            return warning_finding(
                Code::pcie_degraded,
                strf("the PCIe link from {} to {}, on the way to {}, runs at {}, though both ends "
                     "support {}",
                     above->address, below->address, name, below->link.text(), possible.text()),
                reseat_card);
    }
    return std::nullopt;
}

std::optional<Hop> narrowest_hop(const PciEndpoint& endpoint) {
    const auto hops = hops_of(endpoint);
    if (hops.empty()) return std::nullopt;
    return std::ranges::min(hops, {}, [](const Hop& hop) { return hop.below->link.gbps(); });
}

// A Socket Direct card has a link to each processor. The functions of one link differ only in the
// last digit of their addresses.
double gbps_of_card(const host::PciTree& pci, const PciEndpoint& adapter) {
    std::map<std::string, double> links;
    for (const auto& [name, other] : pci.adapters)
        if (const auto hop = narrowest_hop(other);
            hop && (&other == &adapter ||
                    (!other.system_guid.empty() && other.system_guid == adapter.system_guid)))
            links[other.function().address.substr(0, other.function().address.find('.'))] =
                hop->below->link.gbps();
    double sum = 0;
    for (const auto& [address, gbps] : links) sum += gbps;
    return sum;
}

// Each port counts alone, since a card with two is oversubscribed by design.
std::optional<Finding> bottleneck(const Facts& facts, const host::Port& port,
                                  const PciEndpoint& adapter) {
    const auto hop = narrowest_hop(adapter);
    const double rate = facts.hardware->device(port.device).software
                            ? adapter.netdev_gbps.value_or(0)
                            : port.rate_gbps;
    // Up to QDR, InfiniBand's rates include the line code.
    const double payload = port.transport == host::Transport::infiniband && rate <= 40 ? 0.8 : 1;
    if (!hop || !port.is_active() || gbps_of_card(*facts.pci, adapter) >= rate * payload)
        return std::nullopt;
    const auto& [address, link, most] =
        std::tie(hop->below->address, hop->below->link, hop->below->max_link);
    auto finding = warning_finding(
        Code::pcie_degraded,
        strf("{} runs at {} Gb/s, but the PCIe link above {} carries only {:.0f} Gb/s ({})",
             port.label(), rate, address, link.gbps(), link.text()),
        "Move the card to a faster or wider slot.");
    if (hop->below == &adapter.function() && most.is_known() && link.gbps() >= most.gbps()) {
        finding.remedy =
            "The card can do no more in any slot. If it has a second PCIe connector, "
            "check that one.";
    } else if (hop->above == nullptr || !hop->above->max_link.is_known()) {
        // Nothing shows that the slot is the limit.
        if (most.is_known()) finding.message += ", though that end supports " + most.text();
        finding.remedy = strf("{} If the slot can do no more, move the card.", reseat_card);
    }
    return finding;
}

// Names of the hardware adapters.
Strings real_adapters(const Facts& facts) {
    Strings names;
    for (const auto& [name, adapter] : facts.pci->adapters)
        if (!facts.hardware->device(name).software) names.push_back(name);
    return names;
}

Findings slow_pcie_links(const Facts& facts) {
    Findings findings;
    std::set<std::string> reported;
    for (const auto& port : facts.ports()) {
        const auto adapter = facts.pci->adapters.find(port.device);
        if (adapter == facts.pci->adapters.end() ||
            facts.hardware->device(port.device).virtual_function)
            continue;
        auto finding = degraded_hop(port.device, adapter->second, false);
        if (!finding) finding = bottleneck(facts, port, adapter->second);
        if (finding && reported.insert(port.device).second)
            findings.push_back(about(port.label(), std::move(*finding)));
    }
    if (could_use_gpudirect(facts))
        for (const auto& gpu : facts.pci->gpus)
            if (auto finding = degraded_hop("a GPU", gpu, true))
                findings.push_back(std::move(*finding));
    return findings;
}

// Either end of a link may be the one that counts its errors.
Findings pcie_faults(const Facts& facts) {
    Findings findings;
    std::set<std::string> seen;
    for (const auto& [name, adapter] : facts.pci->adapters)
        for (const auto& function : adapter.path) {
            const auto& address = function.address;
            const auto& errors = function.errors;
            Strings counts;
            if (errors.fatal > 0) counts.push_back(count_of(errors.fatal, "fatal error"));
            if (errors.nonfatal > 0)
                counts.push_back(count_of(errors.nonfatal, "uncorrected error"));
            if (!counts.empty()) counts.back() += " since the boot";
            if (const auto rise = facts.pcie_error_rises.find(address);
                rise != facts.pcie_error_rises.end())
                counts.push_back(count_of(rise->second, "corrected error") + " within a second");
            if (!counts.empty() && seen.insert(address).second)
                findings.push_back(warning_finding(
                    Code::pcie_errors,
                    strf("{}, on the PCIe path of {}, has had {}", address, name,
                         join(counts, " and ")),
                    strf("Reseat the card and its riser. `journalctl -k -g {}` has the errors.",
                         address)));
        }
    return findings;
}

// Both clear the bits that redirects() looks at. Unlike `setpci`, they also hold after a reset.
std::string acs_option(const std::set<std::string>& bridges, const std::string& kernel) {
    const bool has_config_acs = !natural_less(kernel, "6.11");
    Strings items;
    for (const auto& address : bridges)
        items.push_back((has_config_acs ? "x0x00xx@" : "") + address);
    return strf("pci={}={}", has_config_acs ? "config_acs" : "disable_acs_redir", join(items, ";"));
}

Findings acs_redirects(const Facts& facts) {
    if (facts.platform->virtualized || facts.pci->passes_devices_through) return {};
    std::set<std::string> bridges;
    Strings adapters;
    for (const auto& name : real_adapters(facts)) {
        const auto& adapter = facts.pci->adapters.at(name);
        // Data Direct needs some redirection.
        if (adapter.function().may_have_data_direct() && facts.pci->has_data_direct != false)
            continue;
        for (const auto& gpu : facts.pci->gpus) {
            const auto fork = std::ranges::mismatch(adapter.path, gpu.path, {},
                                                    &PciFunction::address, &PciFunction::address);
            // Without a switch in common, their traffic passes the processor in any case.
            if (fork.in1 == adapter.path.begin()) continue;
            for (const auto below :
                 {std::span(fork.in1, adapter.path.end()), std::span(fork.in2, gpu.path.end())})
                for (const auto& bridge : below) {
                    if (!redirects(bridge)) continue;
                    bridges.insert(bridge.address);
                    if (!contains(adapters, name)) adapters.push_back(name);
                }
        }
    }
    if (bridges.empty()) return {};
    return {warning_finding(
        Code::acs_enabled,
        strf("ACS on {} sends the traffic between {} and the GPUs of the same PCIe switch through "
             "the processor",
             join({bridges.begin(), bridges.end()}), fold_nodeset(adapters)),
        strf(
            "Switch ACS off in the BIOS, or add '{}' to the kernel's command line and reboot. That "
            "weakens the isolation between devices.",
            acs_option(bridges, facts.platform->kernel)))};
}

// Guests and Arm hosts need the translation.
Findings translating_iommu(const Facts& facts) {
    if (facts.platform->virtualized || facts.platform->architecture != "x86_64") return {};
    auto adapters = real_adapters(facts);
    std::erase_if(adapters, [&facts](const std::string& name) {
        return !facts.pci->adapters.at(name).iommu.starts_with("DMA");
    });
    if (adapters.empty()) return {};
    return {warning_finding(
        Code::iommu_translating,
        strf("the IOMMU translates the addresses of {}, which slows or breaks transfers to and "
             "from GPU memory",
             fold_nodeset(adapters)),
        "Add iommu=pt to the kernel's command line, and reboot.")};
}

// dma-buf, the other way, needs Linux 5.12 and the open driver.
Findings missing_gpudirect(const Facts& facts) {
    const bool old_kernel = natural_less(facts.platform->kernel, "5.12");
    if (facts.pci->has_peer_memory || (!old_kernel && facts.pci->has_open_gpu_driver != false))
        return {};
    return {warning_finding(
        Code::gpudirect_missing,
        strf("the adapters cannot reach GPU memory: nvidia_peermem is not loaded, and dma-buf "
             "needs {}",
             old_kernel ? "Linux 5.12" : "NVIDIA's open driver"),
        "Use the open GPU driver on Linux 5.12 or later, or add nvidia_peermem to EXTRA_MODULES.")};
}

}  // namespace

bool redirects(const PciFunction& bridge) {
    return (bridge.acs_control.value_or(0) & (PCI_ACS_RR | PCI_ACS_CR | PCI_ACS_EC)) != 0;
}

bool could_use_gpudirect(const Facts& facts) {
    return facts.hardware && facts.pci && facts.platform && !facts.pci->gpus.empty() &&
           !real_adapters(facts).empty();
}

Rules pci_rules() {
    return {
        {has<&Facts::hardware, &Facts::pci>, slow_pcie_links},
        {has<&Facts::pci>, pcie_faults},
        {could_use_gpudirect, acs_redirects},
        {could_use_gpudirect, translating_iommu},
        {could_use_gpudirect, missing_gpudirect},
    };
}

}  // namespace rdmactl::health
