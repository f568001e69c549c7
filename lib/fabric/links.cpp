#include "fabric/links.hpp"

#include <set>

#include "base/nodeset.hpp"

namespace rdmactl::fabric {

api::LinkEnd end_of(const Topology& topology, PortId id) {
    const auto& node = topology.node(id);
    return {node.guid, node.name, id.port == 0 ? std::nullopt : std::optional(id.port),
            node.is_switch               ? api::NodeKind::switch_
            : node.is_aggregation_node() ? api::NodeKind::aggregation
                                         : api::NodeKind::adapter};
}

api::Links links_of(const Topology& topology) {
    api::Links links;
    for (const auto& [first, second] : topology.cables()) {
        const auto mode = topology.port(topology.port(first).answered ? first : second).mode;
        links.push_back({{end_of(topology, first), end_of(topology, second)},
                         mode.lanes,
                         mode.speed,
                         mode.gbps()});
    }
    return links;
}

api::FabricCounts count(const api::Links& links) {
    std::set<std::string_view> switches;
    std::set<std::string_view> adapters;
    for (const auto& link : links)
        for (const auto& end : link.ends)
            (end.kind == api::NodeKind::switch_ ? switches : adapters).insert(end.guid);
    return {switches.size(), adapters.size(), links.size()};
}

api::FabricFinding finding(Code code, Severity severity, std::string message, Remedy remedy,
                           std::vector<api::LinkEnd> ends) {
    return {{code, severity, Where::fabric, std::move(message), std::move(remedy)},
            std::move(ends)};
}

api::FabricFinding silent_node(const std::string& node, std::vector<api::LinkEnd> ends) {
    return finding(Code::node_silent, Severity::error, node + " has a link, and does not answer",
                   "Look at that host's kernel log, or restart that switch. A wrong M_Key has the "
                   "same effect.",
                   std::move(ends));
}

bool hides_nodes(const api::FabricFinding& finding) {
    // A local error is about a port of this host from which no walk could start.
    return (finding.where == Where::local && finding.is_error()) ||
           has_property(finding.code, Property::cuts_walk_short);
}

std::string switch_name_in(std::string_view description) {
    description.remove_prefix(description.find(';') + 1);
    return std::string(description.substr(0, description.find(':')));
}

std::optional<std::string> host_in(std::string_view description) {
    const auto words = split(description);
    const auto lower = to_lower(description);
    if (words.empty() || mentions(lower, "mellanox technologies") || mentions(lower, "infinipath"))
        return std::nullopt;
    auto host = words[0].substr(0, words[0].find('.'));
    if (!is_host_name(host) || mentions(host, ":") ||
        contains(Strings{"localhost", "ubuntu", "debian"}, host))
        return std::nullopt;
    return host;
}

}  // namespace rdmactl::fabric
