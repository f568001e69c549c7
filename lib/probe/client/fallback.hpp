// Probing an ibv_rc_pingpong server, on a host that has no responder.
#pragma once

#include "probe/client/client.hpp"

namespace rdmactl::probe {

// The server has accepted `socket`. `ports` are the local ones to choose from.
HostResult probe_stock_server(int socket, const std::vector<PortAdvert>& ports, Qos configured,
                              const api::ProbeRequest& request, Deadline deadline);

}  // namespace rdmactl::probe
