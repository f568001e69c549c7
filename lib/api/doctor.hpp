// Finding the cause of a fault.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

struct DoctorRequest {
    std::optional<std::string> host;
    std::optional<std::string> user;
    std::optional<std::string> unit;
    std::optional<int64_t> need_bytes;
    std::optional<double> max_rtt_us;
    double timeout = 25;
    RDMACTL_FIELDS(DoctorRequest, host, user, unit, need_bytes, max_rtt_us, timeout)
};

RDMACTL_ENUM(Verdict, skipped, ok, warning, failed)

struct CheckResult {
    std::string name;
    Verdict verdict = Verdict::skipped;
    std::string detail;
    RDMACTL_FIELDS(CheckResult, name, verdict, detail)
};

struct DoctorReply {
    bool ok = true;
    bool complete = true;  // false if something could not be checked
    std::vector<CheckResult> checks;
    Findings findings;  // the most fundamental cause first
    RDMACTL_FIELDS(DoctorReply, ok, complete, checks, findings)
};

inline constexpr Method<DoctorRequest, DoctorReply> doctor{
    "Doctor", Access::root, 2s, "Walks the stack from the bottom, and names the cause of a fault."};

}  // namespace rdmactl::api
