// What a change of master does to the ports' P_Keys. Pure functions.
#pragma once

#include "config/partitions.hpp"
#include "mad/manager.hpp"

namespace rdmactl::sm {

// By port GUID.
using PortPkeys = std::map<std::string, config::Pkeys>;

// The same ports, with what a master on the port `master` gives them from this file.
PortPkeys configured_pkeys(const PortPkeys& ports, const config::Partitions& file,
                           const std::string& master);

// Whether the files give every port the same P_Keys, whatever their names and their order.
bool have_same_members(const config::Partitions& one, const config::Partitions& other);

// The ports that had one P_Key of a partition, and get another. 0 is no membership.
struct PkeyChange {
    uint16_t before = 0;
    uint16_t after = 0;
    Strings ports;
};

struct Takeover {
    std::vector<PkeyChange> changes;  // the losses first
    // Whether the two masters have different partitions. One file, too, can change the P_Keys,
    // for its SELF is whichever port is master.
    bool files_differ = false;

    // Whether a port leaves a partition other than the default one, or becomes a limited member.
    bool cuts_off_a_tenant() const;
    // "P_Key 0x8010 removed from 2 ports, such as 0x0002c90300001234".
    std::string text() const;
};

// The GUIDs of the master that leaves, and of the one that follows it.
struct Succession {
    std::string from;
    std::string to;
};

// What the new master would do to these ports, with this file.
Takeover predict_takeover(const PortPkeys& ports, const config::Partitions& its_file,
                          const Succession& masters);

// What the new master has done. `our_file` is that of the old one, unless it cannot be read.
Takeover review_takeover(const PortPkeys& before, const PortPkeys& after,
                         const std::optional<config::Partitions>& our_file,
                         const Succession& masters);

// The remedy for a standby that differs. Either host may have the right file.
inline constexpr const char* share_partitions =
    "Give every manager the same partitions.conf, and then sweep on the master's host.";

// Who asks for a start, which decides how much it may change.
enum class Consent {
    none,        // a command, whose user can think again
    configured,  // SM_START, with nobody to ask
    forced,
};

// Warns if `ours` would change the partitions as master. Fails with Code::partition_config instead
// if it lacks the consent, but never unless one of the `others` can manage the subnet.
Result<Findings> judge_takeover(const Takeover& takeover, const config::Partitions& file,
                                const mad::Manager& ours, const std::vector<mad::Manager>& others,
                                Consent consent);

}  // namespace rdmactl::sm
