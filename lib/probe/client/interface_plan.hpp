// Which IP interfaces of two paired ports belong together, and how far they get before anything is
// sent: the steps `link` and `address`. Pure functions.
#pragma once

#include "probe/client/pairing.hpp"

namespace rdmactl::probe {

struct InterfacePlan {
    api::InterfacePath path;
    // What to try, if its step is `route`. The peer's port need not be the paired one.
    Side local;
    Side peer;

    bool is_to_be_tried() const { return path.step == api::InterfaceStep::route; }
};

// All ports of the two hosts, for they may keep an address on different rails.
struct HostPorts {
    std::vector<PortAdvert> local;
    std::vector<PortAdvert> peer;
};

// One for each interface that has an address, or whose counterpart has one, and for each family of
// addresses that they share. With --pkey, only those of that partition.
std::vector<InterfacePlan> plan_interfaces(const Pairing& pairing, const HostPorts& all,
                                           const api::ProbeRequest& request,
                                           const HasRoute& has_route);

}  // namespace rdmactl::probe
