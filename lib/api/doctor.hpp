// Finding the cause of a fault.
#pragma once

#include "api/method.hpp"

namespace rdmactl::api {

struct DoctorRequest {
    std::optional<std::string> host;
    std::optional<std::string> user;
    std::optional<std::string> unit;
    std::optional<int> pid;
    std::optional<int64_t> need_bytes;
    std::optional<double> max_rtt_us;
    double timeout = 25;
    RDMACTL_FIELDS(DoctorRequest, host, user, unit, pid, need_bytes, max_rtt_us, timeout)
};

RDMACTL_ENUM(CheckState, skipped, ok, warning, failed)

struct CheckResult {
    std::string name;
    CheckState verdict = CheckState::skipped;
    std::string detail;
    RDMACTL_FIELDS(CheckResult, name, verdict, detail)
};

struct DoctorReply {
    bool ok = true;
    Verdict verdict = Verdict::undecided;
    bool complete = true;  // false if something could not be checked
    std::vector<CheckResult> checks;
    Findings findings;  // the most fundamental cause first
    RDMACTL_FIELDS(DoctorReply, ok, verdict, complete, checks, findings)
};

inline constexpr Method<DoctorRequest, DoctorReply> doctor{
    "Doctor", Access::root, 2s, "Walks the stack from the bottom, and names the cause of a fault."};

// Of `doctor --fix`. Its checks and findings are those from after the fixes.
struct FixReply : DoctorReply {
    bool changed = false;  // in a dry run: would change
    bool dry_run = false;
    Findings fixed;  // in a dry run: would be tried
    RDMACTL_FIELDS(FixReply, ok, verdict, complete, changed, dry_run, fixed, checks, findings)
};

// A finding that several hosts have. Its message is that of `example`, if theirs differ.
struct HostsFinding : Finding {
    std::string nodeset;
    uint64_t hosts = 0;
    std::optional<std::string> example;
    RDMACTL_FIELDS(HostsFinding, nodeset, hosts, code, severity, where, message, remedy, port, key,
                   example)
};
using HostsFindings = std::vector<HostsFinding>;

// Of `doctor --hosts`.
struct HostsDoctorReply {
    bool ok = true;
    Verdict verdict = Verdict::undecided;
    uint64_t hosts = 0;
    std::string healthy_nodeset;
    std::string silent_nodeset;
    bool changed = false;
    bool dry_run = false;
    HostsFindings fixed;
    HostsFindings findings;  // errors first, and then those of the most hosts
    RDMACTL_FIELDS(HostsDoctorReply, ok, verdict, hosts, healthy_nodeset, silent_nodeset, changed,
                   dry_run, fixed, findings)
};

struct HealthcheckRequest {
    std::optional<std::string> unit;  // that starts the jobs
    double timeout = 20;
    RDMACTL_FIELDS(HealthcheckRequest, unit, timeout)
};

struct HealthcheckReply {
    bool ok = true;
    Verdict verdict = Verdict::undecided;
    bool decided = true;               // false if it is ok only for want of proof
    Findings findings;                 // the errors are local and confirmed; all else is a warning
    std::optional<std::string> slurm;  // what --slurm did
    RDMACTL_FIELDS(HealthcheckReply, ok, verdict, decided, findings, slurm)
};

inline constexpr Method<HealthcheckRequest, HealthcheckReply> healthcheck{
    "Healthcheck", Access::root, 2s,
    "Whether this host should take jobs. It fails only for a local error that it has seen twice."};

}  // namespace rdmactl::api
