// From the keys and the state of the network to what must be written. These functions are pure.
#pragma once

#include "health/setup/state.hpp"

namespace rdmactl::health {

enum class Occasion {
    command,  // a start or a reload that somebody has asked for
    boot,     // the default route may be yet to come
    upkeep,   // the daemon's own check, when an interface or its device may be gone for a moment
};

struct SettingChange {
    Setting setting;
    std::string from;  // both as NetworkState::value_of() gives them
    std::string to;
    bool takes_back = false;  // no key asks for it any more
    Obstacle obstacle = Obstacle::none;
};

struct Differences {
    std::vector<SettingChange> changes;
    std::vector<Setting> wanted;  // whether or not they are met
    Strings ports;                // that the keys apply to
    Strings uplink_ports;         // left alone, because they carry the default route
    Strings waiting_ports;        // whose link is left alone, because they may yet get that route
    Strings uplinks;              // this and the next are for the ledger
    Strings admitted;
};

Differences find_differences(const NetworkState& state, const SetupKeys& keys, const Ledger& ledger,
                             Occasion occasion);

// Those that the keys ask for. A key that the ledger lacks has not been applied.
SetupFacts describe_differences(const Differences& differences, const NetworkState& state,
                                const SetupKeys& keys, const Ledger& ledger);

}  // namespace rdmactl::health
