#include "sm/pkeys.hpp"

#include <algorithm>
#include <set>

#include "host/devices.hpp"

namespace rdmactl::sm {
namespace {

using config::default_pkey;

uint16_t partition_of(const PkeyChange& change) {
    return (change.before | change.after) & default_pkey;
}

// The port's P_Key for the same partition, or 0.
uint16_t counterpart(uint16_t pkey, const config::Pkeys& pkeys) {
    const auto found = std::ranges::find_if(
        pkeys, [pkey](uint16_t other) { return ((other ^ pkey) & default_pkey) == 0; });
    return found == pkeys.end() ? 0 : *found;
}

// A port that only one side has is left out.
std::vector<PkeyChange> changes_between(const PortPkeys& before, const PortPkeys& after) {
    std::map<std::pair<uint16_t, uint16_t>, Strings> ports;
    for (const auto& [guid, had] : before) {
        const auto has = after.find(guid);
        if (has == after.end() || has->second == had) continue;
        for (const auto pkey : had)
            if (const auto now = counterpart(pkey, has->second); now != pkey)
                ports[{pkey, now}].push_back(guid);
        for (const auto pkey : has->second)
            if (counterpart(pkey, had) == 0) ports[{0, pkey}].push_back(guid);
    }
    std::vector<PkeyChange> changes;
    changes.reserve(ports.size());
    for (auto& [pkeys, guids] : ports)
        changes.push_back({pkeys.first, pkeys.second, std::move(guids)});
    std::ranges::stable_sort(changes, {}, &PkeyChange::after);
    return changes;
}

// Every master makes its own port a full member of the default partition, so leave that out.
std::vector<PkeyChange> beyond_the_masters(std::vector<PkeyChange> changes,
                                           const Succession& masters) {
    for (auto& change : changes)
        if (partition_of(change) == default_pkey)
            std::erase_if(change.ports, [&masters](const std::string& guid) {
                return guid == masters.from || guid == masters.to;
            });
    std::erase_if(changes, [](const PkeyChange& change) { return change.ports.empty(); });
    return changes;
}

std::string change_text(const PkeyChange& change) {
    const auto ports = change.ports.size() == 1
                           ? "port " + change.ports[0]
                           : strf("{} ports, such as {}", change.ports.size(), change.ports[0]);
    if (change.after == 0) return strf("P_Key {:#06x} removed from {}", change.before, ports);
    if (change.before == 0) return strf("P_Key {:#06x} added to {}", change.after, ports);
    return strf("P_Key {:#06x} changed to {:#06x} on {}", change.before, change.after, ports);
}

std::string reason_for(const Takeover& takeover, const config::Partitions& file) {
    if (file.path.empty()) return "this host has no partitions.conf";
    return takeover.files_differ ? file.path + " differs from what the ports have"
                                 : file.path + " gives some to SELF, the master's own port";
}

}  // namespace

bool Takeover::cuts_off_a_tenant() const {
    return std::ranges::any_of(changes, [](const PkeyChange& change) {
        return partition_of(change) != default_pkey && change.after < change.before;
    });
}

std::string Takeover::text() const {
    constexpr size_t max_shown = 4;
    Strings parts;
    parts.reserve(max_shown + 1);
    for (size_t i = 0; i < std::min(changes.size(), max_shown); ++i)
        parts.push_back(change_text(changes[i]));
    if (changes.size() > max_shown)
        parts.push_back(strf("and {} more", changes.size() - max_shown));
    return join(parts, "; ");
}

PortPkeys configured_pkeys(const PortPkeys& ports, const config::Partitions& file,
                           const std::string& master) {
    PortPkeys configured;
    for (const auto& [guid, pkeys] : ports)
        configured[guid] = file.pkeys_of(host::parse_guid(guid).value_or(0), guid == master);
    return configured;
}

bool have_same_members(const config::Partitions& one, const config::Partitions& other) {
    std::set<uint64_t> guids{0};  // which stands for every port that neither names
    for (const auto* file : {&one, &other})
        for (const auto& partition : file->partitions)
            for (const auto& member : partition.members) guids.insert(member.guid);
    return std::ranges::all_of(guids, [&](uint64_t guid) {
        return one.pkeys_of(guid, true) == other.pkeys_of(guid, true) &&
               one.pkeys_of(guid, false) == other.pkeys_of(guid, false);
    });
}

Takeover predict_takeover(const PortPkeys& ports, const config::Partitions& its_file,
                          const Succession& masters) {
    auto changes = changes_between(ports, configured_pkeys(ports, its_file, masters.to));
    if (!changes.empty() && configured_pkeys(ports, its_file, masters.from) != ports)
        return {std::move(changes), true};
    return {beyond_the_masters(std::move(changes), masters)};
}

Takeover review_takeover(const PortPkeys& before, const PortPkeys& after,
                         const std::optional<config::Partitions>& our_file,
                         const Succession& masters) {
    const auto changes = changes_between(before, after);
    auto others = beyond_the_masters(changes, masters);
    const bool files_differ =
        our_file ? !changes.empty() && configured_pkeys(after, *our_file, masters.to) != after
                 : !others.empty();
    return files_differ ? Takeover{changes, true} : Takeover{std::move(others)};
}

Result<Findings> judge_takeover(const Takeover& takeover, const config::Partitions& file,
                                const mad::Manager& ours, const std::vector<mad::Manager>& others,
                                Consent consent) {
    const bool wins = std::ranges::all_of(
        others, [&ours](const mad::Manager& other) { return outranks(ours, other); });
    if (takeover.changes.empty() || (!wins && !takeover.files_differ)) return Findings{};

    // At boot the intended master may find that a standby with an old file has stood in for it.
    // Refusing would keep the tenants that only ours knows off the fabric.
    const bool restores = consent == Consent::configured && wins && !file.path.empty() &&
                          !takeover.cuts_off_a_tenant();
    const bool allowed =
        others.empty() || !takeover.files_differ || restores || consent == Consent::forced;
    const auto message = strf("as master, opensm on {} {} the partitions, because {}: {}",
                              ours.guid, allowed && wins ? "changes" : "would change",
                              reason_for(takeover, file), takeover.text());
    if (!allowed)
        return fail(Code::partition_config, message,
                    strf("Copy partitions.conf from {} ({}), and sweep there if it has changed. To "
                         "use this host's partitions all the same, add --force.",
                         others[0].guid, others[0].node));
    return Findings{warning_finding(
        Code::partition_config, message,
        wins ? "Unless that is intended, correct partitions.conf and run `rdmactl sm sweep`. Every "
               "manager needs the same file."
             : share_partitions)};
}

}  // namespace rdmactl::sm
