// Finds the rails that are on another switch than their like, by the hosts' LLDP neighbours.
#pragma once

#include "finding/finding.hpp"
#include "host/lldp.hpp"

namespace rdmactl::cluster {

struct Uplink {
    std::string port;  // DEVICE/N
    host::LldpNeighbour neighbour;
};

struct HostUplinks {
    std::string host;
    std::map<std::string, Uplink> rails;  // by a key that is the same on hosts of one kind
    bool is_reference = false;            // it is known to be cabled right
};

// Of hosts of one kind, in the order of their nodeset.
Findings find_miscabled(const std::vector<HostUplinks>& hosts);

}  // namespace rdmactl::cluster
