// The present value of everything that the keys may set, as plain values.
#pragma once

#include "health/setup/ledger.hpp"
#include "host/cm_defaults.hpp"
#include "host/dcb.hpp"
#include "host/routing.hpp"

namespace rdmactl::health {

struct InterfaceState {
    host::NetLink link;
    Strings physical;  // itself, or the members of its bond
    Strings carried;   // the interfaces that go down with it: itself, and all that are on top
    host::Dcb dcb;
    std::optional<host::Pause> pause;
};

struct NetworkState {
    std::vector<host::Device> devices;
    std::map<std::string, InterfaceState> interfaces;  // of the ports, and those of the ledger
    host::Routing routing;
    Strings default_interfaces;
    std::map<std::string, int> sysctls;              // by their path under /proc/sys/net
    std::map<std::string, ClassReading> cm_classes;  // by port

    const InterfaceState& interface(const std::string& name) const;  // empty if there is none
    int sysctl(const std::string& path) const;                       // 0 if there is none
    // In JSON, so that all kinds are stored and compared alike. Empty if the kernel has none.
    std::string value_of(const Setting& setting) const;
    // It changes when the setting may have been lost with nobody to blame, as when its driver is
    // loaded again.
    std::string instance_of(const Setting& setting) const;
};

std::string interface_sysctl(std::string_view netdev, std::string_view name);
std::string neighbour_sysctl(bool is_ipv4, std::string_view name);

// It reads only what the keys or the ledger have to do with. No port may be silent. `init` is the
// root through which configfs is seen.
Result<NetworkState> read_network_state(const Root& root, const Root& init,
                                        std::vector<host::Device> devices, const SetupKeys& keys,
                                        const Ledger& ledger, host::CmDirectories directories);

}  // namespace rdmactl::health
