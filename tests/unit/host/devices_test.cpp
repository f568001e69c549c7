#include "host/devices.hpp"

#include <gmock/gmock.h>

#include "base/json.hpp"
#include "fake_host.hpp"
#include "host/counters.hpp"

namespace rdmactl::host {
namespace {

TEST(Devices, GoByPciOrderLinkLayerAndGuid) {
    const TempTree tree;
    FakeAdapter{"a_roce", 9, "ice", "Ethernet"}.add(tree);
    FakeAdapter{"ibp0s12f4", 3}.add(tree);
    const auto ports = read_ports(tree.root());
    ASSERT_EQ(ports.size(), 2U);
    EXPECT_TRUE(ports[0].is_named("0x2c90300000003"));
    EXPECT_EQ(std::tuple(ports[0].lid, ports[0].rate_gbps, ports[0].gids.size()),
              std::tuple(1, 200, 1U));
    EXPECT_EQ(std::tuple(ports[1].transport, ports[1].lid, ports[1].netdev),
              std::tuple(Transport::roce, 0, "eth9"));
    EXPECT_EQ(std::tuple(ports[1].gids.at(1).index, ports[1].gids[1].address),
              std::tuple(5, "10.0.9.1"));
}

TEST(Devices, AGidIsFoundBehindAnyNumberOfEmptyEntries) {
    const TempTree tree;
    const FakeAdapter adapter{"roce0", 9, "mlx5_core", "Ethernet"};
    adapter.add(tree);
    adapter.gid(tree, 40, "0000:0000:0000:0000:0000:ffff:0a00:0a01");
    adapter.gid(tree, 254, "0000:0000:0000:0000:0000:ffff:0a00:0b01");
    const auto ports = read_ports(tree.root());
    std::vector<int> indexes;
    for (const auto& gid : ports.at(0).gids) indexes.push_back(gid.index);
    EXPECT_THAT(indexes, testing::ElementsAre(0, 5, 40, 254));
}

TEST(Counters, OneThatWasResetCountsFromZero) {
    EXPECT_EQ(counter_rises({{"up", 5}, {"same", 5}, {"reset", 5}, {"cleared", 5}},
                            {{"up", 7}, {"same", 5}, {"reset", 3}, {"cleared", 0}, {"new", 9}}),
              (Counters{{"up", 2}, {"reset", 3}}));
}

// The facts cross from one process to another as JSON, some as keys and some undecoded.
TEST(Devices, ANameOfAnyBytesSurvivesJson) {
    using ByName = std::map<std::string, std::string>;
    ByName names;
    for (const char* name :
         {"caf\xe9", "caf\xe8", "caf\xc3\xa9", "\xee\xbf\xa9", "\xee", "\xc0\x80", "\xed\xa0\x80",
          "\xf4\x90\x80\x80", "\xf0\x9f\x98\x80", "\xe2\x82"})
        names[name] = name;
    const auto relayed = to_json(from_json<RawJson>(to_json(names)).value());
    EXPECT_EQ(from_json<ByName>(relayed).value(), names);
    EXPECT_EQ(to_json(Strings{"caf\xc3\xa9", "caf\xe9"}), R"(["caf\u00e9","caf\uefe9"])");
}

}  // namespace
}  // namespace rdmactl::host
