// The state of the stack on one screen.
#pragma once

#include "api/memlock.hpp"
#include "api/monitor.hpp"
#include "api/sm.hpp"
#include "host/devices.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(StackState, stopped, degraded, running)

struct ModuleStatus {
    std::string name;
    bool loaded = false;
    RDMACTL_FIELDS(ModuleStatus, name, loaded)
};

struct StatusReply {
    StackState state = StackState::stopped;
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
    RDMACTL_FIELDS(StatusReply, state, started, held_down, enabled, responder_port, modules,
                   devices, sm, memlock, monitor, findings)
};

struct WaitRequest {
    double timeout = 60;
    RDMACTL_FIELDS(WaitRequest, timeout)
};

struct WaitReply {
    bool ok = false;
    Strings active_ports;
    Findings findings;
    RDMACTL_FIELDS(WaitReply, ok, active_ports, findings)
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
inline constexpr Method<Empty, StatusReply> status{
    "Status", Access::anyone, 15s,
    "Modules, devices, ports, subnet manager, memlock and boot state."};
inline constexpr Method<WaitRequest, WaitReply> wait{
    "Wait", Access::anyone, 15s, "Answers when Status would find no error, or at the timeout."};

}  // namespace rdmactl::api
