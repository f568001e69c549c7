// The width and speed of a link, and the best that its two ends allow.
#pragma once

#include "mad/smp.hpp"

namespace rdmactl::mad {

RDMACTL_ENUM(Speed, sdr, ddr, qdr, fdr, edr, hdr, ndr)

struct LinkMode {
    int lanes = 0;
    Speed speed = Speed::sdr;
    RDMACTL_FIELDS(LinkMode, lanes, speed)

    double gbps() const;       // as sysfs gives it
    std::string text() const;  // "4X EDR"
};

struct Link {
    LinkMode active;
    LinkMode possible;
    RDMACTL_FIELDS(Link, active, possible)

    bool is_slow() const { return active.gbps() < possible.gbps(); }
};

// One end of a cable.
struct LinkEnd {
    Payload port_info{};
    Payload management_port{};  // the PortInfo with its capabilities: on a switch, that of port 0
};

Link link_between(const LinkEnd& local, const LinkEnd& remote);

}  // namespace rdmactl::mad
