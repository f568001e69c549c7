#include "fabric/path.hpp"

#include <algorithm>
#include <set>

#include "fabric/rules.hpp"

namespace rdmactl::fabric {
namespace {

// Why a switch does not pass a packet on, if it does not.
std::optional<std::string> dead_end(const Topology& topology, int node, int lid) {
    const auto& table = topology.nodes.at(node).forwarding;
    if (table.empty()) return "does not show its forwarding table";
    if (lid >= std::ssize(table) || table[lid] >= topology.nodes[node].ports.size())
        return strf("has no route to LID {}", lid);
    const auto& port = topology.port({node, table[lid]});
    if (table[lid] == 0) return strf("takes LID {} for its own", lid);
    if (port.peer) return std::nullopt;
    return strf("sends LID {} to its port {}, {}", lid, table[lid],
                port.peer_is_silent ? "where nothing answers" : "which has no link");
}

// The switches, and the links between switches, on the way there and back. A link is named by the
// lower of its ports, and a switch by its port 0.
std::set<PortId> parts_between(const Topology& topology, PortId one, PortId other) {
    std::set<PortId> parts;
    for (const auto& [from, to] : {std::pair(one, other), std::pair(other, one)})
        for (const auto& [out, in] : trace(topology, from, to).cables) {
            if (topology.node(in).is_switch) parts.insert({in.node, 0});
            if (topology.node(in).is_switch && topology.node(out).is_switch)
                parts.insert(std::min(out, in));
        }
    return parts;
}

// Whether all chosen paths begin or end at one port, which is then as likely a cause as any link.
bool share_a_port(const std::vector<ProbedPath>& paths, const std::vector<size_t>& chosen) {
    const auto is_in_all = [&](const std::string& guid) {
        return std::ranges::all_of(
            chosen, [&](size_t i) { return paths[i].from == guid || paths[i].to == guid; });
    };
    return is_in_all(paths[chosen[0]].from) || is_in_all(paths[chosen[0]].to);
}

}  // namespace

std::vector<PortId> find_ports(const Topology& topology, const std::string& name) {
    constexpr int last_lid = 0xbfff;
    const auto lid = parse_number<int>(name).value_or(last_lid + 1);
    const auto guid = host::format_guid(host::parse_guid(name).value_or(0));
    const auto host = host_in(name);
    std::vector<PortId> exact;
    std::vector<PortId> of_host;
    for (const auto id : topology.end_ports()) {
        const auto& node = topology.node(id);
        if (lid <= last_lid ? topology.port(id).owns(lid)
                            : node.name == name || topology.port(id).guid == guid)
            exact.push_back(id);
        else if (node.guid == guid || (host && !mentions(name, " ") && host_in(node.name) == host))
            of_host.push_back(id);
    }
    auto& found = exact.empty() ? of_host : exact;
    std::ranges::stable_sort(found, natural_less,
                             [&topology](PortId id) { return topology.node(id).name; });
    return found;
}

Trace trace(const Topology& topology, PortId from, PortId to) {
    Trace trace;
    const int lid = topology.port(to).lid;
    const auto broken = [&](PortId at, const std::string& why) {
        trace.reply.ok = false;
        trace.reply.findings = {
            finding(Code::route_broken, Severity::error,
                    strf("the route to {} breaks at {}, which {}", end_of(topology, to).node_text(),
                         end_of(topology, at).node_text(), why),
                    "On the master's host, run `rdmactl sm sweep`. `rdmactl fabric scan` says "
                    "whether there is a master.",
                    {end_of(topology, at)})};
        return trace;
    };
    if (lid == 0) return broken(to, "has no LID");
    std::set<int> visited;
    for (auto at = from;; at = trace.cables.back().second) {
        const auto& node = topology.node(at);
        auto& hop = trace.reply.hops.emplace_back(api::Hop{node.guid, node.name});
        if (!trace.cables.empty()) hop.in_port = at.port;
        if (node.is_switch ? at.node == to.node : at == to) return trace;
        if (node.is_switch) {
            if (!visited.insert(at.node).second) return broken(at, "it has passed before");
            at.port = lid < std::ssize(node.forwarding) && node.forwarding[lid] < node.ports.size()
                          ? node.forwarding[lid]
                          : 0;
            if (const auto why = dead_end(topology, at.node, lid)) return broken(at, *why);
        } else if (!trace.cables.empty()) {
            const auto last = trace.cables.back().first;
            return broken(last, strf("sends LID {} by its port {} to {}", lid, last.port,
                                     end_of(topology, at).node_text()));
        } else if (!topology.port(at).peer) {
            return broken(at, "has no link");
        }
        hop.out_port = at.port;
        trace.cables.push_back({at, *topology.port(at).peer});
    }
}

api::FabricFindings findings_along(const Topology& topology, const std::vector<mad::Cable>& cables,
                                   api::FabricFindings findings) {
    std::erase_if(findings, [&](const api::FabricFinding& one) {
        return has_property(one.code, Property::fabric_setup) ||
               std::ranges::none_of(cables, [&](mad::Cable cable) {
                   return one.names(end_of(topology, cable.first)) ||
                          one.names(end_of(topology, cable.second));
               });
    });
    return findings;
}

Findings with_causes(Findings symptoms, const api::FabricFindings& along) {
    auto causes = api::without_ends(along);
    for (auto& cause : causes) cause.where = Where::path;
    put_errors_first(causes);
    // Only an error replaces the symptoms, because a warning may be unrelated to them.
    if (has_error(causes))
        std::erase_if(symptoms, [&causes](const Finding& symptom) {
            if (symptom.where != Where::path || has_property(symptom.code, Property::fabric_setup))
                return false;
            causes[0].message += "; the probe found that " + symptom.message;
            return true;
        });
    append(causes, std::move(symptoms));
    put_errors_first(causes);
    return causes;
}

std::vector<SharedPart> find_shared_parts(const Topology& topology,
                                          const std::vector<ProbedPath>& paths) {
    struct Tally {
        std::vector<size_t> bad;
        size_t good = 0;
    };
    std::map<std::string_view, PortId> ports;
    for (const auto id : topology.end_ports()) ports[topology.port(id).guid] = id;
    std::map<PortId, Tally> tallies;
    for (size_t i = 0; i < paths.size(); ++i) {
        if (!ports.contains(paths[i].from) || !ports.contains(paths[i].to)) continue;
        for (const auto part : parts_between(topology, ports[paths[i].from], ports[paths[i].to]))
            if (paths[i].is_bad)
                tallies[part].bad.push_back(i);
            else
                ++tallies[part].good;
    }
    // A lossy link lets a few probes pass.
    std::erase_if(tallies,
                  [](const auto& one) { return 4 * one.second.good > one.second.bad.size(); });

    const auto faults = evaluate(topology);
    const auto rank = [&](const std::pair<const PortId, Tally>& one) {
        const auto id = one.first;
        const bool has_fault =
            id.port != 0 &&
            !findings_along(topology, {{id, *topology.port(id).peer}}, faults).empty();
        return std::tuple(one.second.bad.size(), has_fault, id.port != 0);
    };
    std::vector<SharedPart> shared;
    while (true) {
        std::erase_if(tallies, [&paths](const auto& one) {
            return one.second.bad.empty() || share_a_port(paths, one.second.bad);
        });
        if (tallies.empty()) return shared;
        const auto& best = *std::ranges::max_element(tallies, {}, rank);
        auto& part =
            shared.emplace_back(SharedPart{{end_of(topology, best.first)}, best.second.bad});
        if (best.first.port != 0)
            part.ends.push_back(end_of(topology, *topology.port(best.first).peer));
        const auto is_as_likely = [&](const auto& one) {
            return one.second.bad == part.paths && rank(one) == rank(best);
        };
        part.others = std::ranges::count_if(tallies, is_as_likely) - 1;
        for (auto& [id, tally] : tallies)
            std::erase_if(tally.bad,
                          [&part](size_t i) { return std::ranges::binary_search(part.paths, i); });
    }
}

}  // namespace rdmactl::fabric
