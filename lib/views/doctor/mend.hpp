// `doctor --fix`: carries out the fixes that are safe, and looks again.
#pragma once

#include "api/doctor.hpp"

namespace rdmactl::doctor {

struct Mender {
    std::function<Result<api::DoctorReply>(const api::DoctorRequest&)> examine;
    std::function<Result<>(const Strings& argv)> run;
    std::function<void()> await_ports;
};

// Whether its fix is for this host, is ours to make, lasts a reboot and disturbs no job.
bool is_safe_to_fix(const Finding& finding);

Result<api::FixReply> mend(const api::DoctorRequest& request, bool dry_run, const Mender& mender);

}  // namespace rdmactl::doctor
