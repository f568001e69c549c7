#include "mad/neighbour.hpp"

#include "mad/fields.hpp"

namespace rdmactl::mad {

std::optional<Neighbour> ask_neighbour(Agent& agent, const Payload& local_port_info) {
    const Route route(1, field(local_port_info, IB_PORT_LOCAL_PORT_F));
    const auto node = agent.ask({IB_ATTR_NODE_INFO, route});
    if (!node) return std::nullopt;
    const auto infos =
        agent.ask_all({{IB_ATTR_PORT_INFO, route, field(*node, IB_NODE_LOCAL_PORT_F)},
                       {IB_ATTR_PORT_INFO, route, 0}});
    if (!infos[0] || !infos[1]) return std::nullopt;
    return Neighbour{route, is_switch(*node), {*infos[0], *infos[1]}};
}

std::optional<Route> route_to_manager(Agent& agent, const Neighbour& neighbour) {
    if (has_manager(neighbour.end.management_port)) return neighbour.route;
    const auto lid = field(neighbour.end.management_port, IB_PORT_SMLID_F);
    if (!neighbour.is_switch || lid == 0) return std::nullopt;
    return route_to_lid(agent, neighbour, lid);
}

std::optional<Route> route_to_lid(Agent& agent, const Neighbour& first_switch, uint32_t lid) {
    constexpr size_t max_hops = 32;  // a table that is being rewritten may have a loop
    constexpr uint32_t lids_in_block = 64;
    constexpr uint8_t no_port = 255;
    auto route = first_switch.route;
    while (route.size() < max_hops) {
        const auto block = agent.ask({IB_ATTR_LINEARFORWTBL, route, lid / lids_in_block});
        const uint8_t port = block ? (*block)[lid % lids_in_block] : no_port;
        if (port == no_port) break;
        if (port == 0) return route;
        route.push_back(port);
        const auto node = agent.ask({IB_ATTR_NODE_INFO, route});
        if (!node) break;
        if (!is_switch(*node)) return route;
    }
    return std::nullopt;
}

}  // namespace rdmactl::mad
