// Compares today's cables with the saved ones. Each change is reported once, by its cause.

#include <algorithm>
#include <set>

#include "fabric/rules.hpp"

namespace rdmactl::fabric {
namespace {

using api::Link;
using api::LinkEnd;
using api::Links;
using PortKey = std::pair<std::string, int>;  // a node's GUID, and a port
using Guids = std::set<std::string>;

constexpr const char* or_save = "If that is meant: rdmactl fabric save";

PortKey port_key(const LinkEnd& end) {
    return {end.guid, end.port.value_or(0)};
}

Guids guids_in(const Links& links) {
    Guids guids;
    for (const auto& link : links)
        for (const auto& end : link.ends) guids.insert(end.guid);
    return guids;
}

// A connected set of nodes that only one of the two cablings has.
struct DetachedNodes {
    std::vector<LinkEnd> nodes;  // those with the most links to the rest of the fabric first
    std::vector<LinkEnd> boundary_ports;  // the ports of the rest that lead to them

    std::string text() const {
        const auto& first = nodes.at(0);
        auto text = strf("the {} {}", first.kind == api::NodeKind::switch_ ? "switch" : "adapter",
                         first.node_text());
        const auto others = std::count_if(nodes.begin() + 1, nodes.end(), [](const LinkEnd& node) {
            return node.kind != api::NodeKind::aggregation;
        });
        if (others > 0) text += strf(", with {} behind it,", count_of(others, "more node"));
        if (boundary_ports.empty()) return text;
        return strf("{} at {}{}", text, boundary_ports[0].text(),
                    boundary_ports.size() > 1
                        ? " and " + count_of(boundary_ports.size() - 1, "other port")
                        : "");
    }

    std::vector<LinkEnd> ends() const {
        auto ends = boundary_ports;
        ends.insert(ends.begin(), nodes.at(0));
        if (boundary_ports.size() != 1) ends[0].port.reset();
        return ends;
    }
};

std::vector<DetachedNodes> detached_nodes(const Links& links, const Guids& reachable) {
    // For each node outside `reachable`: its own end of each link, and the other one.
    std::map<std::string, std::vector<std::pair<LinkEnd, LinkEnd>>> outside;
    for (const auto& link : links)
        for (size_t side = 0; side < 2; ++side)
            if (!reachable.contains(link.ends[side].guid))
                outside[link.ends[side].guid].emplace_back(link.ends[side], link.ends[1 - side]);
    std::vector<DetachedNodes> groups;
    Guids seen;
    for (const auto& [guid, its_links] : outside) {
        if (!seen.insert(guid).second) continue;
        DetachedNodes group{.nodes = {its_links[0].first}};
        std::map<std::string, int> boundary_links;
        for (size_t i = 0; i < group.nodes.size(); ++i)
            for (const auto& [own, other] : outside.at(group.nodes[i].guid)) {
                if (reachable.contains(other.guid)) {
                    group.boundary_ports.push_back(other);
                    group.nodes[i].port = own.port;
                    ++boundary_links[own.guid];
                } else if (seen.insert(other.guid).second) {
                    group.nodes.push_back(other);
                }
            }
        std::ranges::stable_sort(
            group.nodes, std::greater<>(), [&boundary_links](const LinkEnd& node) {
                return std::pair(node.kind == api::NodeKind::switch_, boundary_links[node.guid]);
            });
        groups.push_back(std::move(group));
    }
    return groups;
}

class CablingComparison {
  public:
    CablingComparison(const Topology& topology, Links saved)
        : now_(links_of(topology)), saved_(std::move(saved)) {
        for (const auto& node : topology.nodes) present_.insert(node.guid);
        for (const auto id : topology.all_ports())
            if (topology.port(id).peer_is_silent) silent_.insert({topology.node(id).guid, id.port});
        for (const auto& link : now_)
            for (size_t side = 0; side < 2; ++side)
                plugged_[port_key(link.ends[side])] = {&link, &link.ends[1 - side]};
        while (adopt_replacements()) {
        }
    }

    api::FabricFindings run() && {
        std::vector<const Link*> gone;
        for (const auto& link : saved_) {
            if (const auto* same = find_same(link))
                compare_rates(link, *same);
            else if (present_.contains(link.ends[0].guid) && present_.contains(link.ends[1].guid))
                gone.push_back(&link);
        }
        for (const auto& group : detached_nodes(saved_, present_)) note_absent(group);
        for (const auto* link : gone) note_moved_or_missing(*link);
        note_additions();
        return std::move(findings_);
    }

  private:
    struct Plug {
        const Link* link = nullptr;
        const LinkEnd* far_end = nullptr;
    };

    // `remedy` is for the case that the change was not meant.
    void add_error(Code code, std::string message, std::string_view remedy,
                   std::vector<LinkEnd> ends) {
        findings_.push_back(finding(code, Severity::error, std::move(message),
                                    strf("{} {}", remedy, or_save), std::move(ends)));
    }

    bool has_silent_peer(const std::vector<LinkEnd>& ports) const {
        return std::ranges::any_of(
            ports, [this](const LinkEnd& end) { return silent_.contains(port_key(end)); });
    }

    // A new node on the cable of one that has gone is its replacement, and takes its place in the
    // saved cabling. False if there was none.
    bool adopt_replacements() {
        const auto known = guids_in(saved_);
        std::map<std::string, const LinkEnd*> successors;
        Guids taken;
        for (const auto& link : saved_)
            for (size_t side = 0; side < 2; ++side) {
                const auto& old = link.ends[side];
                const auto plug = plugged_.find(port_key(link.ends[1 - side]));
                if (present_.contains(old.guid) || successors.contains(old.guid) ||
                    plug == plugged_.end())
                    continue;
                const auto* const end = plug->second.far_end;
                if (!known.contains(end->guid) && end->kind == old.kind &&
                    taken.insert(end->guid).second)
                    successors[old.guid] = end;
            }
        for (auto& link : saved_)
            for (size_t side = 0; side < 2; ++side) {
                auto& end = link.ends[side];
                const auto successor = successors.find(end.guid);
                if (successor == successors.end()) continue;
                end.guid = successor->second->guid;
                end.name = successor->second->name;
                // Another model of adapter may number its port differently.
                const auto plug = plugged_.find(port_key(link.ends[1 - side]));
                if (end.kind != api::NodeKind::switch_ && plug != plugged_.end() &&
                    plug->second.far_end->guid == end.guid)
                    end.port = plug->second.far_end->port;
            }
        return !successors.empty();
    }

    const Link* find_same(const Link& link) {
        const auto plug = plugged_.find(port_key(link.ends[0]));
        if (plug == plugged_.end() || !plug->second.far_end->is_at(link.ends[1])) return nullptr;
        explained_.insert(plug->second.link);
        return plug->second.link;
    }

    void compare_rates(const Link& saved, const Link& now) {
        if (now.rate_gbps < saved.rate_gbps && now.width > 0)
            add_error(Code::link_degraded,
                      strf("the link between {} has slowed from {} to {} Gb/s", now.text(),
                           saved.rate_gbps, now.rate_gbps),
                      "Reseat or replace the cable.", now.ends);
    }

    void note_absent(const DetachedNodes& group) {
        if (has_silent_peer(group.boundary_ports))
            findings_.push_back(silent_node(group.text(), group.ends()));
        else
            add_error(Code::link_missing, group.text() + " is gone",
                      "Check its power and its cables.", group.ends());
    }

    // The adapter's end comes first, so that the finding says where it is plugged in now.
    void note_moved_or_missing(const Link& link) {
        for (const auto& end : {link.ends[1], link.ends[0]}) {
            const auto plug = plugged_.find(port_key(end));
            if (plug == plugged_.end()) continue;
            // Another adapter in this port is reported separately.
            const auto& far_end = *plug->second.far_end;
            const bool is_another = far_end.kind != api::NodeKind::switch_ &&
                                    far_end.guid != link.ends[1].guid &&
                                    far_end.guid != link.ends[0].guid;
            if (is_another || !explained_.insert(plug->second.link).second) continue;
            const auto& old = link.ends[end.is_at(link.ends[0]) ? 1 : 0];
            return add_error(Code::link_moved,
                             strf("the cable of {} has moved from {} to {}", end.text(), old.text(),
                                  far_end.text()),
                             "Plug it back.", {end, far_end, old});
        }
        if (!has_silent_peer(link.ends))
            add_error(Code::link_missing, strf("the link between {} is down", link.text()),
                      "Reseat or replace the cable.", link.ends);
    }

    void note_additions() {
        const auto known = guids_in(saved_);
        for (const auto& group : detached_nodes(now_, known))
            findings_.push_back(finding(Code::drift, Severity::warning, group.text() + " is new",
                                        or_save, group.ends()));
        for (const auto& link : now_)
            if (!explained_.contains(&link) && known.contains(link.ends[0].guid) &&
                known.contains(link.ends[1].guid))
                findings_.push_back(finding(Code::drift, Severity::warning,
                                            strf("the link between {} is new", link.text()),
                                            or_save, link.ends));
    }

    const Links now_;
    Links saved_;
    Guids present_;
    std::set<PortKey> silent_;
    std::map<PortKey, Plug> plugged_;
    std::set<const Link*> explained_;  // today's links that need no finding of their own
    api::FabricFindings findings_;
};

}  // namespace

api::FabricFindings compare_cabling(const Topology& topology, const Links& saved) {
    return CablingComparison(topology, saved).run();
}

}  // namespace rdmactl::fabric
