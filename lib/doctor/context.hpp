// The identity, limits, cgroup and namespaces in which doctor checks access to the devices.
#pragma once

#include "api/doctor.hpp"
#include "base/account.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

// For an ordinary caller most of it is absent: the caller's own process is the one to check.
struct ProcessContext {
    std::optional<Account> account;
    std::vector<int64_t> memlock;     // the soft and the hard limit
    std::optional<pid_t> beside;      // a process of the service
    std::string slice;                // the cgroup to check, where there is no process to join
    std::optional<Error> unit_error;  // why the service could not be joined
    std::map<std::string, std::string> environment;    // what decides the service's libraries
    std::map<std::string, std::string> job_variables;  // the service's, or else the caller's
    RDMACTL_FIELDS(ProcessContext, account, memlock, beside, slice, unit_error, environment,
                   job_variables)

    // Changes this process for good.
    Result<> enter() const;
};

Result<ProcessContext> find_context(const api::DoctorRequest& request, const Call& call);

}  // namespace rdmactl::doctor
