// `doctor` on many hosts, with each finding told once.
#pragma once

#include <set>

#include "cluster/launch/ask.hpp"

namespace rdmactl::cluster {

// It takes a DoctorOrder, in JSON, as its argument.
inline constexpr const char* doctor_agent_command = "doctor-agent";

// Each host finds its own fixes. No command travels in either direction to be run.
struct DoctorOrder {
    api::DoctorRequest checks;
    bool fix = false;
    bool dry_run = false;
    RDMACTL_FIELDS(DoctorOrder, checks, fix, dry_run)
};

// What that command prints.
std::string encode_diagnosis(api::FixReply reply);

class HostDiagnoses {
  public:
    explicit HostDiagnoses(Strings names) : names_(std::move(names)) {}

    void add(HostId host, const std::string& json);
    // `failures` has the hosts that gave no answer.
    api::HostsDoctorReply merge(HostFailures failures) const;

  private:
    struct Group {
        Finding finding;  // of the first host
        std::set<HostId> hosts;
        bool messages_differ = false;
    };
    using Groups = std::map<std::string, Group>;

    void add_to(Groups& groups, HostId host, const Findings& findings);
    api::HostsFindings list(const Groups& groups) const;

    Strings names_;
    Groups findings_;
    Groups fixed_;
    std::set<HostId> healthy_;
    HostFailures incompatible_;
    api::HostsDoctorReply reply_{.verdict = Verdict::healthy};
};

Result<api::HostsDoctorReply> examine_hosts(const Targets& targets, const DoctorOrder& order,
                                            const Progress& progress);

}  // namespace rdmactl::cluster
