// A whole probe of one host, in this process.
#pragma once

#include "probe/local/ports.hpp"

namespace rdmactl::probe {

struct HostResult {
    Findings findings;  // its paths' too
    std::vector<api::Path> paths;
    std::optional<double> reached_others_s_ago;
    RDMACTL_FIELDS(HostResult, findings, paths, reached_others_s_ago)

    // What has kept every rail from being tried is an error.
    void fail_without_paths() {
        if (!paths.empty()) return;
        for (auto& finding : findings) finding.severity = Severity::error;
    }
};

// What a fabric's quality of service goes by.
struct Qos {
    int sl = 0;
    int tclass = 0;

    // With rdma.conf's values in this object: `sl` applies only to InfiniBand, and `tclass` only to
    // Ethernet. A value in the request applies to any port, and wins.
    Qos for_port(const PortAdvert& port, const api::ProbeRequest& request) const {
        const bool infiniband = port.transport == host::Transport::infiniband;
        return {request.tuning.service_level.value_or(infiniband ? sl : 0),
                request.tclass.value_or(infiniband ? 0 : tclass)};
    }
};

// This host, as the one that probes.
struct Caller {
    std::vector<PortAdvert> ports;
    Strings chosen;  // the labels of those to probe from
    uint16_t responder_port = 0;
    Qos configured;
};

// One of the sessions that try a host's rails side by side. It takes every `count`th rail.
struct Lane {
    size_t index = 0;
    size_t count = 1;
};

// With `request.loopback`, the host is this one and the responder a child process.
HostResult probe_host(const std::string& host, const Caller& caller,
                      const api::ProbeRequest& request, Deadline deadline);

// Gives each fix for the peer this host, and any other fix none. It replaces whatever host the peer
// has named. The text of a remedy stays the bare command.
void set_host_of_fixes(HostResult& result, const std::string& peer);

// driver.cpp: a session with the responder that `socket` is connected to.
HostResult run_session(Fd socket, const Caller& caller, const api::ProbeRequest& request,
                       Deadline overall, Lane lane = {});

// fallback.cpp: the same with an ibv_rc_pingpong server. `ports` are the local ones to choose from.
HostResult probe_stock_server(int socket, const std::vector<PortAdvert>& ports, Qos configured,
                              const api::ProbeRequest& request, Deadline deadline);

}  // namespace rdmactl::probe
