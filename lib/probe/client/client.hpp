// A whole probe of one host, in this process.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

struct HostResult {
    Findings findings;  // its paths' too
    std::vector<api::Path> paths;
    RDMACTL_FIELDS(HostResult, findings, paths)
};

struct Caller {
    std::vector<PortAdvert> ports;
    Strings chosen;  // the labels of those to probe from
    uint16_t responder_port = 0;
};

// With `request.loopback`, the host is this one and the responder a child process.
HostResult probe_host(const std::string& host, const Caller& caller,
                      const api::ProbeRequest& request, Deadline deadline);

}  // namespace rdmactl::probe
