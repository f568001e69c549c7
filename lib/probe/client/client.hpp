// A whole probe of one host, in this process.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

struct HostResult {
    Findings findings;  // its paths' too
    std::vector<api::Path> paths;
    std::optional<double> reached_others_s_ago;
    RDMACTL_FIELDS(HostResult, findings, paths, reached_others_s_ago)
};

// What a fabric's quality of service goes by.
struct Qos {
    int sl = 0;
    int tclass = 0;

    // Takes this for rdma.conf's values, each of which is for one link layer. The request's win.
    Qos for_port(const PortAdvert& port, const api::ProbeRequest& request) const {
        const bool infiniband = port.transport == host::Transport::infiniband;
        return {request.tuning.service_level.value_or(infiniband ? sl : 0),
                request.tclass.value_or(infiniband ? 0 : tclass)};
    }
};

struct Caller {
    std::vector<PortAdvert> ports;
    Strings chosen;  // the labels of those to probe from
    uint16_t responder_port = 0;
    Qos configured;
};

// With `request.loopback`, the host is this one and the responder a child process.
HostResult probe_host(const std::string& host, const Caller& caller,
                      const api::ProbeRequest& request, Deadline deadline);

}  // namespace rdmactl::probe
