// Which local port should talk to which port of the peer. Pure functions.
#pragma once

#include <functional>

#include "probe/local/side.hpp"

namespace rdmactl::probe {

// Why two ports are expected to reach each other, the best reason first.
enum class Affinity { same_subnet, routed, none };

struct Pairing {
    Side local;
    Side peer;
    uint32_t peer_port = 0;  // indexes into the peer's list of ports
    uint32_t peer_address = 0;
    Affinity affinity = Affinity::none;
};

// The ways in which one local port may reach the peer, the likeliest first. One is enough.
struct PathPlan {
    std::vector<Pairing> candidates;
    // The faults of the peer's port that this port would normally use, if that one cannot be.
    Findings peer_problems;
};

struct PortPairing {
    std::vector<PathPlan> plans;
    Findings findings;      // about ports that cannot even be tried
    Findings dead_at_peer;  // the faults of its ports that a probe from there would report
};

using HasRoute = std::function<bool(const Address& from, const Address& to)>;

// `chosen` holds the labels of the local ports to probe. If the peer was `dialled` at an address of
// one of its ports, as on a VLAN, that is the one to test.
PortPairing pair_ports(const std::vector<PortAdvert>& local, const std::vector<PortAdvert>& peer,
                       const Strings& chosen, const api::ProbeRequest& request,
                       const HasRoute& has_route, const host::Ip& dialled = {});

struct PkeyIndexes {
    uint16_t local = 0;
    uint16_t peer = 0;
};
// A partition of which both are members, one of them a full one. Else Code::pkey_mismatch.
Result<PkeyIndexes> common_partition(const PortAdvert& local, const PortAdvert& peer,
                                     std::optional<int> wanted);

}  // namespace rdmactl::probe
