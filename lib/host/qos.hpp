// How a RoCE port treats each class of traffic. What cannot be read is absent.
#pragma once

#include "host/dcb.hpp"
#include "host/devices.hpp"

namespace rdmactl::host {

// Of one physical interface. Bit N of a mask is priority N.
struct NetdevQos {
    std::string netdev;
    std::optional<int> pfc_mask;
    std::optional<Trust> trust;
    std::vector<int> priorities;  // by DSCP; empty if no DSCP has been given one
    bool negotiated = false;      // the firmware takes the settings from the switch, by DCBX
    std::optional<bool> global_pause;
    std::optional<int> ecn_mask;
    RDMACTL_FIELDS(NetdevQos, netdev, pfc_mask, trust, priorities, negotiated, global_pause,
                   ecn_mask)

    int priority_of(int dscp) const;
    std::string pfc_text() const;  // "off", "priority 3" or "priorities 3, 4"
    // The DSCPs that do not have their default priority, as "26:5"; or "default".
    std::string map_text() const;
    Strings moved_dscps() const;  // "DSCP:PRIORITY" for each that is not at its default
};

struct PortQos {
    std::vector<NetdevQos> netdevs;   // the port's own, or the members of its bond
    std::optional<int> forced_class;  // overrides what programs ask for
    std::optional<int> cm_class;      // the default of rdma_cm
    bool ignores_congestion = false;  // it has had notifications of it, and has heeded none
    RDMACTL_FIELDS(PortQos, netdevs, forced_class, cm_class, ignores_congestion)
};

PortQos read_qos(const Root& root, const Device& device, const Port& port);
void apply_dcb(NetdevQos& qos, const Dcb& dcb);

}  // namespace rdmactl::host
