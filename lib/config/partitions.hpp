// opensm's partitions.conf, read as opensm 3.3 reads it. On any error opensm drops every partition,
// and makes all ports full members of the default one.
#pragma once

#include "config/opensm_conf.hpp"

namespace rdmactl::config {

inline constexpr uint16_t default_pkey = 0x7fff;
inline constexpr uint16_t full_member = 0x8000;

// A port's P_Keys in ascending order, one for each of its partitions.
using Pkeys = std::vector<uint16_t>;

// Of a P_Key table. A port that is both a full and a limited member counts as a full one.
Pkeys effective_pkeys(const std::vector<uint16_t>& table);

RDMACTL_ENUM(Membership, limited, full, both)

enum class MemberKind { all, adapters, switches, routers, manager, port };

struct PartitionMember {
    MemberKind kind = MemberKind::port;
    uint64_t guid = 0;
    Membership membership = Membership::limited;
};

struct Partition {
    std::string name;
    uint16_t pkey = 0;                     // without the bit of membership
    std::vector<PartitionMember> members;  // of those that cover a port, the last one wins

    // Of an adapter's port.
    std::optional<Membership> membership_of(uint64_t guid, bool is_master) const;
};

struct Partitions {
    std::string path;                   // empty when there is no file
    std::vector<Partition> partitions;  // the default one first
    Findings warnings;                  // about what opensm accepts in silence

    // What a master with this file gives an adapter's port.
    Pkeys pkeys_of(uint64_t guid, bool is_master) const;
};

// Code::partition_config for what opensm would reject, or might.
Result<Partitions> parse_partitions(const std::string& path, std::string_view text);
// The file that the site's opensm.conf names, which must exist, or else the usual one if there is
// one.
Result<Partitions> load_partitions(const Root& root, const OpensmConf& site);

}  // namespace rdmactl::config
