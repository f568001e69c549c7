// What the probe, the fabric's rules and mesh need to know of a code.
#pragma once

#include <array>

#include "base/text.hpp"

namespace rdmactl {

// A probe sees this fault on the host itself, and does not infer it from lost traffic. So one
// failing pair is enough to blame that host.
inline bool is_seen_on_host(Code code) {
    return contains(
        std::array{Code::module_not_loaded, Code::module_blocked, Code::module_missing,
                   Code::module_failed, Code::no_device, Code::provider_missing,
                   Code::device_node_missing, Code::device_node_denied, Code::device_hidden,
                   Code::memlock_low, Code::cgroup_limit, Code::port_down, Code::library_shadowed,
                   Code::rdma_disabled, Code::netdev_enslaved},
        code);
}

// This may concern only the two ports that were tried, so another port of the peer may work.
inline bool depends_on_pairing(Code code) {
    return contains(std::array{Code::rdma_traffic_blocked, Code::route_mismatch, Code::no_address,
                               Code::pkey_mismatch, Code::neighbour_wrong, Code::netdev_enslaved,
                               Code::unknown},
                    code);
}

// Packets were sent and did not arrive, which may depend on their traffic class or service level.
inline bool is_lost_traffic(Code code) {
    return code == Code::rdma_traffic_blocked || code == Code::large_frames_dropped ||
           code == Code::packet_loss;
}

// This is about how the fabric is set up. A faulty link neither causes it nor follows from it.
inline bool is_fabric_setup(Code code) {
    return contains(std::array{Code::drift, Code::link_moved, Code::sm_conflict,
                               Code::pkey_mismatch, Code::cm_unreachable},
                    code);
}

// A walk of the fabric that finds this may have missed nodes.
inline bool cuts_walk_short(Code code) {
    return code == Code::timeout || code == Code::node_silent || code == Code::duplicate_guid;
}

}  // namespace rdmactl
