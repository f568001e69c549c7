// A finding names one cause, whose fault it is, the evidence and a remedy.
#pragma once

#include "base/error.hpp"

namespace rdmactl {

// An error means that work on this host is failing or will fail.
RDMACTL_ENUM(Severity, error, warning)
// `fabric` is for a fault that every host shares.
RDMACTL_ENUM(Where, local, peer, path, fabric)

// Undecided is for want of proof either way. It never drains a node, and never resumes one.
RDMACTL_ENUM(Verdict, healthy, unhealthy, undecided)

struct Finding {
    Code code = Code::unknown;
    Severity severity = Severity::error;
    Where where = Where::local;
    std::string message;
    Remedy remedy;
    // What it is about, so that no code has to search the message.
    std::optional<std::string> port;  // DEVICE/N: the peer's if `where` is peer, else this host's
    std::optional<std::string> key;   // of rdma.conf
    RDMACTL_FIELDS(Finding, code, severity, where, message, remedy, port, key)

    bool operator==(const Finding&) const = default;
    bool is_error() const { return severity == Severity::error; }
};
using Findings = std::vector<Finding>;

Finding error_finding(Code code, std::string message, Remedy remedy = {});
Finding warning_finding(Code code, std::string message, Remedy remedy = {});
Finding to_finding(const Error& error, Severity severity = Severity::error);
Error to_error(const Finding& finding);

// Warnings alone leave a result healthy.
bool has_error(const Findings& findings);
bool has_code(const Findings& findings, Code code);
void put_errors_first(Findings& findings);
Findings as_warnings(Findings findings);

}  // namespace rdmactl
