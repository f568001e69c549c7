// Data center bridging and global pause, as an Ethernet driver has them. Any of these may ask the
// firmware under the lock of all network settings, so none may go to an adapter that is silent.
#pragma once

#include "base/reflect.hpp"
#include "host/netlink.hpp"

namespace rdmactl::host {

inline constexpr int dscp_count = 64;
inline constexpr int priority_count = 8;

inline int dscp_of(int traffic_class) {
    return (traffic_class & 0xff) >> 2;
}

inline int default_priority(int dscp) {
    return dscp / (dscp_count / priority_count);
}

// Which field of a packet decides its priority: the VLAN tag's, or the IP header's.
RDMACTL_ENUM(Trust, pcp, dscp)

// Enhanced transmission selection: the traffic classes of the adapter, and their shares.
struct Ets {
    std::vector<int> classes;     // by priority
    std::vector<int> algorithms;  // by class, as IEEE_8021QAZ_TSA_ values
    std::vector<int> percent;     // by class
    RDMACTL_FIELDS(Ets, classes, algorithms, percent)
};

struct Dcb {
    int dcbx = 0;                 // DCB_CAP_DCBX_ bits; 0 if the driver does not say
    std::optional<int> pfc_mask;  // bit N is priority N
    std::optional<Ets> ets;
    std::map<int, std::vector<int>> priorities;  // of each DSCP that has an entry
    std::optional<Trust> trust;                  // where the driver has a table for that

    // Whether the firmware takes the settings from the switch.
    bool is_negotiated() const;
};

// Empty for a driver that has no DCB.
Dcb read_dcb(const std::string& netdev);
// Takes the answer to DCB_CMD_IEEE_GET.
Dcb parse_dcb(const Attributes& answer);

// The message of each error is only that of the errno.
Result<> set_dcbx(const std::string& netdev, int mode);
Result<> set_ets(const std::string& netdev, const Ets& ets);
Result<> set_pfc(const std::string& netdev, int mask);
// With no priorities, the DSCP loses its entry.
Result<> set_dscp_priorities(const std::string& netdev, int dscp,
                             const std::vector<int>& priorities);

struct Pause {
    bool rx = false;
    bool tx = false;
    bool autoneg = false;
    RDMACTL_FIELDS(Pause, rx, tx, autoneg)
};

std::optional<Pause> read_pause(const std::string& netdev);
Result<> set_pause(const std::string& netdev, const Pause& pause);

}  // namespace rdmactl::host
