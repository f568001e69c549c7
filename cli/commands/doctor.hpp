// The options that `snapshot` shares with `doctor`.
#pragma once

#include "api/doctor.hpp"
#include "cli/options.hpp"

namespace rdmactl::cli {

std::vector<Option> doctor_options(api::DoctorRequest& request);

}  // namespace rdmactl::cli
