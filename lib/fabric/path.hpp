// The routes between ports, and the faults along them. Pure functions.
#pragma once

#include "fabric/links.hpp"

namespace rdmactl::fabric {

// The ports that a LID, a GUID, a node's name or a host's name stands for, in order of their names.
std::vector<PortId> find_ports(const Topology& topology, const std::string& name);

struct Trace {
    std::vector<mad::Cable> cables;  // each from the sending port to the receiving one
    api::FabricPathReply reply;
};

// Follows the switches' `forwarding` tables, which must have been read.
Trace trace(const Topology& topology, PortId from, PortId to);

// Those of the findings that are about one of these cables.
api::FabricFindings findings_along(const Topology& topology, const std::vector<mad::Cable>& cables,
                                   api::FabricFindings findings);

// A probe's findings, with the faults of its path's links in the place of what they caused.
Findings with_causes(Findings symptoms, const api::FabricFindings& along);

// Two ports by GUID, and whether a probe between them was bad.
struct ProbedPath {
    std::string from;
    std::string to;
    bool is_bad = false;
};

// A link or a switch that bad paths share and good ones avoid.
struct SharedPart {
    std::vector<api::LinkEnd> ends;  // two for a link, and one for a switch
    std::vector<size_t> paths;       // the bad ones, by index
    size_t others = 0;               // links that exactly the same paths cross
};

std::vector<SharedPart> find_shared_parts(const Topology& topology,
                                          const std::vector<ProbedPath>& paths);

// What GetFabricRoutes carries.
struct Routes {
    std::vector<Topology> subnets;
    RDMACTL_FIELDS(Routes, subnets)
};

}  // namespace rdmactl::fabric
