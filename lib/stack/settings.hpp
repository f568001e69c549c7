// The changes that only edit files, and so can be made in an image as well as on this host.
#pragma once

#include "api/config.hpp"
#include "api/stack.hpp"
#include "varlink/call.hpp"

namespace rdmactl::stack {

Result<api::ChangeReply> enable(const api::ChangeRequest& request, const Call& call);
Result<api::ChangeReply> disable(const api::ChangeRequest& request, const Call& call);

Result<api::ConfigReply> get_config(const api::GetConfigRequest& request, const Call& call);
Result<api::ConfigReply> set_config(const api::SetConfigRequest& request, const Call& call);
Result<api::ConfigReply> unset_config(const api::UnsetConfigRequest& request, const Call& call);

}  // namespace rdmactl::stack
