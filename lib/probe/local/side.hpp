// One end of a path, and the faults that lie within its host.
#pragma once

#include "probe/local/evidence.hpp"

namespace rdmactl::probe {

inline constexpr uint16_t roce_port = 4791;

struct Side {
    PortAdvert port;
    Address address;

    std::string title() const;
    // The one that has the address. It is empty if the port does not list it.
    host::PortInterface interface() const;
    // Where a responder listens for rdma_cm: at the `wanted` address, if the port has it. 0.2.0
    // names none, and connects to that of the probe or of the port's own IPoIB interface.
    std::optional<Address> rdma_cm_address(const std::string& wanted) const;
    api::PathEnd path_end(const host::Counters& counters) const {
        return {port.device, port.port, address.ip().gid_text(), address.text, port.lid, counters};
    }
};

std::optional<Address> parse_address(const std::string& with_prefix, const std::string& netdev);

// Those of an interface that can be parsed, for they may come from a peer.
std::vector<Address> ip_addresses(const host::PortInterface& interface);

// A fault of this end's port, firewall or routes that keeps it from reaching the address `other`.
std::optional<Finding> cause_at_end(const Side& side, const std::string& other,
                                    const Evidence& evidence);

// Whether this host's firewall refuses to let RoCE out. It sees only Soft-RoCE's packets.
bool firewall_refuses_roce(const Side& from, const host::Ip& to, int tclass);

Findings at_peer(Findings findings);

}  // namespace rdmactl::probe
