// The methods of api/fabric.hpp that only read the fabric.
#pragma once

#include "api/fabric.hpp"
#include "varlink/call.hpp"

namespace rdmactl::fabric {

Result<api::FabricReply> scan(const api::FabricRequest& request, const Call& call);
Result<api::FabricPathReply> path(const api::FabricPathRequest& request, const Call& call);
Result<api::FabricRoutesReply> routes(const Empty& request, const Call& call);
Result<api::SaveFabricReply> save(const api::ChangeRequest& request, const Call& call);
Result<api::SaveFabricReply> forget(const api::ChangeRequest& request, const Call& call);

// What is wrong with the links from a local port to a LID, and back. Their counters are read before
// and after `send_traffic`.
Result<api::FabricPathReply> examine_path(const std::string& port, int lid,
                                          const std::function<void()>& send_traffic,
                                          const Call& call);

}  // namespace rdmactl::fabric
