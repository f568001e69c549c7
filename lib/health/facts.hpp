// All that is known of a host at one moment, as one plain value.
#pragma once

#include "api/memlock.hpp"
#include "api/probe.hpp"
#include "api/snapshot.hpp"
#include "health/history.hpp"
#include "health/recording.hpp"
#include "health/setup/setting.hpp"
#include "health/worked.hpp"
#include "host/ethtool.hpp"
#include "host/functions.hpp"
#include "host/kernel_log.hpp"
#include "host/pci.hpp"
#include "host/platform.hpp"
#include "host/qos.hpp"
#include "host/storage.hpp"
#include "host/systemd.hpp"
#include "mad/fabric.hpp"

namespace rdmactl::health {

struct ServiceFacts {
    bool started = false;
    bool held_down = false;
    bool enabled = false;
    std::optional<int> responder_port;  // absent when nothing listens there
    bool responder_suspended = false;
    std::optional<std::string> refused_stop;
    double started_s = 0;      // the uptime at which the stack last came up
    bool was_stopped = false;  // before that, in this boot
    RDMACTL_FIELDS(ServiceFacts, started, held_down, enabled, responder_port, responder_suspended,
                   refused_stop, started_s, was_stopped)
};

// A module that this host should have, or any other module of the stack that is loaded.
struct ModuleFacts {
    std::string name;
    host::Need need = host::Need::configured;
    std::string reason;
    bool loaded = false;
    std::optional<Error> obstacle;  // to loading it
    std::string adapter;            // a PCI function that it is wanted for
    bool unbound = false;           // nothing drives that function
    RDMACTL_FIELDS(ModuleFacts, name, need, reason, loaded, obstacle, adapter, unbound)
};

struct InterfaceFacts {
    bool switched_off = false;
    int mtu = 0;
    Strings addresses;                    // ADDRESS/PREFIX
    Strings vlans;                        // of an iWARP port's interface, since no GID shows them
    std::map<std::string, bool> members;  // of a bond, and whether each has a link
    std::string master;                   // the bridge, bond or VRF that it is under
    bool master_takes_devices = false;    // a bridge or a bond, which can have a software device
    bool had_carrier = true;              // since the boot
    Strings idle_members;                 // that have a link, and that LACP has left out
    RDMACTL_FIELDS(InterfaceFacts, switched_off, mtu, addresses, vlans, members, master,
                   master_takes_devices, had_carrier, idle_members)
};

struct DeviceFacts {
    std::vector<host::Device> devices;
    // Those that a port or rdma.conf names. With no device, also those that are up.
    std::map<std::string, InterfaceFacts> interfaces;
    std::string network_namespace;  // of the reader
    // By PCI address, wherever their devices are: a container may have taken one.
    Strings virtual_functions;
    RDMACTL_FIELDS(DeviceFacts, devices, interfaces, network_namespace, virtual_functions)

    // Both give an empty one for a name that they do not know.
    const host::Device& device(std::string_view name) const;
    const InterfaceFacts& interface(const std::string& name) const;
};

// A file in /dev/infiniband: a device's, or that of the connection manager.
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

    bool is_rdma_cm() const { return path.ends_with("/rdma_cm"); }
    bool is_usable() const { return is_device && open_errno == 0; }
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

    // A container or a service is often given some of the devices, and is kept from the rest.
    bool withholds(std::string_view device) const;
};

struct VerbsFacts {
    Strings devices;  // that libibverbs drives
    std::string package_manager;
    std::string foreign_library;  // the libibverbs that was loaded, unless it is the system's
    std::string variable;         // of the environment, if one brought that in
    Strings closed_files;         // of the providers, that this user may not read
    RDMACTL_FIELDS(VerbsFacts, devices, package_manager, foreign_library, variable, closed_files)
};

// Of a process that has a root of its own.
struct ImageFacts {
    std::string library;            // the libibverbs that its loader would find, if any
    bool has_loaded_verbs = false;  // a provider or a copy of its own, from wherever
    bool lacks_providers = false;
    RDMACTL_FIELDS(ImageFacts, library, has_loaded_verbs, lacks_providers)
};

struct CgroupLimit {
    std::string file;
    std::string device;
    std::string resource;
    int64_t limit = 0;
    int64_t used = 0;
    RDMACTL_FIELDS(CgroupLimit, file, device, resource, limit, used)
};

// A limit of the process that is not infinite, by the name of systemd's setting.
struct ProcessLimit {
    std::string setting;
    int64_t value = 0;
    RDMACTL_FIELDS(ProcessLimit, setting, value)
};

// What confines a process, and a probe cannot take on.
struct SandboxFacts {
    std::vector<ProcessLimit> limits;
    Strings denied_calls;  // this and the next only of those that matter
    Strings denied_families;
    bool has_unread_filter = false;      // of system calls
    Strings network_filters;             // what may keep it from other hosts
    bool outsider_reaches_peer = false;  // asked only if it has those, and does not
    RDMACTL_FIELDS(SandboxFacts, limits, denied_calls, denied_families, has_unread_filter,
                   network_filters, outsider_reaches_peer)
};

// A partition in which a port has an IPoIB interface that is up or has an address.
struct PartitionFacts {
    int partition = 0;
    bool is_member = true;
    bool was_asked = false;                    // of the subnet administrator
    std::optional<mad::MulticastGroup> group;  // its answer about the broadcast group
    RDMACTL_FIELDS(PartitionFacts, partition, is_member, was_asked, group)
};

struct StorageFacts {
    std::vector<host::StorageUse> uses;
    std::map<std::string, Error> obstacles;  // to loading a transport, by its module
    std::optional<int> nfs_port;             // at which the NFS server should listen for RDMA
    std::map<std::string, Strings> nfs_listeners;
    std::vector<api::Knock> knocks;
    RDMACTL_FIELDS(StorageFacts, uses, obstacles, nfs_port, nfs_listeners, knocks)
};

// How the kernel treats one address of a port, where several ports share its subnet.
struct RailFacts {
    std::string netdev;
    std::string address;
    std::string subnet;
    std::string vrf;
    bool answers_for_others = false;  // to ARP requests for the addresses of other interfaces
    std::string leaves_by;            // the interface that a packet from this address takes
    bool has_default_route = false;
    RDMACTL_FIELDS(RailFacts, netdev, address, subnet, vrf, answers_for_others, leaves_by,
                   has_default_route)
};

// Whom a memlock limit applies to.
RDMACTL_ENUM(LimitReach,
             some,      // certain users or logins, which may well be deliberate
             session,   // the caller's own session
             everyone,  // all logins, or all that a launcher starts
             named)     // the unit, process or user that the caller asked about

// A memlock limit that is below the need, or a flaw in the files that set limits.
struct LimitEvidence {
    Error cause;
    std::optional<int64_t> soft_bytes;  // absent if the cause is not known to lower the limit
    LimitReach reach = LimitReach::some;
    bool follows_from_last = false;  // the entry before this one is its cause
    RDMACTL_FIELDS(LimitEvidence, cause, soft_bytes, reach, follows_from_last)
};

struct MemlockFacts : api::MemlockLimits {
    bool need_is_stated = false;  // by the caller or by rdma.conf
    bool unit_is_named = false;
    std::vector<LimitEvidence> evidence;
    RDMACTL_FIELDS(MemlockFacts, need_bytes, pam, login, login_services, services, slurm, process,
                   need_is_stated, unit_is_named, evidence)
};

// The one way to say that something could not be read or understood: a source hung, crashed or was
// denied, or a setting is damaged. Any of these keeps the host from counting as healthy.
struct Unread {
    std::string source;
    Check check = Check::modules;
    bool vital = false;  // it is reported as an error, and not as a warning
    Error error;
    RDMACTL_FIELDS(Unread, source, check, vital, error)
};

// Goes up when a member changes its meaning.
inline constexpr int facts_format = 2;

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
    std::vector<host::DevicelessFunction> deviceless;
    std::map<std::string, host::LinkDownReason> down_reasons;  // by interface
    host::LldpNeighbours neighbours;
    std::optional<AccessFacts> access;
    ByPort<host::Counters> counters;
    ByPort<mad::SubnetView> subnets;
    ByPort<Error> subnet_errors;  // why a port could not ask; assess() says where that matters
    ByPort<std::vector<PartitionFacts>> partitions;
    std::optional<host::OpensmUnits> opensm_units;
    ByPort<Error> partition_errors;  // in the files of our running managers
    std::optional<bool> port_mapper_runs;
    std::optional<std::string> responder_trouble;
    std::optional<api::LoginLimit> login_limit;
    std::optional<api::Baseline> baseline;
    std::optional<Recording> recording;
    ByPort<uint64_t> drops_in_a_day;
    WorkedPorts worked_ports;
    Strings lent_functions;    // of those ports; see host::is_lent()
    Strings borrowed_devices;  // see host::is_borrowed()
    // Whether the host is set up well.
    std::optional<SetupFacts> setup;
    std::optional<host::Platform> platform;
    std::optional<host::PciTree> pci;
    std::map<std::string, uint64_t> pcie_error_rises;  // by PCI address, within a second
    std::optional<std::vector<host::AdapterEvent>> adapter_events;
    std::optional<std::vector<RailFacts>> rails;
    ByPort<host::PortQos> qos;
    ByPort<std::vector<uint16_t>> pkeys;
    std::map<std::string, std::string> job_variables;  // those that name a device or a GID
    // These take time or open a device.
    ByPort<std::vector<host::Cable>> cables;  // a bond has several
    std::optional<bool> cables_are_hidden;    // from a reader without CAP_NET_ADMIN
    ByPort<host::Counters> traffic;           // what only the metrics show
    ByPort<host::Counters> counter_rises;     // within a second
    std::map<std::string, Error> refusals;    // why the kernel will not load a module
    std::optional<VerbsFacts> verbs;
    std::optional<ImageFacts> image;
    std::optional<std::vector<CgroupLimit>> cgroup_limits;
    std::optional<SandboxFacts> sandbox;
    std::optional<MemlockFacts> memlock;
    std::optional<StorageFacts> storage;
    std::optional<bool> names_a_peer;  // whether or not the path could be tried
    std::optional<api::ProbeReply> loopback;
    std::optional<api::ProbeReply> path;
    std::vector<Unread> unread;
    RDMACTL_FIELDS(Facts, now, config, service, history, modules, hardware, deviceless,
                   down_reasons, access, counters, subnets, subnet_errors, opensm_units,
                   partition_errors, port_mapper_runs, responder_trouble, login_limit, baseline,
                   drops_in_a_day, platform, pci, pcie_error_rises, adapter_events, rails, qos,
                   pkeys, job_variables, cables, cables_are_hidden, counter_rises, refusals, verbs,
                   image, cgroup_limits, memlock, loopback, path, unread, partitions, sandbox,
                   storage, names_a_peer, recording, worked_ports, lent_functions, borrowed_devices,
                   traffic, setup, neighbours)

    // Takes each member that the other has, and appends its unread sources.
    void add(Facts more);

    const config::Config& settings() const;
    // Those of the fabric. No rule looks at the others.
    std::vector<host::Port> ports() const;
    // Of the fabric or not: another program that asks its driver holds the lock of all network
    // settings for minutes, so no source may then use ethtool.
    bool has_silent_port() const {
        return hardware && std::ranges::any_of(hardware->devices, [](const host::Device& device) {
                   return std::ranges::any_of(device.ports, &host::Port::is_silent);
               });
    }
    // Whether the device is withheld from the process, or none of its ports is of the fabric.
    bool leaves_out(std::string_view device) const;
    // The interfaces that hold the port's addresses, or else its own.
    Strings netdevs_of(const host::Port& port) const;
    // By LLDP. A bond has one for each member.
    host::LldpNeighbours neighbours_of(const host::Port& port) const;
    bool is_monitored() const { return history && history->started && now; }
};

}  // namespace rdmactl::health
