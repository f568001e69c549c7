#include "mad/topology.hpp"

#include <algorithm>
#include <utility>

#include "mad/fields.hpp"

namespace rdmactl::mad {
namespace {

// A subnet has no more unicast LIDs than this. It ends a walk among nodes that make up GUIDs.
constexpr size_t max_nodes = 0xbfff;
constexpr size_t exits_in_a_batch = 256;

// Breadth first, so that routes are short. Each cable is crossed once, from whichever end comes
// first.
class Walk {
  public:
    Walk(Agent& agent, Names names) : agent_(agent), names_(names) {}

    Topology run(const std::function<void(size_t)>& progress) && {
        const auto local = agent_.ask({IB_ATTR_NODE_INFO});
        if (!local) return {.complete = false};
        const auto start = arrive(add_node(*local), *local, {});
        read_new_ports();
        if (!map_.node(start).is_switch) exits_.push_back(start);
        for (size_t next = 0; next < exits_.size() && may_go_on();) {
            std::vector<PortId> batch;
            for (; next < exits_.size() && batch.size() < exits_in_a_batch; ++next)
                if (const auto& exit = map_.port(exits_[next]); exit.has_link && !exit.peer)
                    batch.push_back(exits_[next]);
            cross(batch);
            read_new_ports();
            if (progress) progress(map_.nodes.size());
        }
        map_.complete = may_go_on();
        return std::move(map_);
    }

  private:
    bool may_go_on() const { return !agent_.deadline().passed() && map_.nodes.size() < max_nodes; }

    Route route_out_of(PortId exit) const {
        auto route = map_.node(exit).is_switch ? map_.node(exit).ports[0].route : Route{};
        route.push_back(exit.port);
        return route;
    }

    void cross(const std::vector<PortId>& exits) {
        std::vector<Smp> asked;
        asked.reserve(exits.size());
        for (const auto exit : exits) asked.push_back({IB_ATTR_NODE_INFO, route_out_of(exit)});
        const auto answers = agent_.ask_all(asked);
        for (size_t i = 0; i < exits.size(); ++i) {
            if (map_.port(exits[i]).peer) continue;  // its other end was in this batch too
            const auto& info = answers[i];
            if (!info || field(*info, IB_NODE_LOCAL_PORT_F) > field(*info, IB_NODE_NPORTS_F)) {
                map_.port(exits[i]).peer_is_silent = !agent_.deadline().passed();
                continue;
            }
            const auto known = recognise(*info, exits[i]);
            const auto end = arrive(known ? *known : add_node(*info), *info, asked[i].route);
            connect(exits[i], end);
        }
    }

    void connect(PortId from, PortId to) {
        for (const auto& [here, there] : {std::pair(from, to), std::pair(to, from)}) {
            map_.port(here).peer = there;
            map_.port(here).peer_is_silent = false;
        }
    }

    // Which of the nodes with this GUID, if any, the exit leads to.
    std::optional<int> recognise(const Payload& info, PortId exit) {
        const auto& alike = by_guid_[guid_field(info, IB_NODE_GUID_F)];
        for (const int node : alike) {
            const PortId end{node, static_cast<int>(field(info, IB_NODE_LOCAL_PORT_F))};
            if (map_.node(end).is_switch != is_switch(info) ||
                map_.node(end).ports.size() != field(info, IB_NODE_NPORTS_F) + 1)
                continue;
            const auto& port = map_.port(end);
            if (!port.peer &&
                (!is_switch(info) || (alike.size() == 1 && (port.has_link || !port.answered))))
                return node;
            // A cable may have been moved during the walk, so ask again before calling it a twin.
            if (is_switch(info) ? leads_to(end, exit) : has_left(end)) {
                if (port.peer) map_.port(*port.peer).peer.reset();
                return node;
            }
        }
        return std::nullopt;
    }

    // Whether the cable at `exit` ends at `end` now.
    bool leads_to(PortId exit, PortId end) {
        const auto info = agent_.ask({IB_ATTR_NODE_INFO, route_out_of(exit)});
        return info && guid_field(*info, IB_NODE_GUID_F) == map_.node(end).guid &&
               std::cmp_equal(field(*info, IB_NODE_LOCAL_PORT_F), end.port);
    }

    // Whether the adapter is no longer where the walk first found it.
    bool has_left(PortId adapter) {
        const auto info = agent_.ask({IB_ATTR_NODE_INFO, map_.port(adapter).route});
        return !info || guid_field(*info, IB_NODE_GUID_F) != map_.node(adapter).guid;
    }

    int add_node(const Payload& info) {
        const int index = static_cast<int>(map_.nodes.size());
        const auto port_count =
            std::max(field(info, IB_NODE_NPORTS_F), field(info, IB_NODE_LOCAL_PORT_F));
        map_.nodes.push_back({.guid = guid_field(info, IB_NODE_GUID_F),
                              .is_switch = is_switch(info),
                              .device_id = field(info, IB_NODE_DEVID_F),
                              .ports = std::vector<NodePort>(port_count + 1),
                              .pkey_table_size = field(info, IB_NODE_PARTITION_CAP_F)});
        by_guid_[map_.nodes.back().guid].push_back(index);
        return index;
    }

    // Notes the port with which the node answers, and gives the one by which it was entered.
    PortId arrive(int node, const Payload& info, const Route& route) {
        const PortId entered_by{node, static_cast<int>(field(info, IB_NODE_LOCAL_PORT_F))};
        const PortId own{node, is_switch(info) ? 0 : entered_by.port};
        if (auto& port = map_.port(own); port.guid.empty()) {
            port.guid = guid_field(info, IB_NODE_PORT_GUID_F);
            port.route = route;
            unread_.push_back(own);
        }
        return entered_by;
    }

    void read_new_ports() {
        std::vector<Smp> asked;
        for (const auto id : unread_) {
            const auto& route = map_.port(id).route;
            if (names_ == Names::read) asked.push_back({IB_ATTR_NODE_DESC, route});
            for (int port = id.port; port <= last_port(id); ++port)
                asked.push_back({IB_ATTR_PORT_INFO, route, static_cast<uint32_t>(port)});
        }
        const auto answers = agent_.ask_all(asked);
        auto answer = answers.begin();
        std::vector<PortId> at_qdr;
        for (const auto id : std::exchange(unread_, {})) {
            if (names_ == Names::read)
                map_.nodes[id.node].name = description_in(answer++->value_or(Payload{}));
            const auto management = *answer;
            for (int port = id.port; port <= last_port(id); ++port, ++answer) {
                if (*answer && management)
                    note(map_.port({id.node, port}), {**answer, *management});
                if (port != id.port) exits_.push_back({id.node, port});
                if (port != 0 && map_.port({id.node, port}).mode.speed == Speed::qdr)
                    at_qdr.push_back({id.node, port});
            }
        }
        find_fdr10(at_qdr);
    }

    void find_fdr10(const std::vector<PortId>& candidates) {
        std::vector<PortId> ids;
        std::vector<Smp> asked;
        for (const auto id : candidates)
            if (auto query =
                    fdr10_query(map_.node(id).device_id, map_.end_port(id).route, id.port)) {
                ids.push_back(id);
                asked.push_back(std::move(*query));
            }
        const auto answers = agent_.ask_all(asked);
        for (size_t i = 0; i < ids.size(); ++i)
            if (auto& port = map_.port(ids[i]); answers[i])
                apply_fdr10(*answers[i], port.mode, port.enabled);
    }

    int last_port(PortId id) const {
        return map_.node(id).is_switch ? static_cast<int>(map_.node(id).ports.size()) - 1 : id.port;
    }

    static void note(NodePort& port, const LinkEnd& end) {
        port.answered = true;
        port.has_link = has_link(end.port_info);
        port.active = is_active(end.port_info);
        if (port.has_link) {
            port.mode = end.active();
            port.enabled = end.enabled();
            port.supported = end.supported().best();
            constexpr uint32_t has_port_info_extended = 1U << 1;
            port.may_count_fec =
                port.mode.speed >= Speed::fdr &&
                (second_capabilities(end.management_port) & has_port_info_extended) != 0;
        }
        if (port.guid.empty()) return;
        port.lid = static_cast<int>(field(end.port_info, IB_PORT_LID_F));
        port.lmc = static_cast<int>(field(end.port_info, IB_PORT_LMC_F));
        port.has_manager = has_manager(end.port_info);
    }

    Agent& agent_;
    Names names_;
    Topology map_;
    std::map<std::string, std::vector<int>> by_guid_;
    std::vector<PortId> unread_;
    std::vector<PortId> exits_;
};

}  // namespace

std::vector<PortId> Topology::all_ports() const {
    std::vector<PortId> ids;
    for (PortId id; id.node < std::ssize(nodes); ++id.node)
        for (id.port = 0; id.port < std::ssize(node(id).ports); ++id.port) ids.push_back(id);
    return ids;
}

std::vector<Cable> Topology::cables() const {
    const auto rank = [this](PortId id) { return std::pair(!node(id).is_switch, id); };
    std::vector<Cable> cables;
    for (const auto id : all_ports())
        if (const auto peer = port(id).peer; peer && rank(id) <= rank(*peer))
            cables.push_back({id, *peer});
    return cables;
}

std::vector<PortId> Topology::end_ports() const {
    auto ids = all_ports();
    std::erase_if(ids, [this](PortId id) { return port(id).guid.empty(); });
    return ids;
}

std::optional<PortId> Topology::find_port(std::string_view guid) const {
    for (const auto id : end_ports())
        if (port(id).guid == guid) return id;
    return std::nullopt;
}

Topology walk(Agent& agent, Names names, const std::function<void(size_t)>& progress) {
    return Walk(agent, names).run(progress);
}

}  // namespace rdmactl::mad
