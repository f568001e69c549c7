// `doctor` as a view of the facts: one row for each check.
#pragma once

#include "api/doctor.hpp"
#include "health/facts.hpp"

namespace rdmactl::doctor {

api::DoctorReply checklist(const health::Facts& facts);

// Whether a fault is known that any probe would only run into.
bool is_traffic_hopeless(const health::Facts& facts);

}  // namespace rdmactl::doctor
