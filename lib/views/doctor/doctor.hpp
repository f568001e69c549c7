// Names the cause of a fault. It changes nothing, loads no module, and needs no daemon.
#pragma once

#include "api/doctor.hpp"
#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

enum class Depth { everything, what_jobs_need };

// Reads the host, and tests it with traffic, by the call's deadline. It starts from `observed` if
// the caller has already looked.
Result<health::Facts> gather_facts(const api::DoctorRequest& request, Depth depth, const Call& call,
                                   const std::optional<health::Facts>& observed = {});

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& call);

}  // namespace rdmactl::doctor
