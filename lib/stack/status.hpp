// Reading the state of the stack. Nothing here loads a module or opens a device.
#pragma once

#include "api/status.hpp"
#include "host/catalogue.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

Result<api::StatusReply> status(const Call& call);
Result<api::WaitReply> wait(const api::WaitRequest& request, const Call& call);

// Modules and devices, and the ports if there are any.
Findings check_health(const Root& root, const config::Config& config,
                      const std::vector<host::Device>& devices,
                      const std::vector<host::WantedModule>& wanted);
bool is_enabled(const Root& root);

}  // namespace rdmactl::stack
