// The settings of the kernel that rdma.conf decides: QoS, MTUs, and the routing of the rails.
#pragma once

#include "config/config.hpp"

namespace rdmactl::health {

// What the keys ask for. An absent one leaves things alone.
struct SetupKeys {
    std::optional<int> traffic_class;
    std::optional<int> pfc_mask;  // of one priority, or of none
    std::optional<int> mtu;
    bool rail_routing = false;
    Strings ports;
    Strings ignored_ports;
    RDMACTL_FIELDS(SetupKeys, traffic_class, pfc_mask, mtu, rail_routing, ports, ignored_ports)

    // A key whose line cannot be read keeps the value that it has in `earlier`.
    static SetupKeys of(const config::Config& config, const SetupKeys& earlier);
    bool empty() const { return !traffic_class && !pfc_mask && !mtu && !rail_routing; }
    // Whether both ask for the same under this key.
    bool agrees_with(const SetupKeys& other, config::Key key) const;
};

// In the order in which they are written. bnxt takes no PFC before ETS, and ice replaces ETS with
// its first DSCP.
RDMACTL_ENUM(SettingKind, dcbx, pause, ets, dscp, pfc, mtu, cm_class, sysctl, routes)

struct Setting {
    SettingKind kind = SettingKind::mtu;
    std::string netdev;  // empty for a setting of the port or of the host
    std::string path;    // of a sysctl, under /proc/sys/net
    int number = 0;      // the DSCP, or the index of the interface that the routes are for
    std::string port;    // DEVICE/N
    RDMACTL_FIELDS(Setting, kind, netdev, path, number, port)

    // An interface keeps its settings when its port gets another name.
    bool is(const Setting& other) const;
    config::Key key() const;
    // Whether writing it may take the link down, or changes the size of its packets.
    bool disturbs() const { return kind <= SettingKind::mtu; }
    std::string subject() const;
    std::string title() const;  // "the MTU", "arp_ignore"
    std::string describe(const std::string& value) const;
};

// Why a setting is not what rdma.conf says.
RDMACTL_ENUM(Obstacle,
             none,         // the daemon is about to write it
             not_applied,  // there has been no reload since the key was edited
             deferred,     // a reload has found the port in use
             in_use,       // it was lost, and the port is in use
             unsupported,  // the kernel has no such setting here
             negotiated,   // the firmware owns it
             failed, put_back)

struct UnmetSetting {
    Setting setting;
    std::string actual;  // both as Setting::describe() gives them
    std::string wanted;
    Obstacle obstacle = Obstacle::none;
    std::string cause;   // why it has failed, or who is likely to have put it back
    std::string driver;  // of the port
    RDMACTL_FIELDS(UnmetSetting, setting, actual, wanted, obstacle, cause, driver)
};

struct SetupFacts {
    Strings ports;  // that the keys apply to
    std::vector<UnmetSetting> unmet;
    bool reload_disturbs = false;  // a link that the daemon by itself would leave alone
    RDMACTL_FIELDS(SetupFacts, ports, unmet, reload_disturbs)
};

}  // namespace rdmactl::health
