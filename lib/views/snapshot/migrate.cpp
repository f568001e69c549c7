#include "views/snapshot/migrate.hpp"

namespace rdmactl::snapshot {
namespace {

// The members that format 2 no longer has.
struct OldSubnet {
    std::optional<Error> error;
    RDMACTL_FIELDS(OldSubnet, error)
};
struct OldMemlock {
    Findings findings;
    RDMACTL_FIELDS(OldMemlock, findings)
};
struct OldHistory {
    bool started = false;
    health::ByPort<health::PortHistory> ports;
    RDMACTL_FIELDS(OldHistory, started, ports)
};
struct OldFacts {
    OldHistory history;
    health::ByPort<OldSubnet> subnets;
    OldMemlock memlock;
    RDMACTL_FIELDS(OldFacts, history, subnets, memlock)
};
struct OldSnapshot {
    OldFacts facts;
    OldFacts examination;
    RDMACTL_FIELDS(OldSnapshot, facts, examination)
};

// Format 1 has the grade of each limit in place of its size, so that grade has to stand.
health::LimitEvidence evidence_of(const Finding& finding) {
    health::LimitEvidence evidence{to_error(finding)};
    if (!finding.is_error()) return evidence;
    auto& message = evidence.cause.message;
    message = message.substr(0, message.rfind("; the need is "));  // the rule adds that again
    evidence.soft_bytes = 0;
    evidence.reach = health::LimitReach::named;
    return evidence;
}

void migrate(const OldFacts& old, health::Facts& facts) {
    if (old.history.started) facts.recording = health::Recording{.ports = old.history.ports};
    for (const auto& [port, subnet] : old.subnets) {
        if (!subnet.error) continue;
        facts.subnets.erase(port);
        facts.subnet_errors[port] = *subnet.error;
    }
    if (facts.memlock)
        for (const auto& finding : old.memlock.findings)
            facts.memlock->evidence.push_back(evidence_of(finding));
}

}  // namespace

Result<> migrate_from_format_1(std::string_view text, Snapshot& snapshot) {
    const auto old = TRY(from_json<OldSnapshot>(text));
    migrate(old.facts, snapshot.facts);
    migrate(old.examination, snapshot.examination);
    return {};
}

}  // namespace rdmactl::snapshot
