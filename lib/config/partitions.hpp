// opensm's partitions.conf, read as opensm 3.3 reads it. On any error opensm drops every partition,
// and makes all ports full members of the default one.
#pragma once

#include "config/opensm_conf.hpp"

namespace rdmactl::config {

inline constexpr uint16_t default_pkey = 0x7fff;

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
};

struct Partitions {
    std::string path;                   // empty when there is no file
    std::vector<Partition> partitions;  // the default one first
    Findings warnings;                  // about what opensm accepts in silence
};

// Code::partition_config for what opensm would reject, or might.
Result<Partitions> parse_partitions(const std::string& path, std::string_view text);
// The file that the site's opensm.conf names, which must exist, or else the usual one if there is
// one.
Result<Partitions> load_partitions(const Root& root, const OpensmConf& site);

}  // namespace rdmactl::config
