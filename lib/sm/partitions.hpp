// partitions.conf beside what the ports have. Pure functions.
#pragma once

#include "api/sm.hpp"
#include "mad/topology.hpp"

namespace rdmactl::sm {

using PkeyTables = std::map<mad::PortId, std::vector<uint16_t>>;

// `file` is absent when it cannot be read, or another host's decides.
api::PartitionsReply compare_partitions(const std::optional<config::Partitions>& file,
                                        const mad::Topology& topology, const PkeyTables& tables);

}  // namespace rdmactl::sm
