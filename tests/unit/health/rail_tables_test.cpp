#include "health/setup/rail_tables.hpp"

#include <gmock/gmock.h>

#include "base/json.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;

host::PortInterface rail_with(const char* name, Strings addresses) {
    return {.name = name, .up = true, .addresses = std::move(addresses)};
}

host::MainRoute main_route(const char* to, const char* netdev,
                           const char* gateway = "::", uint32_t metric = 0) {
    return {*host::Subnet::parse(to), netdev, *host::Ip::parse(gateway), metric};
}

Strings routes_in(const host::RailTable& table) {
    Strings lines;
    for (const auto& route : table.routes)
        lines.push_back(strf("{}{}{}{}", route.is_throw ? "throw " : "", route.destination,
                             route.gateway.empty() ? "" : " via " + route.gateway,
                             route.is_onlink ? " onlink" : ""));
    return lines;
}

TEST(RailTables, RailsInOneSubnetShareItsGateway) {
    const auto tables =
        rail_tables({rail_with("eth0", {"10.0.0.1/24"}), rail_with("eth1", {"10.0.0.2/24"})},
                    {main_route("10.8.0.0/16", "eth0", "10.0.0.254"),
                     main_route("0.0.0.0/0", "eno1", "192.0.2.1")});
    EXPECT_THAT(tables.at("eth1").sources, ElementsAre("10.0.0.2"));
    EXPECT_THAT(routes_in(tables.at("eth1")),
                ElementsAre("10.0.0.0/24", "10.8.0.0/16 via 10.0.0.254"));
}

TEST(RailTables, ARoutedRailReachesTheOthersThroughItsOwnGatewayInAnyOrder) {
    const host::PortInterfaces rails{rail_with("eth0", {"10.0.1.1/31", "fd00:0:1::1/64"}),
                                     rail_with("eth1", {"10.1.1.1/32", "fd00:1:1::1/64"})};
    std::vector routes{
        main_route("10.0.0.0/16", "eth0", "10.0.1.0"),
        main_route("10.1.0.0/16", "eth1", "10.1.1.0"), main_route("fd00::/16", "eth0", "fe80::a"),
        main_route("fd00::/16", "eth1", "fe80::b"), main_route("fd00::/16", "eth1", "fe80::c")};
    const auto tables = rail_tables(rails, routes);
    EXPECT_THAT(
        routes_in(tables.at("eth1")),
        ElementsAre("10.0.0.0/16 via 10.1.1.0 onlink", "10.0.1.0/31 via 10.1.1.0 onlink",
                    "10.1.0.0/16 via 10.1.1.0 onlink", "fd00:1:1::/64", "fd00::/16 via fe80::b"));
    std::ranges::reverse(routes);
    EXPECT_EQ(to_json(rail_tables({rails[1], rails[0]}, routes)), to_json(tables));
}

TEST(RailTables, ASpareDefaultRouteDoesNotTakeTheHostsOtherNetworks) {
    const auto tables = rail_tables(
        {rail_with("eth0", {"10.0.0.1/24"})},
        {main_route("0.0.0.0/0", "eth0", "10.0.0.254", 200), main_route("192.0.2.0/24", "eno1"),
         main_route("10.244.1.0/24", "flannel.1", "10.244.1.0")});
    EXPECT_THAT(routes_in(tables.at("eth0")),
                ElementsAre("0.0.0.0/0 via 10.0.0.254", "10.0.0.0/24", "throw 10.244.1.0/24",
                            "throw 192.0.2.0/24"));
}

TEST(RailTables, ARailThatIsDownOrSharesItsAddressHasNone) {
    auto down = rail_with("eth2", {"10.0.2.1/24"});
    down.up = false;
    for (const auto& [name, table] : rail_tables(
             {rail_with("eth0", {"10.0.0.1/24"}), rail_with("eth1", {"10.0.0.1/24"}), down}, {}))
        EXPECT_TRUE(table.sources.empty() && table.routes.empty()) << name;
}

}  // namespace
}  // namespace rdmactl::health
