// Whether programs may lock enough memory.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// The kernel's own limit since Linux 5.16. No RDMA job runs within it.
constexpr int64_t kernel_default_bytes = int64_t{8} << 20;

bool decides(const LimitEvidence& evidence, const MemlockFacts& facts, Grading grading) {
    switch (evidence.reach) {
    case LimitReach::named: return true;
    case LimitReach::everyone: return !facts.unit_is_named;
    case LimitReach::session: return !facts.unit_is_named && grading == Grading::lenient;
    case LimitReach::some: break;
    }
    return false;
}

Findings low_limits(const Facts& facts) {
    auto limits = *facts.memlock;
    // How logins fare says nothing of the process that was asked about.
    limits.unit_is_named = limits.unit_is_named || limits.process;
    return judge_memlock(limits, Grading::lenient);
}

}  // namespace

Findings judge_memlock(const MemlockFacts& facts, Grading grading) {
    const bool lenient = grading == Grading::lenient;
    Findings findings;
    for (const auto& evidence : facts.evidence) {
        if (lenient && evidence.follows_from_last) continue;
        // A session that is short because every login is adds nothing.
        if (evidence.reach == LimitReach::session && has_error(findings)) continue;
        const auto& bytes = evidence.soft_bytes;
        // A limit that is only known to be finite shows as unlimited.
        const bool is_tiny = bytes && *bytes != unlimited && *bytes <= kernel_default_bytes;
        const bool is_grave = is_tiny || (bytes && (!lenient || facts.need_is_stated));
        auto& finding = findings.emplace_back(to_finding(
            evidence.cause,
            is_grave && decides(evidence, facts, grading) ? Severity::error : Severity::warning));
        if (bytes && finding.code == Code::memlock_low)
            finding.message += strf("; the need is {}", format_size(facts.need_bytes));
    }
    return findings;
}

Rules memlock_rules() {
    return {{has<&Facts::memlock>, low_limits, Check::memlock, has_tight_memlock}};
}

}  // namespace rdmactl::health
