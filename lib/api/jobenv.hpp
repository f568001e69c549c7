// The settings that a job's libraries need.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

RDMACTL_ENUM(JobLibrary, nccl, ucx, openmpi, libfabric)

struct JobEnvironmentRequest {
    std::optional<JobLibrary> library;  // by default all that can use the ports
    std::optional<std::string> peer;    // keep only the rails on which a probe of it passes
    RDMACTL_FIELDS(JobEnvironmentRequest, library, peer)
};

struct JobSetting {
    std::string name;
    std::optional<std::string> value;  // absent for a variable that must not be set
    std::string reason;
    RDMACTL_FIELDS(JobSetting, name, value, reason)
};

struct JobEnvironmentReply {
    bool ok = false;
    Verdict verdict = Verdict::undecided;  // on the host, as `status` gives it
    Strings ports;
    Strings left_out;  // the rails that should work, and are down, gone or slow
    std::map<std::string, std::string> variables;  // those of `settings` that have a value
    std::vector<JobSetting> settings;
    Findings findings;
    RDMACTL_FIELDS(JobEnvironmentReply, ok, verdict, ports, left_out, variables, settings, findings)
};

inline constexpr Method<JobEnvironmentRequest, JobEnvironmentReply> get_job_environment{
    "GetJobEnvironment", Access::root, 35s,
    "The variables that point NCCL, UCX, Open MPI and libfabric at the ports that work."};

}  // namespace rdmactl::api
