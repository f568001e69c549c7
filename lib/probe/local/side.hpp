// One end of a path, and the faults that lie within its host.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

struct Side {
    PortAdvert port;
    Address address;

    std::string title() const;
    // Where a responder listens for rdma_cm. On InfiniBand that is the `wanted` IPoIB address, if
    // the port has it. 0.2.0 names none, and connects to that of the port's own interface.
    std::optional<Address> rdma_cm_address(const std::string& wanted) const;
    api::PathEnd path_end(const host::Counters& counters) const {
        return {port.device, port.port, address.ip().gid_text(), address.text, port.lid, counters};
    }
};

std::optional<Address> parse_address(const std::string& with_prefix, const std::string& netdev);

// A fault of this end's port, firewall or routes that keeps it from reaching the address `other`.
std::optional<Finding> cause_at_end(const Side& side, const std::string& other,
                                    const Evidence& evidence);

// Whether this host's firewall refuses to let RoCE out. It sees only Soft-RoCE's packets.
bool firewall_refuses_roce(const Side& from, const host::Ip& to, int tclass);

Findings at_peer(Findings findings);

}  // namespace rdmactl::probe
