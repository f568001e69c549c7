// The checklist, from the bottom of the stack up.
#pragma once

#include <span>

#include "api/status.hpp"
#include "doctor/vantage.hpp"

namespace rdmactl::doctor {

struct Patient {
    const api::DoctorRequest& request;
    const Call& call;
    const Vantage& vantage;
    // The host as the daemon sees it, with the findings that `status` and `start` also give.
    api::StatusReply status;
};

struct Observation {
    bool applies = true;
    std::string detail;  // what was seen, when nothing is wrong
    Findings findings;
    RDMACTL_FIELDS(Observation, applies, detail, findings)
};

enum class Standpoint { host, vantage };

// A consequence is not listed beside its cause, so a failure skips the checks that rest on it.
enum class Link {
    bottom,       // always runs; later checks rest on it
    chained,      // rests on earlier checks, and later ones rest on it
    dependent,    // rests on earlier checks
    independent,  // always runs
};

struct Check {
    std::string_view name;
    Standpoint standpoint;
    Link link;
    Result<Observation> (*run)(const Patient&);
};

std::span<const Check> all_checks();

// link_degraded for each port on which an error counter grows during `pause`.
Findings rising_errors(const Root& root, const std::vector<host::Port>& ports,
                       const std::function<void()>& pause);

}  // namespace rdmactl::doctor
