// Why nothing passes between two IP addresses, from what both ends found. Pure functions.
#pragma once

#include "probe/local/side.hpp"

namespace rdmactl::probe {

struct IpEnd {
    const Side& side;
    const Evidence& evidence;
};

// A fault of an address, a route, a neighbour entry or a queue at either end, if there is one.
std::optional<Finding> cause_on_ip_path(const IpEnd& local, const IpEnd& peer);
std::optional<Finding> stuck_queue(const IpEnd& local, const IpEnd& peer);
// For a path that drops only long packets.
std::optional<Finding> narrow_route(const IpEnd& local, const IpEnd& peer);

// A sentence for a remedy, with a space before it. Empty if neither end has firewall rules.
std::string firewall_hint(const Evidence& local, const Evidence& peer);

}  // namespace rdmactl::probe
