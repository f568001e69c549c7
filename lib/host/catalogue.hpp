// The kernel modules that make up the RDMA stack, and which of them this host should have.
#pragma once

#include "config/config.hpp"

namespace rdmactl::host {

// In the order in which `stop` prefers to unload them.
enum class Role { extra, protocol, access, driver, core };

// Empty for a module that is not part of the stack.
std::optional<Role> role_of(std::string_view module);
Strings known_modules();

// Whether the module is the half of an adapter's driver that carries its Ethernet traffic, or
// drives any network interface here.
bool carries_ethernet(const Root& root, std::string_view module);

// What a module that is not listed here is, by the symbols that it imports.
bool registers_rdma_devices(const Strings& imports);
bool makes_ethernet_interfaces(const Strings& imports);

struct SoftKind {
    config::Key key;
    std::string_view module;
    std::string_view type;  // the kernel's link type, and the prefix of our device names
    std::string_view flag;  // of `rdmactl soft add`
};
inline constexpr SoftKind soft_roce{config::Key::soft_roce, "rdma_rxe", "rxe", ""};
inline constexpr SoftKind soft_iwarp{config::Key::soft_iwarp, "siw", "siw", " --iwarp"};
inline constexpr SoftKind soft_kinds[] = {soft_roce, soft_iwarp};

// essential: nothing works without it. standard: part of every started stack. adapter: the adapter
// may be there for Ethernet alone. configured: rdma.conf asks for it.
RDMACTL_ENUM(Need, essential, standard, adapter, configured)

struct WantedModule {
    std::string name;
    Need need;
    std::string reason;
    std::string adapter;   // the address of a PCI function that it is wanted for
    bool unbound = false;  // nothing drives that function
};

// A PCI function whose driver can do RDMA, and that nobody has set aside for a virtual machine.
struct Adapter {
    std::string address;
    std::string bus_driver;  // what binds to it
    std::string module;      // what makes an RDMA device of it; it may be the same
    bool is_bound = false;
    bool always_has_rdma = false;  // as every model that this driver takes

    std::string sysfs() const { return "/sys/bus/pci/devices/" + address; }
};

std::vector<Adapter> find_adapters(const Root& root);

// In the order of loading.
std::vector<WantedModule> wanted_modules(const Root& root, const config::Config& config,
                                         const std::vector<Adapter>& adapters);
inline std::vector<WantedModule> wanted_modules(const Root& root, const config::Config& config) {
    return wanted_modules(root, config, find_adapters(root));
}
// Those that a key turns off and no other key turns on.
Strings refused_modules(const config::Config& config);
// Those whose keys have a value that could not be read.
Strings modules_of_uncertain_keys(const config::Config& config);

}  // namespace rdmactl::host
