// The identity, limits, cgroup and namespaces in which doctor checks access to the devices.
#pragma once

#include "api/doctor.hpp"
#include "base/account.hpp"
#include "health/sources.hpp"

namespace rdmactl::doctor {

// What a check does once it is in the context.
enum class Work {
    reading,  // system calls alone: it starts no program, and loads no library or module of NSS
    running,  // it starts programs
};

// For an ordinary caller most of it is absent: the caller's own process is the one to check.
struct ProcessContext {
    std::optional<Account> account;
    std::optional<Error> account_error;  // why the account cannot stand in for the devices' users
    std::vector<int64_t> memlock;        // the soft and the hard limit
    std::optional<pid_t> beside;         // a process of the service
    std::string slice;                   // the cgroup to check, where there is no process to join
    std::optional<Error> unit_error;     // why the service could not be joined, or only in part
    std::map<std::string, std::string> job_variables;  // the service's, or else the caller's
    bool is_in_kernel = false;  // the service is active with no process, as an NFS server is
    std::optional<health::ImageHints> image;  // if the process has a root of its own
    RDMACTL_FIELDS(ProcessContext, account, account_error, memlock, beside, slice, unit_error,
                   job_variables, is_in_kernel, image)

    // Changes this process for good. Programs and libraries are the service's only if it has the
    // host's root and its privilege covers the account. Otherwise they are the host's, in the
    // service's cgroup and network.
    Result<> enter(Work work) const;
};

Result<ProcessContext> find_context(const api::DoctorRequest& request, const Call& call);

// The source, read by a process that has entered the context.
health::Source within(const ProcessContext& context, Work work, health::Source source);

}  // namespace rdmactl::doctor
