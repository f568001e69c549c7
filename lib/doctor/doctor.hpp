// Names the cause of a fault. It changes nothing, loads no module, and needs no daemon.
#pragma once

#include "api/doctor.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

Result<api::DoctorReply> examine(const api::DoctorRequest& request, const Call& call);

}  // namespace rdmactl::doctor
