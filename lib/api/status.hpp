// The state of the stack on one screen.
#pragma once

#include "api/memlock.hpp"
#include "api/monitor.hpp"
#include "api/sm.hpp"
#include "host/devices.hpp"
#include "host/pci.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(StackState, stopped, degraded, running)

struct ModuleStatus {
    std::string name;
    bool loaded = false;
    RDMACTL_FIELDS(ModuleStatus, name, loaded)
};

struct StatusRequest {
    bool verbose = false;
    RDMACTL_FIELDS(StatusRequest, verbose)
};

struct PortDetails {
    std::string device;
    int port = 0;
    std::optional<int> mtu;  // of RDMA packets
    std::optional<int> interface_mtu;
    std::optional<std::string> pci;
    std::optional<host::PcieLink> pcie_link;
    std::optional<host::PcieLink> pcie_max_link;
    std::optional<int> numa_node;
    std::optional<std::string> local_cpus;
    std::optional<std::string> iommu;
    std::optional<std::string> qos;
    std::vector<uint16_t> pkeys;
    std::vector<host::Cable> cables;  // a bond has several
    host::LldpNeighbours neighbours;
    RDMACTL_FIELDS(PortDetails, device, port, mtu, interface_mtu, pci, pcie_link, pcie_max_link,
                   numa_node, local_cpus, iommu, qos, pkeys, cables, neighbours)
};

struct StatusReply {
    StackState state = StackState::stopped;
    Verdict verdict = Verdict::undecided;
    bool started = false;    // by rdmactl, rather than by the distribution or by hand
    bool held_down = false;  // `stop` keeps modules from loading by themselves
    bool enabled = false;
    std::optional<int> responder_port;  // absent when no responder listens
    std::vector<ModuleStatus> modules;
    std::vector<host::Device> devices;
    std::vector<SmPort> sm;
    LoginLimit memlock;
    std::optional<Health> monitor;
    Findings findings;
    std::vector<PortDetails> details;  // with `verbose`
    RDMACTL_FIELDS(StatusReply, state, verdict, started, held_down, enabled, responder_port,
                   modules, devices, sm, memlock, monitor, findings, details)
};

struct WaitRequest {
    double timeout = 60;
    RDMACTL_FIELDS(WaitRequest, timeout)
};

struct WaitReply {
    bool ok = false;
    Verdict verdict = Verdict::undecided;
    Strings active_ports;
    Findings findings;
    RDMACTL_FIELDS(WaitReply, ok, verdict, active_ports, findings)
};

struct FactsRequest {
    double timeout = 15;
    RDMACTL_FIELDS(FactsRequest, timeout)
};

struct FactsReply {
    int format = 0;
    RawJson facts;
    RDMACTL_FIELDS(FactsReply, format, facts)
};

inline constexpr Method<FactsRequest, FactsReply> get_facts{
    "GetFacts", Access::anyone, 0s,
    "What the verdict on this host rests on. The keys within 'facts' may change with 'format'."};
inline constexpr Method<StatusRequest, StatusReply> status{
    "Status", Access::anyone, 15s,
    "Modules, devices, ports, subnet manager, memlock and boot state."};
inline constexpr Method<WaitRequest, WaitReply> wait{
    "Wait", Access::anyone, 15s, "Answers when Status would find no error, or at the timeout."};

}  // namespace rdmactl::api
