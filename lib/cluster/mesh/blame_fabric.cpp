#include <algorithm>

#include "cluster/mesh/blame.hpp"

namespace rdmactl::mesh {
namespace {

bool may_be_the_fabric(const Results& results, HostPair pair) {
    const auto& cell = results.cell(pair);
    return cell.is_bad() && results.guids(pair) != nullptr &&
           (cell.state == PairState::slow || results.finding(pair).where == Where::path);
}

api::Suspect describe_part(const Results& results, const fabric::SharedPart& part,
                           const HostPairs& pairs) {
    const bool is_link = part.ends.size() == 2;
    api::Suspect suspect{.kind = is_link ? api::SuspectKind::link : api::SuspectKind::switch_,
                         .finding = results.finding(pairs[0]),
                         .from = results.name(pairs[0].from),
                         .to = results.name(pairs[0].to),
                         .ends = part.ends};
    suspect.message =
        strf("{} is on the paths of {}{}; from {} to {}: {}",
             is_link ? "the link between " + api::Link{part.ends}.text()
                     : "the switch " + part.ends[0].text(),
             count_of(pairs.size(), "bad pair"),
             part.others > 0 ? strf(", as {} {}", part.others == 1 ? "is" : "are",
                                    count_of(part.others, is_link ? "other link" : "other part"))
                             : "",
             suspect.from, suspect.to, suspect.finding.message);
    suspect.finding.remedy = "rdmactl fabric scan";
    return suspect;
}

}  // namespace

bool needs_routes(const Results& results) {
    bool needed = false;
    results.for_each([&](HostPair pair, const Cell& cell) {
        needed = needed || (cell.is_confirmed() && may_be_the_fabric(results, pair));
    });
    return needed;
}

std::vector<FabricSuspect> blame_fabric(const Results& results, const fabric::Routes& routes) {
    if (routes.subnets.empty()) return {};
    HostPairs pairs;
    std::vector<fabric::ProbedPath> paths;
    results.for_each([&](HostPair pair, const Cell& cell) {
        const auto* const guids = results.guids(pair);
        if (guids == nullptr || (cell.is_bad() && !may_be_the_fabric(results, pair))) return;
        pairs.push_back(pair);
        paths.push_back({guids->from, guids->to, cell.is_bad()});
    });
    std::vector<FabricSuspect> suspects;
    for (const auto& subnet : routes.subnets)
        for (const auto& part : fabric::find_shared_parts(subnet, paths)) {
            HostPairs explained;
            for (const size_t path : part.paths) explained.push_back(pairs[path]);
            if (std::ranges::any_of(explained, [&results](HostPair pair) {
                    return results.cell(pair).is_confirmed();
                }))
                suspects.push_back({describe_part(results, part, explained), explained});
        }
    return suspects;
}

}  // namespace rdmactl::mesh
