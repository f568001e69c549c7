#include <gmock/gmock.h>

#include "doctor/checks.hpp"
#include "fake_host.hpp"
#include "host/health.hpp"

namespace rdmactl::host {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// Each finding as "code", or "code?" for a warning.
Strings judge(const TempTree& tree, const std::string& settings = "") {
    config::Config config;
    config.add_file("f", settings);
    Strings names;
    for (const auto& finding : check_ports(tree.root(), config, read_ports(tree.root())))
        names.push_back(
            strf("{}{}", name_of(finding.code), finding.severity == Severity::error ? "" : "?"));
    return names;
}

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

TEST(Ports, ASpareOneMattersOnlyWhenExpected) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "1: DOWN"}.add(tree);
    EXPECT_THAT(judge(tree), ElementsAre("port_down"));
    FakeAdapter{"mlx5_0", 1}.add(tree);
    EXPECT_THAT(judge(tree), ElementsAre());
    EXPECT_THAT(judge(tree, "EXPECT_PORTS=2"), ElementsAre("port_down"));
    EXPECT_THAT(judge(tree, "EXPECT_PORTS='mlx5_1/1 mlx5_7'"),
                ElementsAre("port_down", "no_device"));
    EXPECT_THAT(judge(tree, "EXPECT_PORTS=mlx5_0"), ElementsAre());
}

TEST(Ports, RateAndSubnetManager) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .rate = "50 Gb/sec (1X HDR)"}.add(tree);
    FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "2: INIT"}.add(tree);
    EXPECT_THAT(judge(tree, "EXPECT_RATE='200 Gb/s'"),
                ElementsAre("link_degraded", "no_subnet_manager?"));
}

TEST(Ports, OnlyErrorsThatRiseCount) {
    const TempTree tree;
    const FakeAdapter adapter{"mlx5_0", 1};
    adapter.add(tree);
    tree.write(adapter.port() + "/counters/symbol_error", "12\n");
    const auto after_writing = [&](const std::string& counter) {
        return doctor::rising_errors(tree.root(), read_ports(tree.root()), [&] {
            tree.write(adapter.port() + "/counters/" + counter, "20\n");
        });
    };
    EXPECT_TRUE(after_writing("port_xmit_data").empty());
    EXPECT_THAT(after_writing("symbol_error").at(0).message, HasSubstr("symbol_error +8"));
}

TEST(Modules, ADeniedAdapterDriverIsTheCauseOfNoDevice) {
    const TempTree tree{{"/etc/modprobe.d/site.conf", "# no RoCE\nblacklist bnxt-re\n"}};
    FakeAdapter{"", 1, "bnxt_en"}.plug(tree);
    load_fake_modules(tree, {"ib_core 1 ib_uverbs,", "ib_uverbs 0 -"});
    const auto findings = check_stack(tree.root());
    ASSERT_EQ(findings.size(), 1U);
    EXPECT_THAT(findings[0].message, HasSubstr("/etc/modprobe.d/site.conf:2"));

    FakeAdapter{"mlx5_0", 2}.add(tree);
    tree.write("/sys/module/mlx5_ib/initstate", "live\n");
    EXPECT_TRUE(check_stack(tree.root()).empty());
}

}  // namespace
}  // namespace rdmactl::host
