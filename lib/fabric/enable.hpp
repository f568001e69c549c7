// Switching a disabled InfiniBand port of this host on. The ibportstate of rdma-core 56 cannot open
// such a port.
#pragma once

#include "api/fabric.hpp"
#include "varlink/call.hpp"

namespace rdmactl::fabric {

Result<api::EnablePortReply> enable_port(const api::EnablePortRequest& request, const Call& call);

}  // namespace rdmactl::fabric
