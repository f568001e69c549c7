// A made-up fat tree with routes, for the rules that need no simulator.
#pragma once

#include "fabric/links.hpp"

namespace rdmactl::fabric {

// Spines come first, then leaves, then hosts. A leaf has its hosts on ports 1 on, and then its
// spines.
struct FatTree : Topology {
    static constexpr int spines = 2;
    static constexpr int leaves = 3;
    static constexpr int hosts_per_leaf = 4;
    static constexpr int hosts = leaves * hosts_per_leaf;

    static int leaf(int number) { return spines + number; }
    static PortId host(int number) { return {spines + leaves + number, 1}; }
    static PortId uplink(int leaf_number, int spine) {
        return {leaf(leaf_number), hosts_per_leaf + 1 + spine};
    }

    FatTree() {
        for (int i = 0; i < spines; ++i) add(strf("spine{}", i), true);
        for (int i = 0; i < leaves; ++i) add(strf("MF0;leaf{}:MQM9701/U1", i), true);
        for (int i = 0; i < hosts; ++i) {
            add(strf("gpu{:02} mlx5_0", i), false);
            plug(host(i), {leaf(i / hosts_per_leaf), i % hosts_per_leaf + 1});
        }
        for (int i = 0; i < leaves * spines; ++i)
            plug(uplink(i / spines, i % spines), {i % spines, i / spines + 1});
        for (int node = 0; node < spines + leaves; ++node) {
            nodes[node].forwarding.assign(nodes.size() + 1, mad::Node::no_route);
            for (int i = 0; i < hosts; ++i)
                nodes[node].forwarding[port(host(i)).lid] = node < spines ? i / hosts_per_leaf + 1
                                                            : node == leaf(i / hosts_per_leaf)
                                                                ? i % hosts_per_leaf + 1
                                                                : uplink(0, i % spines).port;
        }
        managers = {{.guid = port(host(0)).guid, .state = mad::SmState::master}};
    }

    int add(const std::string& name, bool is_switch) {
        const int index = static_cast<int>(nodes.size());
        auto& node =
            nodes.emplace_back(mad::Node{.guid = host::format_guid(0x100000 + 16 * index),
                                         .name = name,
                                         .is_switch = is_switch,
                                         .ports = std::vector<mad::NodePort>(is_switch ? 9 : 2),
                                         .has_counters = true});
        node.ports[is_switch ? 0 : 1] = {.answered = true, .guid = node.guid, .lid = index + 1};
        return index;
    }

    void plug(PortId one, PortId other) {
        for (const auto& [here, there] : {std::pair(one, other), std::pair(other, one)}) {
            auto& end = port(here);
            end.answered = end.has_link = end.active = true;
            end.mode = end.supported = {4, mad::Speed::hdr};
            end.enabled = {0x13, 0x77};
            end.peer = there;
        }
    }

    void unplug(PortId one) {
        if (const auto other = port(one).peer)
            for (const auto id : {one, *other}) {
                port(id).peer.reset();
                port(id).has_link = false;
            }
    }

    void set_mode(PortId one, mad::LinkMode mode) {
        port(one).mode = port(*port(one).peer).mode = mode;
    }
};

}  // namespace rdmactl::fabric
