// What the kernel forgets when the stack is unloaded. It is on disk from before the first step of a
// stop until a start has brought it back, so a change that is killed can be repeated.
#pragma once

#include "api/stack.hpp"
#include "host/cm_defaults.hpp"
#include "host/ipoib.hpp"
#include "stack/adapter_settings.hpp"

namespace rdmactl::stack {

// An adapter's driver that the catalogue does not list.
struct UnlistedDriver {
    std::string name;
    Strings parameters;  // NAME=VALUE
    RDMACTL_FIELDS(UnlistedDriver, name, parameters)
};

struct SoftDevice {
    std::string name;
    std::string type;
    std::string netdev;
    RDMACTL_FIELDS(SoftDevice, name, type, netdev)
};

// One of our opensm instances. sm::suspend() keeps its priority and role.
struct SavedManager {
    std::string guid;
    std::string port;  // DEV/N
    RDMACTL_FIELDS(SavedManager, guid, port)
};

// What ran, whether or not rdma.conf asks for it. A stop that reaches its end forgets this,
// except for ib_ipoib.
struct Running {
    Strings modules;  // in the order of loading
    std::vector<SoftDevice> devices;
    std::vector<SavedManager> managers;
    RDMACTL_FIELDS(Running, modules, devices, managers)
};

// Goes up when a member changes its meaning.
inline constexpr int saved_format = 1;

struct Saved {
    int format = saved_format;
    std::vector<UnlistedDriver> drivers;
    host::IpoibInterfaces ipoib;
    std::vector<host::CmDefaults> cm_defaults;
    bool exclusive_netns = false;  // rdma system set netns exclusive
    Running running;
    AdapterSettings adapter_settings;
    // These two are not put back. They are kept so that a start can name what differs.
    Strings adapters;                           // the names of their devices
    std::map<std::string, Strings> parameters;  // of listed modules, less those in modprobe.d
    RDMACTL_FIELDS(Saved, format, drivers, ipoib, cm_defaults, exclusive_netns, running,
                   adapter_settings, adapters, parameters)
};

// Only root may read it: it has modules' parameters, and names that come from rdma.conf.
inline constexpr const char* saved_file = "/run/rdmactl/saved.json";

Result<Saved> read_saved(const Root& root);
Result<> write_saved(const Root& root, const Saved& saved);

// What to save when an earlier stop's settings have not all been brought back. The live state
// wins, and the earlier one fills in what is absent or at the kernel's default.
Saved merged(const Saved& earlier, Saved live);

// What the steps of a start have not brought back.
Saved still_missing(Saved saved, const api::Steps& steps);

}  // namespace rdmactl::stack
