// Groups hosts by their hardware, and counts each trait's values within a group.

#include "cluster/compare/compare.hpp"

#include <algorithm>
#include <set>

#include "base/nodeset.hpp"
#include "cluster/compare/cabling.hpp"
#include "cluster/launch/protocol.hpp"
#include "health/profile.hpp"

namespace rdmactl::cluster {
namespace {

struct ProfileAnswer {
    int format = 0;
    api::Profile profile;
    Findings unread;
    RDMACTL_FIELDS(ProfileAnswer, format, profile, unread)
};

struct NamedProfile {
    const std::string* host;
    const api::Profile* profile;
};
using Hosts = std::vector<NamedProfile>;
using ModelCounts = std::map<std::string, int>;

ModelCounts models_of(const api::Profile& profile) {
    ModelCounts models;
    for (const auto& adapter : profile.adapters) ++models[adapter.model];
    return models;
}

// Whether the few hosts look like the many after the loss of adapters or GPUs. They are then
// compared with the many, and do not form a group of their own.
bool is_variant(const Hosts& few, const Hosts& many) {
    const auto& odd = *few[0].profile;
    const auto& usual = *many[0].profile;
    // The name of the machine ends with its GPUs, which can be lost too.
    if (!usual.machine.starts_with(odd.machine) || few.size() * 2 > many.size()) return false;
    auto balance = models_of(usual);
    for (const auto& adapter : odd.adapters) --balance[adapter.model];
    size_t unlike = 0;
    for (const auto& [model, count] : balance) unlike += std::abs(count);
    const bool only_lacks =
        std::ranges::all_of(balance, [](auto& model) { return model.second >= 0; });
    if (only_lacks && few.size() <= std::max<size_t>(1, many.size() / 16)) return true;
    return odd.machine == usual.machine &&
           (odd.adapters.empty() || unlike <= std::max<size_t>(1, usual.adapters.size() / 4));
}

std::vector<Hosts> group_by_hardware(const Hosts& hosts) {
    auto kinds = grouped(hosts, [](const NamedProfile& host) {
        return std::pair(host.profile->machine, models_of(*host.profile));
    });
    std::ranges::stable_sort(kinds, std::greater{}, &Hosts::size);
    std::vector<Hosts> groups;
    for (auto& kind : kinds) {
        const auto group = std::ranges::find_if(
            groups, [&kind](const Hosts& many) { return is_variant(kind, many); });
        if (group == groups.end())
            groups.push_back(std::move(kind));
        else
            append(*group, std::move(kind));
    }
    return groups;
}

std::string nodeset_of(const Hosts& hosts) {
    Strings names;
    names.reserve(hosts.size());
    for (const auto& host : hosts) names.push_back(*host.host);
    return fold_nodeset(names);
}

std::string hardware_text(const api::Profile& profile) {
    Strings parts;
    if (!profile.machine.empty()) parts.push_back(profile.machine);
    for (const auto& [model, count] : models_of(profile))
        parts.push_back(strf("{} × {}", count, model));
    if (profile.adapters.empty()) parts.emplace_back("no adapter");
    return join(parts);
}

// Adapters are matched by slot, because names shift when one is missing. In a virtual machine they
// are matched by name, because PCI addresses may differ from guest to guest.
std::string key_of(const api::Profile& profile, const api::AdapterProfile& adapter) {
    return profile.virtualized && host::is_pci_address(adapter.slot) ? adapter.name : adapter.slot;
}

std::vector<HostUplinks> uplinks_of(Hosts hosts, const std::string* like) {
    std::ranges::sort(hosts, {}, &NamedProfile::host);
    std::vector<HostUplinks> all;
    for (const auto& [name, profile] : hosts) {
        auto& rails = all.emplace_back(HostUplinks{*name, {}, name == like}).rails;
        for (const auto& adapter : profile->adapters)
            for (const auto& port : adapter.ports)
                for (const auto& one : port.neighbours)
                    if (one.is_switch)
                        rails[strf("{}/{} {}", key_of(*profile, adapter), port.port,
                                   one.netdev == port.netdev ? "" : one.netdev)] = {
                            strf("{}/{}", adapter.name, port.port), one};
    }
    return all;
}

// Which hosts have each value of each trait, for each part: the host, an adapter or a port.
class TraitCounts {
  public:
    explicit TraitCounts(const Hosts& hosts) : hosts_(hosts) {
        for (const auto& host : hosts) {
            count(host, "", "", host.profile->traits);
            for (const auto& adapter : host.profile->adapters) count_adapter(host, adapter);
        }
        note_absences();
    }

    // Against the host `like`, or else against the majority.
    std::vector<api::Outlier> outliers(const std::string* like) const {
        struct Row {
            api::Outlier outlier;
            std::string part;
        };
        std::vector<Row> rows;
        for (const auto& [key, part] : parts_)
            for (const auto& [trait, values] : part.traits) {
                const auto usual = reference_in(values, like);
                if (usual == values.end()) continue;
                const auto as_many = [&usual](auto& value) {
                    return value.second.size() == usual->second.size();
                };
                const bool is_tie = like == nullptr && std::ranges::count_if(values, as_many) > 1;
                for (const auto& [value, hosts] : values)
                    if (value != usual->first)
                        rows.push_back(
                            {{nodeset_of(hosts), trait, value, usual->first, hosts.size(),
                              usual->second.size(),
                              is_tie ? std::optional(nodeset_of(usual->second)) : std::nullopt},
                             part.name});
            }
        // Firmware that is old on all eight adapters is one difference.
        std::vector<api::Outlier> found;
        for (const auto& alike : grouped(rows, [](const Row& row) {
                 return std::tuple(row.outlier.nodeset, row.outlier.fact, row.outlier.value,
                                   row.outlier.usual, row.outlier.tied_nodeset);
             })) {
            Strings parts;
            for (const auto& row : alike)
                if (!row.part.empty()) parts.push_back(row.part);
            auto& outlier = found.emplace_back(alike[0].outlier);
            if (!parts.empty()) outlier.fact = strf("{} {}", fold_nodeset(parts), outlier.fact);
        }
        return found;
    }

  private:
    using Values = std::map<std::optional<std::string>, Hosts>;

    struct Part {
        std::string name;  // as the first host calls it
        std::map<std::string, Values> traits;
    };

    // In a tie it is the side of the first host, so that all its differences are told one way
    // round.
    static Values::const_iterator reference_in(const Values& values, const std::string* like) {
        if (like != nullptr)
            return std::ranges::find_if(values, [like](const auto& value) {
                return std::ranges::count(value.second, like, &NamedProfile::host) > 0;
            });
        return std::ranges::min_element(values, {}, [](const auto& value) {
            return std::pair(-std::ssize(value.second), value.second[0].host);
        });
    }

    void count(const NamedProfile& host, const std::string& key, const std::string& name,
               const api::Traits& traits) {
        auto& part = parts_.try_emplace(key, Part{name}).first->second;
        for (const auto& [trait, value] : traits) part.traits[trait][value].push_back(host);
    }

    void count_adapter(const NamedProfile& host, const api::AdapterProfile& adapter) {
        const auto key = key_of(*host.profile, adapter);
        count(host, key, adapter.name, adapter.traits);
        count(host, key, adapter.name, {{"adapter", key}});
        for (const auto& port : adapter.ports)
            count(host, strf("{}/{}", key, port.port), health::port_name(adapter, port.port),
                  port.traits);
    }

    void note_absences() {
        for (auto& [key, part] : parts_) {
            const auto presence = part.traits.find("adapter");
            if (presence == part.traits.end()) continue;
            auto present = presence->second.begin()->second;
            std::ranges::sort(present, {}, &NamedProfile::host);
            for (const auto& host : hosts_)
                if (!std::ranges::binary_search(present, host.host, {}, &NamedProfile::host))
                    presence->second[std::nullopt].push_back(host);
        }
    }

    const Hosts& hosts_;
    std::map<std::string, Part> parts_;
};

}  // namespace

std::string encode_profile(const api::ProfileReply& reply) {
    return in_pieces(
        to_json(ProfileAnswer{health::baseline_format, reply.profile, reply.findings}));
}

void HostProfiles::add(HostId host, const std::string& json) {
    auto answer = from_json<ProfileAnswer>(json);
    if (!answer || answer->format != health::baseline_format) {
        incompatible_[host] = {HostFailure::Cause::other_version,
                               "cannot be compared with this one"};
        return;
    }
    profiles_[host] = std::move(answer->profile);
    // A trait that could not be read shows no difference, but the host must not pass as alike.
    if (!answer->unread.empty()) unread_[host] = answer->unread[0];
}

api::CompareReply HostProfiles::compare(const Strings& names, HostFailures failures,
                                        std::optional<HostId> like) const {
    api::CompareReply reply{.hosts = names.size()};
    Hosts hosts;
    hosts.reserve(profiles_.size());
    for (const auto& [host, profile] : profiles_) hosts.push_back({&names[host], &profile});
    for (const auto& group : group_by_hardware(hosts)) {
        reply.groups.push_back({nodeset_of(group), group.size(), hardware_text(*group[0].profile)});
        if (!like) append(reply.outliers, TraitCounts(group).outliers(nullptr));
        append(reply.findings,
               find_miscabled(uplinks_of(group, like ? &names.at(*like) : nullptr)));
    }
    if (like) reply.outliers = TraitCounts(hosts).outliers(&names.at(*like));
    std::ranges::stable_sort(reply.outliers, natural_less, &api::Outlier::nodeset);

    failures.insert(incompatible_.begin(), incompatible_.end());
    append(reply.findings, fold_failures(names, failures));
    append(reply.findings, fold_findings(names, {unread_.begin(), unread_.end()}));
    if (like && !profiles_.contains(*like))
        reply.findings.push_back(error_finding(
            Code::unknown, strf("nothing was compared, because {} gave no answer", names.at(*like)),
            "Name another host with --like."));
    std::set<HostId> silent;
    for (const auto& [host, failure] : failures) silent.insert(host);
    for (const auto& [host, finding] : unread_) silent.insert(host);
    reply.silent_nodeset = fold_nodeset(names_of(names, silent));
    reply.ok = reply.outliers.empty() && silent.empty() && !has_error(reply.findings);
    return reply;
}

Result<HostFailures> HostProfiles::ask(const Targets& targets, Duration timeout,
                                       const Progress& progress) {
    const auto take = [this](HostId host, const std::string& json) { add(host, json); };
    auto failures = TRY(ask_hosts(targets, compare_agent_command, timeout, take, progress));
    failures.insert(incompatible_.begin(), incompatible_.end());
    return failures;
}

Result<api::CompareReply> compare_hosts(const Targets& targets, std::optional<HostId> like,
                                        Duration timeout, const Progress& progress) {
    HostProfiles profiles;
    auto failures = TRY(profiles.ask(targets, timeout, progress));
    return profiles.compare(targets.names, std::move(failures), like);
}

std::string comparison_state(const api::CompareReply& reply) {
    Strings parts;
    if (!reply.outliers.empty()) parts.push_back(count_of(reply.outliers.size(), "difference"));
    if (const auto cables = std::ranges::count(reply.findings, Code::miscabled, &Finding::code))
        parts.push_back(count_of(cables, "miscabled rail"));
    return !parts.empty() ? join(parts) : reply.ok ? "alike" : "some could not be compared";
}

}  // namespace rdmactl::cluster
