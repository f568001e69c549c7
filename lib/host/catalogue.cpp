#include "host/catalogue.hpp"

#include <net/if_arp.h>

#include <algorithm>

#include "host/marker.hpp"
#include "host/modules.hpp"

namespace rdmactl::host {
namespace {

using config::Key;

struct Driver {
    std::string_view bus_driver;  // what binds to the PCI function
    std::string_view module;      // what makes an RDMA device of it
};

constexpr Driver drivers[] = {
    {"mlx5_core", "mlx5_ib"}, {"mlx4_core", "mlx4_ib"}, {"mlx4_en", "mlx4_ib"},
    {"ice", "irdma"},         {"i40e", "irdma"},        {"idpf", "irdma"},
    {"bnxt_en", "bnxt_re"},   {"qede", "qedr"},         {"qed", "qedr"},
    {"cxgb4", "iw_cxgb4"},    {"be2net", "ocrdma"},     {"enic", "usnic_verbs"},
    {"mana", "mana_ib"},      {"ionic", "ionic_rdma"},  {"hns3", "hns_roce_hw_v2"},
};

// These drive the PCI function themselves, so while unloaded they are found by its IDs.
struct Standalone {
    std::string_view module;
    std::string_view vendor;
    std::string_view devices;
};

constexpr Standalone standalone[] = {
    {"hfi1", "0x8086", "0x24f0 0x24f1"},
    {"efa", "0x1d0f", "0xefa0 0xefa1 0xefa2 0xefa3 0xefa4"},
    {"erdma", "0x1ded", "0x107f"},
    {"vmw_pvrdma", "0x15ad", "0x0820"},
    {"ib_qib", "0x1077", "0x7220 0x7322"},
    {"ib_mthca", "0x15b3", "0x5a44 0x5e8c 0x6274 0x6278 0x6282"},
};

struct Protocol {
    Key key;
    std::string_view module;
};

constexpr Protocol protocols[] = {
    {Key::ipoib_load, "ib_ipoib"},   {Key::srp_load, "ib_srp"},
    {Key::srpt_load, "ib_srpt"},     {Key::iser_load, "ib_iser"},
    {Key::isert_load, "ib_isert"},   {Key::rds_load, "rds_rdma"},
    {Key::xprtrdma_load, "rpcrdma"}, {Key::svcrdma_load, "rpcrdma"},
    {Key::nfsordma_load, "rpcrdma"}, {Key::nvme_load, "nvme_rdma"},
    {Key::nvmet_load, "nvmet_rdma"},
};

constexpr std::pair<std::string_view, Role> others[] = {
    {"ib_core", Role::core},      {"ib_uverbs", Role::core},  {"ib_cm", Role::core},
    {"iw_cm", Role::core},        {"rdma_cm", Role::core},    {"rdmavt", Role::core},
    {"ib_umad", Role::access},    {"rdma_ucm", Role::access}, {"ib_ucm", Role::access},
    {"rdma_rxe", Role::driver},   {"siw", Role::driver},      {"i40iw", Role::driver},
    {"opa_vnic", Role::protocol},
};

void want(std::vector<WantedModule>& wanted, std::string_view name, Need need, std::string reason,
          std::string adapter = {}, bool unbound = false) {
    if (std::ranges::count(wanted, name, &WantedModule::name) == 0)
        wanted.push_back({std::string(name), need, std::move(reason), std::move(adapter), unbound});
}

void want_for_adapter(std::vector<WantedModule>& wanted, std::string_view name,
                      const std::string& address, bool unbound = false) {
    want(wanted, name, Need::adapter, "adapter " + address, address, unbound);
}

// A network function that nothing drives, though nobody has set it aside for a virtual machine.
bool lacks_driver(const Root& root, const std::string& function) {
    if (root.link(function + "/driver")) return false;
    const auto type = root.attribute(function + "/class");
    if (!type.starts_with("0x02") && !type.starts_with("0x0c06")) return false;
    const auto chosen = root.attribute(function + "/driver_override");
    return (chosen.empty() || chosen == "(null)") && !root.link(function + "/physfn");
}

// A kernel that lacks a module also lacks its aliases, so the commonest adapters go by their IDs.
bool is_mlx5(const Root& root, const std::string& function) {
    const auto id = parse_int<int>(root.attribute(function + "/device"), 16).value_or(0);
    return root.attribute(function + "/vendor") == "0x15b3" &&
           ((id >= 0x1011 && id <= 0x10ff) || (id >= 0xa2d2 && id <= 0xa2df));
}

Adapter adapter_of(const Driver& driver, const std::string& address, bool is_bound) {
    return {address, std::string(driver.bus_driver), std::string(driver.module), is_bound,
            driver.bus_driver.starts_with("mlx")};
}

void add_unbound(std::vector<Adapter>& adapters, const Root& root, const Kmod& kmod,
                 const std::string& address) {
    const auto function = "/sys/bus/pci/devices/" + address;
    auto candidates = kmod.drivers_for(root.attribute(function + "/modalias"));
    if (candidates.empty() && is_mlx5(root, function)) candidates = {"mlx5_core"};
    for (const auto& driver : drivers)
        if (contains(candidates, driver.bus_driver))
            adapters.push_back(adapter_of(driver, address, false));
}

// Whether the module drives the hardware of a network interface other than an IPoIB one.
bool drives_ethernet(const Root& root, std::string_view module) {
    return std::ranges::any_of(root.list("/sys/class/net"), [&](const std::string& netdev) {
        const auto base = "/sys/class/net/" + netdev;
        return base_name(root.link(base + "/device/driver/module").value_or("")) == module &&
               parse_int<int>(root.attribute(base + "/type")) != ARPHRD_INFINIBAND;
    });
}

bool has_any(const Strings& symbols, const Strings& sought) {
    return std::ranges::find_first_of(symbols, sought) != symbols.end();
}

void want_adapters(std::vector<WantedModule>& wanted, const Root& root,
                   const std::vector<Adapter>& adapters) {
    for (const auto& [address, bus_driver, module, is_bound, always_has_rdma] : adapters) {
        if (!is_bound && bus_driver != module) {
            want_for_adapter(wanted, bus_driver, address, true);
            // If the bus driver cannot load, report only that, and not the RDMA driver on top of
            // it.
            if (const Kmod kmod(root); kmod.is_present(bus_driver) || kmod.obstacle(bus_driver))
                continue;
        }
        want_for_adapter(wanted, module, address);
    }
}

void want_configured(std::vector<WantedModule>& wanted, const config::Config& config) {
    const auto key_name = [](Key key) { return std::string(config::info(key).name); };
    for (const auto& protocol : protocols)
        if (config.is_yes(protocol.key))
            want(wanted, protocol.module, Need::configured, key_name(protocol.key));
    // RDS finds its peers by their IPoIB addresses.
    if (config.is_yes(Key::rds_load))
        want(wanted, "ib_ipoib", Need::configured, key_name(Key::rds_load));
    for (const auto& module : config.list(Key::extra_modules))
        want(wanted, module, Need::configured, key_name(Key::extra_modules));
}

}  // namespace

std::optional<Role> role_of(std::string_view module) {
    for (const auto& [name, role] : others)
        if (name == module) return role;
    for (const auto& protocol : protocols)
        if (protocol.module == module) return Role::protocol;
    if (contains(known_modules(), module)) return Role::driver;
    return std::nullopt;
}

Strings known_modules() {
    Strings names;
    for (const auto& [name, role] : others) add_new(names, name);
    for (const auto& protocol : protocols) add_new(names, protocol.module);
    for (const auto& driver : drivers) add_new(names, driver.module);
    for (const auto& driver : standalone) add_new(names, driver.module);
    return names;
}

bool carries_ethernet(const Root& root, std::string_view module) {
    // Its interfaces, which the fabric's manager creates, belong to the Omni-Path adapter.
    if (module == "opa_vnic") return drives_ethernet(root, "hfi1");
    if (role_of(module)) return false;
    for (const auto& driver : drivers)
        if (driver.bus_driver == module) return true;
    if (drives_ethernet(root, module)) return true;
    // These take their interfaces with them, yet show no references.
    return contains(
        Strings{"bonding", "8021q", "bridge", "team", "macvlan", "ipvlan", "veth", "vxlan"},
        module);
}

bool registers_rdma_devices(const Strings& imports) {
    return has_any(imports, {"ib_register_device", "rvt_register_device"});
}

bool makes_ethernet_interfaces(const Strings& imports) {
    return has_any(imports, {"alloc_etherdev_mqs", "devm_alloc_etherdev_mqs", "ether_setup"});
}

std::vector<Adapter> find_adapters(const Root& root) {
    std::vector<Adapter> adapters;
    const auto present = root.list("/sys/bus/pci/drivers");
    for (const auto& driver : drivers) {
        if (!contains(present, driver.bus_driver)) continue;
        for (const auto& entry : root.list(strf("/sys/bus/pci/drivers/{}", driver.bus_driver)))
            if (mentions(entry, ":")) adapters.push_back(adapter_of(driver, entry, true));
    }
    std::optional<Kmod> kmod;  // slow to set up, and most hosts need none
    for (const auto& address : root.list("/sys/bus/pci/devices")) {
        const auto base = "/sys/bus/pci/devices/" + address;
        const auto vendor = root.attribute(base + "/vendor");
        for (const auto& driver : standalone) {
            if (vendor != driver.vendor ||
                !contains(split(driver.devices), root.attribute(base + "/device")))
                continue;
            const std::string module(driver.module);
            // With another driver, or reserved for one, it is set aside for a VM or for DPDK.
            const auto bound = root.link(base + "/driver");
            const auto owner =
                bound ? std::string(base_name(*bound)) : root.attribute(base + "/driver_override");
            if (owner == module || owner.empty() || owner == "(null)")
                adapters.push_back({address, module, module, bound.has_value(), true});
        }
        if (!lacks_driver(root, base)) continue;
        if (!kmod) kmod.emplace(root);
        add_unbound(adapters, root, *kmod, address);
    }
    return adapters;
}

std::vector<WantedModule> wanted_modules(const Root& root, const config::Config& config,
                                         const std::vector<Adapter>& adapters) {
    std::vector<WantedModule> wanted;
    for (const auto* name : {"ib_core", "ib_uverbs"}) want(wanted, name, Need::essential, "");
    for (const auto* name : {"ib_umad", "rdma_cm", "rdma_ucm"})
        want(wanted, name, Need::standard, "");
    want_adapters(wanted, root, adapters);
    for (const auto& driver : read_marker(root).saved.drivers)
        want(wanted, driver.name, Need::adapter, "a stopped adapter");
    for (const auto& kind : soft_kinds)
        if (!config.text(kind.key).empty())
            want(wanted, kind.module, Need::essential, std::string(config::info(kind.key).name));
    want_configured(wanted, config);
    return wanted;
}

Strings modules_of_uncertain_keys(const config::Config& config) {
    Strings names;
    for (const auto& protocol : protocols)
        if (!config.is_certain(protocol.key)) names.emplace_back(protocol.module);
    return names;
}

Strings refused_modules(const config::Config& config) {
    std::vector<WantedModule> wanted;
    want_configured(wanted, config);
    const auto accepted = wanted.size();
    for (const auto& protocol : protocols)
        if (config.is_no(protocol.key)) want(wanted, protocol.module, Need::configured, "");
    Strings names;
    for (size_t i = accepted; i < wanted.size(); ++i) names.push_back(wanted[i].name);
    return names;
}

}  // namespace rdmactl::host
