// The roles of rdmactl-probe besides probing.
#pragma once

#include "api/probe.hpp"

namespace rdmactl::probe {

// Answers probes on the socket that systemd passes, until it is stopped.
Result<> respond();

// Prints what ibv_rc_pingpong prints, or one JSON document.
Result<> pingpong(const api::PingpongRequest& request);

}  // namespace rdmactl::probe
