#include "cluster/mesh/flow_log.hpp"

namespace rdmactl::mesh {

void FlowEvidence::add(const FlowEvidence& more) {
    const bool is_graver = more.in_a_retest && (!in_a_retest || more.in_a_retest < in_a_retest);
    if (probes == 0 || is_graver) example = more.example;
    if (is_graver) in_a_retest = more.in_a_retest;
    probes += more.probes;
}

void FlowLog::add(HostPair pair, const FlowReport& report) {
    constexpr size_t most_parts = 100'000;
    constexpr size_t most_hops = 1'000'000;
    if (hops.size() < most_hops) hops.insert(report.hops.begin(), report.hops.end());
    counts.add(report.counts);
    if (!report.finding) return;
    const FlowEvidence seen{
        pair, 1, report.is_retest ? std::optional(report.finding->severity) : std::nullopt};
    all.add(seen);
    errors += report.finding->is_error() ? 1 : 0;
    for (const auto& part : report.suspects)
        if (parts.size() < most_parts || parts.contains(part)) parts[part].add(seen);
    if (!report.suspects.empty()) return;
    unlocated.add(seen);
    if (unlocated.example == pair) unlocated_finding = report.finding;
}

}  // namespace rdmactl::mesh
