// From what each probe suspects to the links and switches of a RoCE fabric. A router has an address
// on each of its links, so probes from different sides give one link many names.

#include "base/disjoint_sets.hpp"
#include "cluster/mesh/blame.hpp"
#include "cluster/mesh/router_map.hpp"

namespace rdmactl::mesh {
namespace {

using api::BadPart;
using api::FabricPart;
using api::FlowFault;

// A part that is named far less often than another is most likely a wrong guess at that one.
constexpr uint64_t most_lopsided = 50;
constexpr size_t least_links_of_a_bad_switch = 3;

// One link or switch, under one of its names.
struct PooledPart {
    BadPart part;
    FlowEvidence evidence;
    std::set<std::string> routers;  // at its ends, as far as they are known

    bool is_router() const {
        return part.part == FabricPart::router || part.part == FabricPart::hidden_router;
    }
};
using PooledParts = std::vector<PooledPart>;

bool has_both_ways(const BadPart& part) {
    return !part.outbound.empty() && !part.inbound.empty();
}

std::vector<api::FlowHop> hops_of(const BadPart& part) {
    auto hops = part.outbound;
    hops.insert(hops.end(), part.inbound.begin(), part.inbound.end());
    return hops;
}

// Gives each part of the log one name for each of its hops, or for each link that it may be.
PooledParts name_by_routers(const FlowLog& log, FlowFault fault, RouterMap& map) {
    std::map<BadPart, FlowEvidence> renamed;
    for (const auto& [original, evidence] : log.parts) {
        if (original.fault != fault || hops_of(original).empty()) continue;
        std::array<std::set<api::FlowHop>, 2> ways;
        for (const auto& [from, to] : original.outbound) ways[0].insert({map.router_of(from), to});
        for (const auto& [from, to] : original.inbound) ways[1].insert({map.router_of(from), to});
        for (const auto& out : ways[0])
            for (const auto& back : ways[1])
                renamed[{original.part, fault, {std::min(out, back)}, {std::max(out, back)}}].add(
                    evidence);
        if (!has_both_ways(original))
            for (const auto& hop : ways[ways[0].empty() ? 1 : 0])
                renamed[{original.part, fault, {hop}}].add(evidence);
    }
    PooledParts parts;
    for (const auto& [part, evidence] : renamed) {
        auto& routers = parts.emplace_back(PooledPart{part, evidence}).routers;
        for (const auto& [from, to] : hops_of(part)) {
            routers.insert(from);
            if (!to.empty()) routers.insert(map.router_of(to));
        }
    }
    return parts;
}

// Makes one part of those that `sets` has together, by the routers that they have first.
PooledParts merged(const PooledParts& parts, DisjointSets<std::string>& sets) {
    PooledParts all;
    for (const auto& alike :
         grouped(parts, [&](auto& one) { return sets.find(*one.routers.begin()); })) {
        auto& whole = all.emplace_back(PooledPart{{alike[0].part.part, alike[0].part.fault}});
        for (const auto& one : alike) {
            whole.evidence.add(one.evidence);
            whole.routers.insert(one.routers.begin(), one.routers.end());
            add_all_new(whole.part.outbound, one.part.outbound);
            add_all_new(whole.part.inbound, one.part.inbound);
        }
    }
    return all;
}

PooledParts take_if(PooledParts& parts, const std::function<bool(const PooledPart&)>& holds) {
    const auto tail = std::ranges::stable_partition(parts, std::not_fn(holds));
    PooledParts taken(tail.begin(), tail.end());
    parts.erase(tail.begin(), tail.end());
    return taken;
}

// A dead router is seen from every pair of its neighbours.
void merge_dead_routers(PooledParts& parts) {
    for (const auto kind : {FabricPart::router, FabricPart::hidden_router}) {
        const auto sightings = take_if(parts, [kind](auto& one) { return one.part.part == kind; });
        DisjointSets<std::string> sets;
        for (const auto& one : sightings) sets.merge(*one.routers.begin(), *one.routers.rbegin());
        append(parts, merged(sightings, sets));
    }
}

// What a probe has seen in only one direction adds to the parts that have that hop in both.
void merge_one_way_parts(PooledParts& parts) {
    const auto one_way = take_if(parts, [](auto& one) { return !has_both_ways(one.part); });
    std::multimap<api::FlowHop, size_t> by_hop;
    for (size_t i = 0; i < parts.size(); ++i)
        for (const auto& hop : hops_of(parts[i].part)) by_hop.emplace(hop, i);
    for (const auto& one : one_way) {
        const auto [first, last] = by_hop.equal_range(one.part.outbound[0]);
        if (first == last)
            parts.push_back(one);
        else if (std::next(first) == last)
            parts[first->second].evidence.add(one.evidence);
    }
}

// One probe proves nothing. Loss and lag may come from our own load, so they need a retest too.
void drop_unconfirmed(PooledParts& parts) {
    std::erase_if(parts, [](const PooledPart& one) {
        return one.evidence.probes < 2 ||
               (!one.evidence.in_a_retest && one.part.fault > FlowFault::drops_large);
    });
    uint64_t most = 0;
    uint64_t most_exact = 0;
    for (const auto& one : parts) {
        most = std::max(most, one.evidence.probes);
        if (one.part.part != FabricPart::stretch)
            most_exact = std::max(most_exact, one.evidence.probes);
    }
    std::erase_if(parts, [&](const PooledPart& one) {
        return one.evidence.probes * most_lopsided < most ||
               (one.part.part == FabricPart::stretch && most_exact > 0);
    });
}

// A probe that sees one end each of two dead links may take them for the sides of a router.
void drop_false_routers(PooledParts& parts) {
    std::map<std::string, uint64_t> at_links;
    for (const auto& one : parts)
        for (const auto& router : one.routers)
            if (one.part.part == FabricPart::link) at_links[router] += one.evidence.probes;
    std::erase_if(parts, [&](const PooledPart& one) {
        return one.is_router() && std::ranges::all_of(one.routers, [&](const std::string& router) {
                   return at_links[router] > one.evidence.probes;
               });
    });
}

// Two dead links at one depth of the same paths look like four, for nothing shows which end belongs
// to which.
void merge_crossed_links(PooledParts& parts) {
    std::map<std::string, std::set<std::string>> far_ends;
    const auto is_dead_link = [](const PooledPart& one) {
        return one.part.part == FabricPart::link && one.routers.size() == 2 &&
               one.part.outbound[0].to.empty();
    };
    for (const auto& one : parts)
        if (is_dead_link(one)) {
            far_ends[*one.routers.begin()].insert(*one.routers.rbegin());
            far_ends[*one.routers.rbegin()].insert(*one.routers.begin());
        }
    const auto crossed = take_if(parts, [&](const PooledPart& one) {
        const auto has_twin = [&](const std::string& router) {
            const auto& own = far_ends[router];
            return own.size() > 1 &&
                   std::ranges::count(far_ends, own, &decltype(far_ends)::value_type::second) > 1;
        };
        return is_dead_link(one) && std::ranges::all_of(one.routers, has_twin);
    });
    DisjointSets<std::string> sets;
    for (const auto& one : crossed) sets.merge(*one.routers.begin(), *one.routers.rbegin());
    for (auto& whole : merged(crossed, sets)) {
        const auto& side = far_ends[*whole.routers.begin()];
        whole.part.outbound.clear();
        whole.part.inbound.clear();
        for (const auto& router : whole.routers)
            (side.contains(router) ? whole.part.inbound : whole.part.outbound).push_back({router});
        parts.push_back(std::move(whole));
    }
}

class FlowSuspectFinder {
  public:
    FlowSuspectFinder(api::MeshReply& reply, const Results& results)
        : reply_(reply), results_(results), log_(results.flows), map_(log_) {}

    void run() {
        for (const auto fault :
             {FlowFault::dead, FlowFault::drops_large, FlowFault::slow, FlowFault::lossy}) {
            auto parts = name_by_routers(log_, fault, map_);
            merge_dead_routers(parts);
            merge_one_way_parts(parts);
            drop_unconfirmed(parts);
            drop_false_routers(parts);
            if (fault != FlowFault::dead) blame_switches(parts);
            merge_crossed_links(parts);
            for (const auto& one : parts)
                blame(one, one.is_router() ? api::SuspectKind::switch_ : api::SuspectKind::link,
                      one.part.text());
        }
        if (explained_ < log_.unlocated.probes || explained_ == 0) report_the_rest();
    }

  private:
    // A switch is at fault if most of its links are.
    void blame_switches(PooledParts& parts) {
        std::map<std::string, size_t> bad_links;
        for (const auto& one : parts)
            for (const auto& router : one.routers)
                bad_links[router] += one.part.part == FabricPart::link ? 1 : 0;
        for (const auto& [address, count] : bad_links) {
            if (count < least_links_of_a_bad_switch || 2 * count <= map_.links_that_answer(address))
                continue;
            const auto links = take_if(parts, [&router = address](const PooledPart& one) {
                return one.part.part == FabricPart::link && one.routers.contains(router);
            });
            if (links.empty()) continue;
            PooledPart whole{{FabricPart::router, links[0].part.fault, {{address}}}};
            for (const auto& one : links) whole.evidence.add(one.evidence);
            blame(whole, api::SuspectKind::switch_,
                  strf("the router {} {} on {}", address, describe(whole.part.fault),
                       count_of(links.size(), "link")));
        }
    }

    void blame(const PooledPart& one, api::SuspectKind kind, const std::string& what) {
        const auto& [example, probes, in_a_retest] = one.evidence;
        api::Suspect suspect{.kind = kind,
                             .finding = {Code::flows_failing, in_a_retest.value_or(Severity::error),
                                         Where::fabric, what, api::located_flows_remedy},
                             .from = results_.name(example.from),
                             .to = results_.name(example.to)};
        suspect.message = strf("{}, as {} found, such as from {} to {}", what,
                               count_of(probes, "probe"), suspect.from, suspect.to);
        if (!suspect.finding.is_error()) {
            reply_.findings.emplace_back(suspect.finding).message = suspect.message;
            has_warned_ = true;
            return;
        }
        explained_ += probes;
        for (const auto& [from, to] : hops_of(one.part)) {
            if (to.empty() || !has_both_ways(one.part))
                suspect.ends.push_back({.name = from, .kind = api::NodeKind::switch_});
            if (!to.empty()) suspect.ends.push_back({.name = to, .kind = api::NodeKind::switch_});
        }
        reply_.suspects.push_back(std::move(suspect));
    }

    // The hosts of a leaf with a bad uplink fail with all their peers, so none is ever blamed.
    void report_the_rest() {
        uint64_t pairs = 0;
        std::vector<uint64_t> by_host(results_.size());
        results_.for_each([&](HostPair pair, const Cell& cell) {
            for (auto* const count : {&pairs, &by_host[pair.from], &by_host[pair.to]})
                *count += cell.has_failing_flows ? 1 : 0;
        });
        if (pairs == 0 && (has_warned_ || explained_ > 0)) return;
        Strings common;
        for (HostId host = 0; host < results_.size(); ++host)
            if (pairs > 1 && by_host[host] == pairs) common.push_back(results_.name(host));
        const auto example = (log_.unlocated_finding ? log_.unlocated : log_.all).example;
        auto finding = log_.unlocated_finding.value_or(results_.flows_finding(example));
        finding.severity = pairs > 0 ? Severity::error : Severity::warning;
        finding.message = strf(
            "{}; from {} to {}: {}",
            pairs == 0
                ? strf("in {}, some flows were slow or failed for a while",
                       count_of(log_.all.probes, "probe"))
                : strf("some flows fail between {}{}, and their traces show no bad link",
                       count_of(pairs, "pair"), common.empty() ? "" : ", all with " + common[0]),
            results_.name(example.from), results_.name(example.to), finding.message);
        reply_.findings.push_back(std::move(finding));
    }

    api::MeshReply& reply_;
    const Results& results_;
    const FlowLog& log_;
    RouterMap map_;
    uint64_t explained_ = 0;  // probes, by suspects
    bool has_warned_ = false;
};

}  // namespace

void blame_flows(api::MeshReply& reply, const Results& results) {
    if (results.flows.all.probes > 0) FlowSuspectFinder(reply, results).run();
}

}  // namespace rdmactl::mesh
