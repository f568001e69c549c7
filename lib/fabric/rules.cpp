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
        // A site's cables may all be slower than its switches, and a split port has two lanes.
        const bool is_the_rule = mode == usual && mode.lanes > 1;
        const bool is_split = mode.lanes == 2 && possible.lanes == 2 && mode.speed >= usual.speed;
        const bool below_usual = mode.gbps() < usual.gbps() && !is_split;
        if (is_the_rule || (mode.gbps() >= possible.gbps() && !below_usual)) continue;
        // Half the rate may be by design for a host, as with an HDR100 cable.
        const bool is_certain = 2 * mode.gbps() < (below_usual ? usual : possible).gbps() ||
                                (below_usual && topology.node(cable.second).is_switch);
        findings.push_back(finding(
            Code::link_degraded, is_certain ? Severity::error : Severity::warning,
            strf("{} runs at {}, and {}", title(topology, cable), rate_text(mode),
                 below_usual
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
    constexpr uint64_t many_discards = 100;
    const auto& port = topology.port(id);
    const double window_s = topology.node(id).rises_within_s;
    for (const auto& [name, value] : port.errors) {
        const auto& known = *host::find_counter(name);
        const auto rise = port.rises.contains(name) ? port.rises.at(name) : 0;
        const auto exceeds = [&](uint64_t an_hour) {
            return static_cast<double>(rise) >=
                   static_cast<double>(an_hour) * std::max(1.0, window_s / 3600);
        };
        const auto risen =
            strf("{} +{} in {} at {}", name, rise,
                 window_s < 120 ? strf("{:.0f} s", window_s) : strf("{:.0f} min", window_s / 60),
                 end_of(topology, id).text());
        if (known.kind == host::CounterKind::discard) {
            if (exceeds(many_discards)) evidence.discards.push_back(risen);
            continue;
        }
        // A host that reboots drops its link a few times, and a sound cable has a symbol error now
        // and then.
        const bool is_drop = known.kind == host::CounterKind::link_drop;
        const bool is_too_many = exceeds(is_drop ? (joins_switches ? 2 : 6) : known.too_many);
        if (is_too_many) evidence.severity = Severity::error;
        if (is_too_many || (is_drop ? exceeds(3) : rise > 0 && name != "symbol_error"))
            evidence.damage.push_back(risen);
        else if (value == known.maximum)
            evidence.damage.push_back(strf("{} full at {}, where it hides new errors", name,
                                           end_of(topology, id).text()));
    }
}

FabricFindings erring_links(const Topology& topology) {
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
    for (PortId id; id.node < std::ssize(topology.nodes); ++id.node)
        for (id.port = 1; id.port < std::ssize(topology.node(id).ports); ++id.port)
            if (const auto& port = topology.port(id);
                port.peer_is_silent ||
                (topology.complete && port.peer && !topology.port(*port.peer).answered))
                findings.push_back(
                    finding(Code::node_silent, Severity::error,
                            strf("the node behind {} has a link, and does not answer",
                                 end_of(topology, id).text()),
                            "Look at that host's kernel log, or restart that switch. A wrong M_Key "
                            "has the same effect.",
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
        // Twins get one LID because they have one GUID.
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

// These follow from nearly any other fault, so they are told only when there is none.
FabricFindings loose_ends(const Topology& topology) {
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

// A link is named once, with all that is wrong with it.
void add(FabricFindings& all, FabricFindings more) {
    const auto earlier = all.size();
    for (auto& one : more) {
        const auto is_same = [&one](const api::FabricFinding& other) {
            if (one.code != Code::node_silent || other.code != one.code) return one.is_like(other);
            return std::ranges::any_of(other.ends,
                                       [&one](const auto& end) { return end.is_at(one.ends[0]); });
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
    // Nodes that were not reached are not missing, and twins cannot be told apart.
    if (topology.complete && findings.empty() && !saved.empty())
        findings = compare_cabling(topology, saved);
    add(findings, silent_nodes(topology));
    return findings;
}

FabricFindings evaluate(const Topology& topology, const api::Links& saved) {
    auto findings = find_gaps(topology, saved);
    for (const auto rule : {duplicate_lids, masters, slow_links, erring_links})
        add(findings, rule(topology));
    std::ranges::stable_sort(findings, {}, &Finding::severity);
    if (topology.complete && (findings.empty() || !findings[0].is_error()))
        add(findings, loose_ends(topology));
    return findings;
}

}  // namespace rdmactl::fabric
