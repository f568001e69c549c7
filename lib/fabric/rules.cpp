#include "fabric/rules.hpp"

#include <algorithm>
#include <set>

namespace rdmactl::fabric {
namespace {

using api::FabricFindings;
using mad::Cable;
using mad::LinkMode;

constexpr const char* replace_cable =
    "Reseat the cable at both ends, and replace it if that does not help.";

std::vector<api::LinkEnd> ends_of(const Topology& topology, Cable cable) {
    return {end_of(topology, cable.first), end_of(topology, cable.second)};
}

std::string title(const Topology& topology, Cable cable) {
    return "the link between " + api::Link{ends_of(topology, cable)}.text();
}

std::string rate_text(LinkMode mode) {
    return strf("{} ({} Gb/s)", mode.text(), mode.gbps());
}

// Links are alike when the same two models of hardware are at their ends.
using LinkKind = std::set<std::tuple<bool, uint32_t, LinkMode>>;

LinkKind kind_of(const Topology& topology, Cable cable) {
    LinkKind kind;
    for (const auto id : {cable.first, cable.second})
        kind.emplace(topology.node(id).is_switch, topology.node(id).device_id,
                     topology.port(id).supported);
    return kind;
}

// The mode of more than half of the links of each kind, and how many have it.
std::map<LinkKind, std::pair<LinkMode, size_t>> usual_modes(const Topology& topology,
                                                            const std::vector<Cable>& cables) {
    std::map<LinkKind, std::map<LinkMode, size_t>> counts;
    for (const auto cable : cables)
        ++counts[kind_of(topology, cable)][topology.port(cable.first).mode];
    std::map<LinkKind, std::pair<LinkMode, size_t>> usual;
    for (const auto& [kind, modes] : counts) {
        size_t total = 0;
        for (const auto& [mode, count] : modes) total += count;
        for (const auto& [mode, count] : modes)
            if (count >= 2 && 2 * count > total) usual[kind] = {mode, count};
    }
    return usual;
}

FabricFindings slow_links(const Topology& topology) {
    auto cables = topology.cables();
    std::erase_if(cables, [&topology](Cable cable) {
        return !topology.port(cable.first).has_link || !topology.port(cable.second).has_link ||
               topology.node(cable.second).is_aggregation_node();
    });
    auto usual_of = usual_modes(topology, cables);
    FabricFindings findings;
    for (const auto cable : cables) {
        const auto mode = topology.port(cable.first).mode;
        const auto possible =
            (topology.port(cable.first).enabled & topology.port(cable.second).enabled).best();
        const auto [usual, like_it] = usual_of[kind_of(topology, cable)];
        const auto slow = mad::judge_rate(
            {.active = mode, .possible = possible},
            mad::LikeLinks{.usual = usual,
                           .between_switches = topology.node(cable.second).is_switch});
        if (!slow) continue;
        findings.push_back(finding(
            Code::link_degraded, slow->severity,
            strf("{} runs at {}, and {}", title(topology, cable), rate_text(mode),
                 slow->is_below_usual
                     ? strf("{} like it run at {}", count_of(like_it, "link"), rate_text(usual))
                     : "both ends enable " + rate_text(possible)),
            mode.gbps() < possible.gbps()
                ? replace_cable
                : "Check the type of the cable, and the widths and speeds that both ports enable.",
            ends_of(topology, cable)));
    }
    return findings;
}

struct CounterEvidence {
    Strings damage;
    Strings discards;
    Severity severity = Severity::warning;
};

void weigh_counters(const Topology& topology, PortId id, bool joins_switches,
                    CounterEvidence& evidence) {
    const auto& port = topology.port(id);
    const double window_s = topology.node(id).rises_within_s;
    const auto verdict =
        host::judge_counters(port.rises, {host::Per::hour, window_s, joins_switches});
    evidence.severity = std::min(evidence.severity, verdict.severity);
    const auto full = host::full_counters(port.errors);
    for (const auto& [name, value] : port.errors) {
        const auto place = end_of(topology, id).text();
        auto& list =
            host::kind_of(name) == host::CounterKind::discard ? evidence.discards : evidence.damage;
        if (verdict.excessive.contains(name))
            list.push_back(strf(
                "{} +{} in {} at {}", name, port.rises.at(name),
                window_s < 120 ? strf("{:.0f} s", window_s) : strf("{:.0f} min", window_s / 60),
                place));
        else if (full.contains(name))
            list.push_back(strf("{} full at {}, where it hides new errors", name, place));
    }
}

FabricFindings links_with_errors(const Topology& topology) {
    FabricFindings findings;
    for (const auto cable : topology.cables()) {
        CounterEvidence evidence;
        for (const auto id : {cable.first, cable.second})
            weigh_counters(topology, id, topology.node(cable.second).is_switch, evidence);
        if (!evidence.damage.empty())
            findings.push_back(
                finding(Code::link_degraded, evidence.severity,
                        strf("{} has {}", title(topology, cable), join(evidence.damage, "; ")),
                        strf("{} `perfquery -R LID PORT` clears a port's counters.", replace_cable),
                        ends_of(topology, cable)));
        else if (!evidence.discards.empty())
            findings.push_back(finding(
                Code::congestion, Severity::warning,
                strf("{} is congested, and its cable has no errors: {}", title(topology, cable),
                     join(evidence.discards, "; ")),
                "Look for a host behind it that is slow to receive, or for routes that share it.",
                ends_of(topology, cable)));
    }
    return findings;
}

FabricFindings silent_nodes(const Topology& topology) {
    FabricFindings findings;
    for (const auto id : topology.all_ports())
        if (const auto& port = topology.port(id);
            id.port > 0 && (port.peer_is_silent || (topology.complete && port.peer &&
                                                    !topology.port(*port.peer).answered)))
            findings.push_back(silent_node("the node behind " + end_of(topology, id).text(),
                                           {end_of(topology, id)}));
    return findings;
}

// Where a node is, for when its name or GUID does not tell.
std::string place_of(const Topology& topology, PortId id) {
    const auto& ports = topology.node(id).ports;
    const auto peer = id.port != 0 ? ports[id.port].peer : std::nullopt;
    const auto any = std::ranges::find_if(
        ports, [](const mad::NodePort& port) { return port.peer.has_value(); });
    const auto name = end_of(topology, id).node_text();
    return any == ports.end()
               ? name
               : strf("{} behind {}", name, end_of(topology, peer.value_or(*any->peer)).text());
}

FabricFindings duplicate_guids(const Topology& topology) {
    FabricFindings findings;
    std::map<std::string_view, PortId> owners;
    for (const auto id : topology.end_ports())
        for (const auto* guid : {&topology.node(id).guid, &topology.port(id).guid}) {
            const auto owner = owners.try_emplace(*guid, id).first->second;
            if (owner.node == id.node) continue;
            findings.push_back(
                finding(Code::duplicate_guid, Severity::error,
                        strf("{} and {} both have the GUID {}", place_of(topology, owner),
                             place_of(topology, id), *guid),
                        "Disconnect one of them, and give it a GUID of its own.",
                        {end_of(topology, owner), end_of(topology, id)}));
            break;
        }
    return findings;
}

FabricFindings duplicate_lids(const Topology& topology) {
    auto ports = topology.end_ports();
    std::ranges::stable_sort(ports, {}, [&topology](PortId id) { return topology.port(id).lid; });
    FabricFindings findings;
    for (size_t i = 1; i < ports.size(); ++i) {
        const auto& earlier = topology.port(ports[i - 1]);
        const auto& port = topology.port(ports[i]);
        // Two ports with one GUID get one LID, and duplicate_guids() reports them.
        if (earlier.owns(port.lid) && earlier.guid != port.guid)
            findings.push_back(
                finding(Code::duplicate_lid, Severity::error,
                        strf("{} and {} both have LID {}", place_of(topology, ports[i - 1]),
                             place_of(topology, ports[i]), port.lid),
                        "On the master's host: rdmactl sm sweep",
                        {end_of(topology, ports[i - 1]), end_of(topology, ports[i])}));
    }
    return findings;
}

FabricFindings masters(const Topology& topology) {
    Strings names;
    std::vector<api::LinkEnd> ends;
    for (const auto& manager : topology.managers) {
        if (manager.state != mad::SmState::master) continue;
        names.push_back(strf("{} ({})", manager.guid, manager.node));
        if (const auto id = topology.find_port(manager.guid)) ends.push_back(end_of(topology, *id));
    }
    if (names.size() > 1)
        return {finding(Code::sm_conflict, Severity::error,
                        strf("the subnet has {} masters: {}", names.size(), join(names)),
                        "Stop all but one, and give them the same sm_key before they start again.",
                        ends)};
    if (!names.empty() || !topology.complete) return {};
    const auto ports = topology.end_ports();  // the local one first
    return {finding(Code::no_subnet_manager, Severity::error,
                    "no master subnet manager answers on the subnet",
                    topology.managers.empty() && !ports.empty()
                        ? "On one host, such as this one: rdmactl sm start --port " +
                              topology.port(ports[0]).guid
                        : "rdmactl sm status")};
}

// Inactive links and unread counters follow from nearly any other fault, so evaluate() reports them
// only when there is no error.
FabricFindings inactive_or_unread(const Topology& topology) {
    for (const auto cable : topology.cables())
        if (!topology.port(cable.first).active || !topology.port(cable.second).active)
            return {finding(
                Code::port_initializing, Severity::warning,
                title(topology, cable) + " is up, and the master has not activated it",
                "Scan again after its next sweep. If the link stays so, read the master's log.",
                ends_of(topology, cable))};
    const auto is_unread = [](const mad::Node& node) {
        return !node.has_counters && !node.is_aggregation_node();
    };
    const auto first = std::ranges::find_if(topology.nodes, is_unread);
    if (first == topology.nodes.end()) return {};
    const auto end = end_of(topology, {static_cast<int>(first - topology.nodes.begin())});
    return {finding(
        Code::unknown, Severity::warning,
        strf("the counters of {}, such as {}, could not be read",
             count_of(std::ranges::count_if(topology.nodes, is_unread), "node"), end.text()),
        strf("rdmactl fabric path {} {}", topology.nodes[0].guid, end.guid), {end})};
}

// Appends `more`, but merges a finding into an earlier one about the same fault of the same link.
void merge(FabricFindings& all, FabricFindings more) {
    const auto earlier = all.size();
    for (auto& one : more) {
        const auto is_same = [&one](const api::FabricFinding& other) {
            if (one.code != Code::node_silent || other.code != one.code) return one.is_like(other);
            return other.names(one.ends[0]);
        };
        const auto last = all.begin() + static_cast<ptrdiff_t>(earlier);
        const auto same = std::find_if(all.begin(), last, is_same);
        if (same == last) {
            all.push_back(std::move(one));
            continue;
        }
        same->severity = std::min(same->severity, one.severity);
        if (one.code == Code::link_degraded) same->message += "; " + one.message;
    }
}

}  // namespace

FabricFindings find_gaps(const Topology& topology, const api::Links& saved) {
    auto findings = duplicate_guids(topology);
    // The comparison needs the whole subnet, and identifies nodes by their GUIDs.
    if (topology.complete && findings.empty() && !saved.empty())
        findings = compare_cabling(topology, saved);
    merge(findings, silent_nodes(topology));
    return findings;
}

FabricFindings evaluate(const Topology& topology, const api::Links& saved) {
    auto findings = find_gaps(topology, saved);
    for (const auto rule : {duplicate_lids, masters, slow_links, links_with_errors})
        merge(findings, rule(topology));
    std::ranges::stable_sort(findings, {}, &Finding::severity);
    if (topology.complete && (findings.empty() || !findings[0].is_error()))
        merge(findings, inactive_or_unread(topology));
    return findings;
}

}  // namespace rdmactl::fabric
