// A subnet's nodes and cables as one plain value, and the walk that finds them.
#pragma once

#include "host/counters.hpp"
#include "mad/link.hpp"
#include "mad/manager.hpp"

namespace rdmactl::mad {

// A port of a node, by the node's index.
struct PortId {
    int node = 0;
    int port = 0;
    RDMACTL_FIELDS(PortId, node, port)
    auto operator<=>(const PortId&) const = default;
};

struct NodePort {
    bool answered = false;  // a Get of PortInfo
    bool has_link = false;
    bool active = false;
    LinkMode mode;
    LinkModes enabled;
    LinkMode supported;
    bool may_count_fec = false;
    bool has_fec_count = false;  // it was read, so that its absence from `errors` means 0
    std::optional<PortId> peer;
    bool peer_is_silent = false;  // there is a link, but the node behind it does not answer
    // Only for an adapter's ports, and for port 0 of a switch.
    std::string guid;
    int lid = 0;
    int lmc = 0;
    bool has_manager = false;
    Route route;
    host::Counters errors;  // those that are not 0
    host::Counters rises;   // of `errors`, within the node's rises_within_s
    RDMACTL_FIELDS(NodePort, answered, has_link, active, mode, enabled, supported, peer,
                   peer_is_silent, guid, lid, lmc, errors, rises)

    bool owns(int other) const { return lid != 0 && other >= lid && other < lid + (1 << lmc); }
};

struct Node {
    std::string guid;
    std::string name;  // its description, which any host can choose for itself
    bool is_switch = false;
    uint32_t device_id = 0;
    std::vector<NodePort> ports;  // by number, from 0
    uint32_t pkey_table_size = 0;
    bool has_counters = false;  // those of all its linked ports were read
    double rises_within_s = 0;
    std::vector<uint8_t> forwarding;  // the exit port for each LID, where that has been read
    RDMACTL_FIELDS(Node, guid, name, is_switch, device_id, ports, has_counters, rises_within_s,
                   forwarding)

    static constexpr uint8_t no_route = 255;

    // A SHARP switch shows its aggregation engine as an adapter, which is no host and has no cable.
    bool is_aggregation_node() const { return !is_switch && device_id == 0xcf09; }
};

struct Cable {
    PortId first;  // the switch, if only one end is
    PortId second;
};

struct Topology {
    std::vector<Node> nodes;  // the local one first
    std::vector<Manager> managers;
    bool complete = true;
    RDMACTL_FIELDS(Topology, nodes, managers, complete)

    const Node& node(PortId id) const { return nodes.at(id.node); }
    const NodePort& port(PortId id) const { return node(id).ports.at(id.port); }
    NodePort& port(PortId id) { return nodes.at(id.node).ports.at(id.port); }
    // The port that has this one's LID, GUID and route: on a switch, port 0.
    const NodePort& end_port(PortId id) const {
        return port({id.node, node(id).is_switch ? 0 : id.port});
    }

    std::vector<PortId> all_ports() const;
    std::vector<Cable> cables() const;
    // Those that have a GUID and a LID of their own.
    std::vector<PortId> end_ports() const;
    std::optional<PortId> find_port(std::string_view guid) const;
};

enum class Names { skip, read };

// By directed route, so it needs no subnet manager. Two nodes with one GUID stay two nodes.
Topology walk(Agent& agent, Names names, const std::function<void(size_t nodes)>& progress = {});

}  // namespace rdmactl::mad
