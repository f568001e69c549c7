#include "views/jobenv/jobenv.hpp"

#include <gmock/gmock.h>

#include "fake_facts.hpp"

namespace rdmactl::jobenv {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

// Of four rails, the second is down and the third is slow. The last adapter is for Ethernet.
struct Host {
    Host() {
        FakeAdapter{"mlx5_0", 1}.add(tree);
        FakeAdapter{.name = "mlx5_1", .slot = 2, .state = "1: DOWN"}.add(tree);
        FakeAdapter{.name = "mlx5_2", .slot = 3, .rate = "50 Gb/sec (1X HDR)"}.add(tree);
        FakeAdapter{"mlx5_10", 4}.add(tree);
        FakeAdapter{.name = "roce0", .slot = 5, .link_layer = "Ethernet"}.add(tree);
    }

    Strings warnings(const std::map<std::string, std::string>& variables) const {
        auto facts = facts_of(tree);
        facts.job_variables = variables;
        Strings messages;
        for (const auto& finding : health::bad_job_settings(facts))
            messages.push_back(finding.message);
        return messages;
    }

    TempTree tree;
};

TEST(JobEnvironment, ItTakesTheHealthyPortsOfTheWidestFabric) {
    const Host host;
    const auto reply =
        describe(facts_of(host.tree, "EXPECT_RATE=HDR\nIB_SL=2\nROCE_TCLASS=106\n"), {});
    EXPECT_TRUE(reply.ok && !has_error(reply.findings));
    EXPECT_EQ(reply.variables.at("NCCL_IB_HCA"), "=mlx5_0:1,mlx5_10:1");
    EXPECT_EQ(reply.variables.at("UCX_IB_SL"), "2");
    EXPECT_FALSE(reply.variables.contains("NCCL_IB_TC") ||
                 reply.variables.contains("OMPI_MCA_pml_ucx_tls"));
    EXPECT_THAT(host.warnings(reply.variables), IsEmpty());
}

TEST(JobEnvironment, ItSteersToTheAddressThatTheProbeUsed) {
    const Host host;
    FakeAdapter{.name = "roce0", .slot = 5, .link_layer = "Ethernet"}.gid(
        host.tree, 7, "0000:0000:0000:0000:0000:ffff:0a09:0001");
    auto facts = facts_of(host.tree);
    facts.hardware->interfaces["eth5"].addresses = {"10.0.5.1/24", "10.9.0.1/16"};
    facts.path = {.paths = {{.ok = true, .local = {"roce0", 1, "", "10.9.0.1"}}}};
    const auto variables = describe(facts, {}).variables;
    EXPECT_EQ(variables.at("UCX_NET_DEVICES"), "roce0:1");
    EXPECT_EQ(variables.at("UCX_IB_GID_INDEX"), "7");
    EXPECT_EQ(variables.at("NCCL_IB_ADDR_RANGE"), "10.9.0.0/16");
    EXPECT_EQ(variables.at("FI_VERBS_IFACE"), "eth5");
}

TEST(JobEnvironment, WithoutAPortThereAreNoSettings) {
    const Host host;
    const auto reply = describe(facts_of(host.tree, "IGNORE_PORTS=*\n"), {});
    EXPECT_TRUE(!reply.ok && reply.settings.empty() && has_error(reply.findings));
}

TEST(JobSettings, TheyAreReadAsEachLibraryReadsThem) {
    const Host host;
    for (const auto* fine : {"mlx5", "mlx5_1", "^mlx5_1,gone", "=mlx5_0:1:0,mlx5_2", ""})
        EXPECT_THAT(host.warnings({{"NCCL_IB_HCA", fine}}), IsEmpty()) << fine;
    EXPECT_THAT(
        host.warnings({{"UCX_NET_DEVICES", "all,eth9,mlx5_0:1"}, {"UCX_IB_GID_INDEX", "auto"}}),
        IsEmpty());
    EXPECT_THAT(host.warnings({{"NCCL_IB_HCA", "=mlx5_1,mlx5_0:2"}}),
                ElementsAre(HasSubstr("is down"), HasSubstr("no such")));
    EXPECT_THAT(host.warnings({{"UCX_NET_DEVICES", "mlx5_0"}}),
                ElementsAre(HasSubstr("without a port")));
    EXPECT_THAT(host.warnings({{"NCCL_IB_HCA", "^mlx5"}, {"NCCL_IB_GID_INDEX", "0"}}),
                ElementsAre(HasSubstr("link-local")));
    EXPECT_THAT(host.warnings({{"NCCL_IB_HCA", "roce"}, {"NCCL_IB_GID_INDEX", "3"}}),
                ElementsAre(HasSubstr("empty")));
    EXPECT_THAT(host.warnings({{"NCCL_IB_HCA", "roce"}, {"NCCL_IB_GID_INDEX", "5"}}), IsEmpty());
}

}  // namespace
}  // namespace rdmactl::jobenv
