#include "health/setup/rail_tables.hpp"

namespace rdmactl::health {
namespace {

using host::MainRoute;
using host::Subnet;
using Routes = std::vector<MainRoute>;

// Beyond this the longest prefixes are left to the main table.
constexpr size_t max_routes_of_a_rail = 512;

bool is_in(const std::vector<Subnet>& subnets, const host::Ip& ip) {
    return std::ranges::any_of(subnets, [&ip](const Subnet& one) { return one.contains(ip); });
}

bool covers(const Routes& routes, const Subnet& destination) {
    return std::ranges::any_of(
        routes, [&](const MainRoute& one) { return one.destination.contains(destination); });
}

// One for each destination, the widest first.
Routes best_of(Routes routes, const std::string& netdev) {
    std::ranges::sort(routes, {}, [&netdev](const MainRoute& route) {
        return std::tuple(route.destination.prefix, route.destination.address.bytes,
                          route.netdev != netdev, route.metric, route.gateway.bytes, route.mtu);
    });
    const auto repeated = std::ranges::unique(routes, {}, [](const MainRoute& route) {
        return std::pair(route.destination.prefix, route.destination.address);
    });
    routes.erase(repeated.begin(), repeated.end());
    routes.resize(std::min(routes.size(), max_routes_of_a_rail));
    return routes;
}

// Its subnets, its own routes, and those of other interfaces whose gateway it can reach too.
Routes routes_through(const host::PortInterface& rail, const Routes& main) {
    const auto subnets = subnets_of(rail);
    Routes routes;
    for (const auto& subnet : subnets)
        if (const auto network = *Subnet::parse(subnet.text());
            network.prefix < 8 * std::ssize(subnet.address.own_bytes()))
            routes.push_back({.destination = network, .netdev = rail.name, .metric = UINT32_MAX});
    for (const auto& route : main) {
        const auto& to = route.destination.address;
        const bool has_family = std::ranges::any_of(
            subnets, [&to](const Subnet& own) { return own.address.is_ipv4() == to.is_ipv4(); });
        if (has_family && !to.is_link_local() &&
            (route.netdev == rail.name || is_in(subnets, route.gateway)))
            routes.push_back(route);
    }
    return best_of(std::move(routes), rail.name);
}

// The main table has one route to a network that all rails reach, or each rail's own part of it.
// So a rail that has a gateway takes it to wherever the others lead.
Routes with_routes_of_others(const std::string& name, const std::map<std::string, Routes>& rails) {
    const auto& own = rails.at(name);
    auto routes = own;
    for (const auto& [other, its_routes] : rails)
        for (const auto& route : its_routes) {
            const auto way = std::ranges::find_if(own, [&route](const MainRoute& one) {
                return !one.gateway.is_unspecified() &&
                       one.destination.address.is_ipv4() == route.destination.address.is_ipv4();
            });
            if (way != own.end() && route.destination.prefix > 0 && !covers(own, route.destination))
                routes.emplace_back(*way).destination = route.destination;
        }
    return best_of(std::move(routes), name);
}

}  // namespace

std::vector<Subnet> subnets_of(const host::PortInterface& interface) {
    std::vector<Subnet> subnets;
    for (const auto& text : interface.addresses)
        if (const auto subnet = Subnet::parse(text)) subnets.push_back(*subnet);
    return subnets;
}

std::map<std::string, host::RailTable> rail_tables(const host::PortInterfaces& rails,
                                                   const Routes& main) {
    std::map<std::string, Routes> own_routes;
    std::map<std::string, int> owners;  // of each address
    for (const auto& rail : rails) {
        own_routes[rail.name] = rail.up ? routes_through(rail, main) : Routes{};
        for (const auto& subnet : subnets_of(rail)) ++owners[subnet.address.text()];
    }
    auto other_networks = main;
    std::erase_if(other_networks, [&own_routes](const MainRoute& route) {
        return own_routes.contains(route.netdev) || route.destination.prefix == 0 ||
               route.destination.address.is_link_local();
    });
    other_networks = best_of(std::move(other_networks), "");

    std::map<std::string, host::RailTable> tables;
    for (const auto& rail : rails) {
        auto& table = tables[rail.name];
        const auto subnets = subnets_of(rail);
        const auto routes = with_routes_of_others(rail.name, own_routes);
        // No rule can tell apart the rails that share an address.
        for (const auto& subnet : subnets)
            if (!routes.empty() && owners[subnet.address.text()] == 1)
                table.sources.push_back(subnet.address.text());
        if (table.sources.empty()) continue;
        for (const auto& route : routes) {
            const bool is_direct = route.gateway.is_unspecified();
            table.routes.push_back({.destination = route.destination.text(),
                                    .gateway = is_direct ? "" : route.gateway.text(),
                                    .is_onlink = !is_direct && !route.gateway.is_link_local() &&
                                                 !is_in(subnets, route.gateway),
                                    .mtu = route.mtu});
        }
        // A wide route of the rail must not take the management network or a container network.
        for (const auto& route : other_networks)
            if (const auto text = route.destination.text();
                covers(routes, route.destination) &&
                std::ranges::count(table.routes, text, &host::RailRoute::destination) == 0)
                table.routes.push_back({.destination = text, .is_throw = true});
        std::ranges::sort(table.sources);
        std::ranges::sort(table.routes);
    }
    return tables;
}

}  // namespace rdmactl::health
