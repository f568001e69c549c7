// ping.
#pragma once

#include "base/deadline.hpp"
#include "host/network.hpp"

namespace rdmactl::probe {

// An empty `netdev` leaves the way to the routing tables.
// Code::not_permitted for a user other than root whom net.ipv4.ping_group_range leaves out.
Result<> ping(const host::Ip& to, const std::string& netdev, Deadline deadline);

}  // namespace rdmactl::probe
