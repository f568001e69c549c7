// Chooses the ports that a job should use.
#pragma once

#include "api/jobenv.hpp"
#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::jobenv {

// With a path among the facts, only the ports on which it passed.
api::JobEnvironmentReply describe(const health::Facts& facts,
                                  std::optional<api::JobLibrary> library);

Result<api::JobEnvironmentReply> get_environment(const api::JobEnvironmentRequest& request,
                                                 const Call& call);

}  // namespace rdmactl::jobenv
