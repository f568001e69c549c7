// No plan of the cabling is known. Hosts that share some of their switches mostly share all, so a
// host is held against the common pattern that it comes closest to.

#include "cluster/compare/cabling.hpp"

#include <set>

namespace rdmactl::cluster {
namespace {

using Pattern = std::map<std::string, std::string>;  // the chassis at each rail

Pattern pattern_of(const HostUplinks& host) {
    Pattern pattern;
    for (const auto& [rail, uplink] : host.rails) pattern[rail] = uplink.neighbour.chassis;
    return pattern;
}

// How many of the pattern's rails lead to a switch that the other uses too, on any rail.
size_t rails_in_common(const Pattern& pattern, const Pattern& other) {
    return std::ranges::count_if(pattern, [&other](const auto& own) {
        return std::ranges::count(other, own.second, &Pattern::value_type::second) > 0;
    });
}

class CablingCheck {
  public:
    explicit CablingCheck(const std::vector<HostUplinks>& hosts) : hosts_(hosts) {
        for (size_t i = 0; i < hosts.size(); ++i) {
            const auto& pattern = patterns_.emplace_back(pattern_of(hosts[i]));
            const size_t weight = hosts[i].is_reference ? 2 * hosts.size() : 1;
            auto& use = uses_.try_emplace(pattern, PatternUse{i}).first->second;
            use.weight += weight;
            if (hosts[i].is_reference) use.example = i;
            for (const auto& [rail, chassis] : pattern) {
                rails_at_[chassis][rail] += weight;
                users_[chassis].insert(&use);
            }
        }
    }

    Findings of_host(size_t index) const {
        const auto like = closest_like(index);
        if (!like) return {};
        Findings findings;
        for (const auto& [rail, uplink] : hosts_[index].rails) {
            const auto usual = hosts_[*like].rails.find(rail);
            if (usual == hosts_[*like].rails.end() ||
                usual->second.neighbour.chassis == uplink.neighbour.chassis ||
                !is_astray(index, rail, patterns_[*like]))
                continue;
            const auto& wanted = usual->second.neighbour.system;
            findings.push_back(
                {Code::miscabled, Severity::error, Where::peer,
                 strf("{} {} ({}) is cabled to {}, while that rail of {} and its like is on {}",
                      hosts_[index].host, uplink.port, uplink.neighbour.netdev,
                      uplink.neighbour.text(), hosts_[*like].host, wanted),
                 strf("Move that cable to {}.", wanted), uplink.port});
        }
        return findings;
    }

  private:
    struct PatternUse {
        size_t example = 0;
        size_t weight = 0;  // its hosts
    };

    // A host whose pattern is at least twice as common, and has at least half of these switches.
    std::optional<size_t> closest_like(size_t index) const {
        const auto& own = patterns_[index];
        std::vector<const PatternUse*> candidates;
        for (const auto& [rail, chassis] : own)
            for (const auto* const use : users_.at(chassis))
                if (use->weight >= 2 * uses_.at(own).weight &&
                    2 * rails_in_common(own, patterns_[use->example]) >= own.size())
                    candidates.push_back(use);
        if (candidates.empty()) return std::nullopt;
        const auto rank = [&](const PatternUse* use) {
            const auto& other = patterns_[use->example];
            return std::tuple(rails_in_common(own, other),
                              std::ranges::count_if(
                                  beside(index), [&](size_t i) { return patterns_[i] == other; }),
                              use->weight, hosts_.size() - use->example);
        };
        return std::ranges::max(candidates, {}, rank)->example;
    }

    std::vector<size_t> beside(size_t index) const {
        std::vector<size_t> indexes;
        if (index > 0) indexes.push_back(index - 1);
        if (index + 1 < hosts_.size()) indexes.push_back(index + 1);
        return indexes;
    }

    // A pattern may be rare and right: where leaves of unequal sizes meet, or on a new leaf.
    bool is_astray(size_t index, const std::string& rail, const Pattern& like) const {
        const auto& own = patterns_[index];
        const auto& rails = rails_at_.at(own.at(rail));
        const bool serves_another_rail = std::ranges::any_of(
            rails, [&](auto& other) { return other.second >= 2 * rails.at(rail); });
        const bool continues_a_row = std::ranges::any_of(beside(index), [&](size_t i) {
            return patterns_[i].contains(rail) && patterns_[i].at(rail) == own.at(rail);
        });
        return serves_another_rail ||
               (!continues_a_row &&
                (rails.at(rail) > 1 || 2 * rails_in_common(own, like) > own.size()));
    }

    const std::vector<HostUplinks>& hosts_;
    std::vector<Pattern> patterns_;
    std::map<Pattern, PatternUse> uses_;
    // By chassis.
    std::map<std::string, std::map<std::string, size_t>> rails_at_;
    std::map<std::string, std::set<const PatternUse*>> users_;
};

}  // namespace

Findings find_miscabled(const std::vector<HostUplinks>& hosts) {
    const CablingCheck check(hosts);
    Findings findings;
    for (size_t i = 0; i < hosts.size(); ++i) append(findings, check.of_host(i));
    return findings;
}

}  // namespace rdmactl::cluster
