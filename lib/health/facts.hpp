// All that is known of a host at one moment, as one plain value.
#pragma once

#include "api/memlock.hpp"
#include "api/probe.hpp"
#include "health/history.hpp"
#include "host/catalogue.hpp"
#include "host/systemd.hpp"
#include "mad/fabric.hpp"

namespace rdmactl::health {

// The rows of `doctor`, from the bottom of the stack up. Each rule and source belongs to one.
RDMACTL_ENUM(Check, modules, adapter, device_nodes, provider, ports, addresses, subnet_manager,
             link_quality, cgroup, memlock, loopback, path, monitor, rdma_conf)

struct ServiceFacts {
    bool started = false;
    bool held_down = false;
    bool enabled = false;
    std::optional<int> responder_port;  // absent when nothing listens there
    RDMACTL_FIELDS(ServiceFacts, started, held_down, enabled, responder_port)
};

// One that this host should have, or else one of the stack that is loaded.
struct ModuleFacts {
    std::string name;
    host::Need need = host::Need::configured;
    std::string reason;
    bool loaded = false;
    std::optional<Error> obstacle;  // to loading it
    std::string unbound;            // a PCI function that it should drive, and that has no driver
    RDMACTL_FIELDS(ModuleFacts, name, need, reason, loaded, obstacle, unbound)
};

struct InterfaceFacts {
    bool switched_off = false;
    int mtu = 0;
    Strings addresses;  // ADDRESS/PREFIX
    RDMACTL_FIELDS(InterfaceFacts, switched_off, mtu, addresses)
};

struct DeviceFacts {
    std::vector<host::Device> devices;
    // Those that a port or rdma.conf names. With no device, also those that are up.
    std::map<std::string, InterfaceFacts> interfaces;
    std::string network_namespace;  // of the reader
    RDMACTL_FIELDS(DeviceFacts, devices, interfaces, network_namespace)
};

// A device's file in /dev/infiniband.
struct NodeFacts {
    std::string device;
    std::string path;
    std::string number;  // MAJOR:MINOR, as sysfs has it
    bool is_device = false;
    bool masked = false;  // a sandbox has mounted something else there
    int stat_errno = 0;
    int open_errno = 0;
    uid_t owner = 0;
    unsigned mode = 0;
    RDMACTL_FIELDS(NodeFacts, device, path, number, is_device, masked, stat_errno, open_errno,
                   owner, mode)
};

// What stands between one process and the devices.
struct AccessFacts {
    std::string user;  // who opened the nodes; empty if they were only looked at
    std::optional<std::string> service;
    std::vector<NodeFacts> nodes;
    bool sysfs_hides_devices = false;
    bool exclusive_namespaces = false;
    std::map<std::string, std::string> foreign_netdevs;  // by software device
    RDMACTL_FIELDS(AccessFacts, user, service, nodes, sysfs_hides_devices, exclusive_namespaces,
                   foreign_netdevs)
};

struct VerbsFacts {
    Strings devices;  // that libibverbs drives
    std::string package_manager;
    RDMACTL_FIELDS(VerbsFacts, devices, package_manager)
};

struct CgroupLimit {
    std::string file;
    std::string device;
    std::string resource;
    int64_t limit = 0;
    int64_t used = 0;
    RDMACTL_FIELDS(CgroupLimit, file, device, resource, limit, used)
};

// A source that hung, crashed or was denied.
struct Unread {
    std::string source;
    Check check = Check::modules;
    bool vital = false;  // without it there is no verdict
    Error error;
    RDMACTL_FIELDS(Unread, source, check, vital, error)
};

// Goes up when a member changes its meaning.
inline constexpr int facts_format = 1;

template <class T>
using ByPort = std::map<std::string, T>;  // by DEVICE/N

// A member is absent when its source was not asked for, or is among the unread.
struct Facts {
    std::optional<Moment> now;
    std::optional<config::Config> config;
    std::optional<ServiceFacts> service;
    std::optional<History> history;
    std::optional<std::vector<ModuleFacts>> modules;
    std::optional<DeviceFacts> hardware;
    std::optional<AccessFacts> access;
    ByPort<host::Counters> counters;
    ByPort<mad::SubnetView> subnets;
    std::optional<host::OpensmUnits> opensm_units;
    std::optional<api::LoginLimit> login_limit;
    // These take time or open a device.
    ByPort<host::Counters> counter_rises;  // within a second
    std::optional<VerbsFacts> verbs;
    std::optional<std::vector<CgroupLimit>> cgroup_limits;
    std::optional<api::MemlockReply> memlock;
    std::optional<api::ProbeReply> loopback;
    std::optional<api::ProbeReply> path;
    std::vector<Unread> unread;
    RDMACTL_FIELDS(Facts, now, config, service, history, modules, hardware, access, counters,
                   subnets, opensm_units, login_limit, counter_rises, verbs, cgroup_limits, memlock,
                   loopback, path, unread)

    const config::Config& settings() const {
        static const config::Config defaults;
        return config ? *config : defaults;
    }
    std::vector<host::Port> ports() const {
        return hardware ? host::ports_of(hardware->devices) : std::vector<host::Port>{};
    }
    bool is_monitored() const { return history && history->started && now; }
};

}  // namespace rdmactl::health
