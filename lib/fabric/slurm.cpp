#include "fabric/slurm.hpp"

#include <algorithm>
#include <set>

#include "base/nodeset.hpp"
#include "fabric/links.hpp"

namespace rdmactl::fabric {
namespace {

constexpr size_t max_switch_name = 64;
constexpr std::string_view top_switch = "top";

std::string slurm_name(const std::string& text) {
    auto name = text.substr(0, max_switch_name);
    std::ranges::replace_if(name, [](unsigned char c) { return isalnum(c) == 0 && c != '-'; }, '_');
    return name;
}

// By its id where the name is the factory's, which many switches share.
void make_names_unique(Leaves& leaves) {
    for (auto& [id, leaf] : leaves) leaf.name = slurm_name(leaf.name);
    std::map<std::string, int> uses{{std::string(top_switch), 1}, {"", 1}};
    for (const auto& [id, leaf] : leaves) ++uses[leaf.name];
    for (auto& [id, leaf] : leaves)
        if (uses[leaf.name] > 1 ||
            leaf.name.size() - (leaf.name.find_last_not_of("0123456789") + 1) > 9)
            leaf.name = strf("switch-{}-leaf", slurm_name(id));
}

// Gives the warnings that bear on the topology.
Result<Findings> check_coverage(const api::FabricReply& scan, const api::Links& links) {
    std::set<std::string_view> present;
    for (const auto& link : links)
        for (const auto& end : link.ends) present.insert(end.guid);
    Findings warnings;
    for (const auto& one : scan.findings) {
        const bool is_gone = one.code == Code::link_missing && !one.ends.empty() &&
                             !present.contains(one.ends[0].guid);
        if (hides_nodes(one) || (is_gone && one.ends[0].kind == api::NodeKind::switch_))
            return fail(one.code, "the topology would be incomplete, because " + one.message,
                        one.remedy);
        if (is_gone || one.code == Code::bad_config) warnings.push_back(one);
    }
    return as_warnings(std::move(warnings));
}

}  // namespace

std::string topology_conf(Leaves by_id) {
    make_names_unique(by_id);

    // A host with several rails goes under its fullest leaf, where its neighbours go too.
    std::vector<Leaf> leaves;
    leaves.reserve(by_id.size());
    for (auto& [id, leaf] : by_id) leaves.push_back(std::move(leaf));
    std::ranges::sort(leaves, natural_less, &Leaf::name);
    std::ranges::stable_sort(leaves, std::greater<>(),
                             [](const Leaf& leaf) { return leaf.hosts.size(); });
    std::set<std::string> placed;
    for (auto& leaf : leaves)
        std::erase_if(leaf.hosts,
                      [&placed](const std::string& host) { return !placed.insert(host).second; });
    std::erase_if(leaves, [](const Leaf& leaf) { return leaf.hosts.empty(); });
    std::ranges::sort(leaves, natural_less, &Leaf::name);

    std::string text = "# Made by rdmactl fabric topology, for TopologyPlugin=topology/tree.\n";
    Strings names;
    for (const auto& [name, hosts] : leaves) {
        text += strf("SwitchName={} Nodes={}\n", name, fold_nodeset({hosts.begin(), hosts.end()}));
        names.push_back(name);
    }
    if (names.size() > 1) text += strf("SwitchName={} Switches={}\n", top_switch, join(names, ","));
    return text;
}

Result<SlurmTopology> slurm_topology(const api::FabricReply& scan) {
    if (!scan.fresh && scan.has_private_names)
        return fail(Code::not_permitted, "only root may read the names in ib-node-name-map",
                    "Run the command again with sudo.");
    const auto links = scan.links.value_or(api::Links{});
    const auto warnings = TRY(check_coverage(scan, links));
    Leaves by_guid;
    std::vector<api::LinkEnd> nameless;
    for (const auto& link : links) {
        if (link.ends[0].kind != api::NodeKind::switch_ ||
            link.ends[1].kind != api::NodeKind::adapter)
            continue;
        if (const auto host = host_in(link.ends[1].name))
            by_guid
                .try_emplace(link.ends[0].guid.substr(2), Leaf{switch_name_in(link.ends[0].name)})
                .first->second.hosts.insert(*host);
        else
            nameless.push_back(link.ends[1]);
    }
    if (by_guid.empty())
        return fail(Code::not_found, "no switch has an adapter that is named after its host",
                    "Start rdma-ndd on the hosts, or name the adapters in ib-node-name-map.");
    SlurmTopology topology{topology_conf(std::move(by_guid)), warnings};
    if (!nameless.empty())
        topology.findings.push_back(warning_finding(
            Code::not_found,
            strf("left out: {} with no host's name in the description, such as {} ({})",
                 count_of(nameless.size(), "adapter"), nameless[0].guid, nameless[0].name),
            "Start rdma-ndd on those hosts, or name the adapters in ib-node-name-map."));
    return topology;
}

}  // namespace rdmactl::fabric
