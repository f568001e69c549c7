// What the outcome of real traffic means. The probe names a cause itself, because only it can
// question both ends while they are connected.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

Findings loopback_faults(const Facts& facts) {
    auto findings = facts.loopback->findings;
    if (facts.path) std::erase_if(findings, is_vague);
    std::erase_if(findings, is_by_design);
    return findings;
}

bool is_of_rdma_cm(const Finding& finding) {
    return check_of(finding.code) == Check::rdma_cm;
}

Findings path_faults(const Facts& facts) {
    auto findings = facts.path->findings;
    std::erase_if(findings, is_of_rdma_cm);
    return findings;
}

Findings rdma_cm_faults(const Facts& facts) {
    auto findings = facts.path->findings;
    std::erase_if(findings, std::not_fn(is_of_rdma_cm));
    return findings;
}

}  // namespace

bool is_by_design(const Finding& of_loopback) {
    return of_loopback.code == Code::pkey_mismatch;
}

bool is_vague(const Finding& of_loopback) {
    return of_loopback.code == Code::unknown || of_loopback.code == Code::rdma_traffic_blocked;
}

Rules probe_rules() {
    return {
        {has<&Facts::loopback>, loopback_faults, Check::loopback},
        {has<&Facts::path>, path_faults, Check::path},
        {has<&Facts::path>, rdma_cm_faults},
    };
}

}  // namespace rdmactl::health
