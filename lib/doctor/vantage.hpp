// Where a check stands: in the identity, limits, cgroup and namespaces of whoever is judged.
#pragma once

#include <sys/resource.h>

#include "api/doctor.hpp"
#include "base/account.hpp"
#include "varlink/call.hpp"

namespace rdmactl::doctor {

// For an ordinary caller all of it is absent: the caller is already there.
struct Vantage {
    std::optional<Account> account;
    std::optional<rlimit> memlock;
    std::optional<pid_t> neighbour;  // whose cgroup and namespaces are joined
    std::string slice;               // the cgroup to judge, where there is no process to join
    Findings remarks;
};

Result<Vantage> find_vantage(const api::DoctorRequest& request, const Call& call);

// Moves the calling process there, for good.
Result<> enter(const Vantage& vantage);

}  // namespace rdmactl::doctor
