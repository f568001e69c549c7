#include "health/privacy.hpp"

#include <gmock/gmock.h>

#include "health/profile.hpp"
#include "temp_tree.hpp"

namespace rdmactl::health {
namespace {

using testing::HasSubstr;
using testing::Not;

void make_private(const TempTree& tree, const std::string& path) {
    ASSERT_EQ(chmod(tree.root().path(path).c_str(), 0600), 0);
}

TEST(Privacy, TheHistoryNamesOnlyWhatAPublicFileNames) {
    const TempTree tree{{config::main_file, "MONITOR_PEERS=open\n"},
                        {"/etc/rdma/rdma.conf.d/a.conf", "MONITOR_PEERS='open vault'\n"}};
    make_private(tree, "/etc/rdma/rdma.conf.d/a.conf");
    History history{.interval_s = 4711, .metrics_file = "/vault.prom"};
    history.trouble = warning_finding(Code::system, "cannot write /vault.prom");
    history.announced = {*history.trouble};
    for (const std::string host : {"open", "vault"})
        history.peers[host].latest = {
            .host = host, .findings = {error_finding(Code::packet_loss, host + " loses", host)}};
    ASSERT_TRUE(save_history(tree.root(), history));
    EXPECT_EQ(tree.mode(history_file), 0600U);

    EXPECT_EQ(to_json(load_history(tree.root()).value()), to_json(history));
    const auto shown = load_history(tree.root().for_anyone()).value();
    EXPECT_THAT(to_json(shown), testing::AllOf(Not(HasSubstr("vault")), Not(HasSubstr("4711"))));
    EXPECT_EQ(cause_of(shown.peers.at("open").latest).message, "open loses");
    EXPECT_EQ(cause_of(shown.peers.at("private-1").latest).code, Code::packet_loss);
}

TEST(Privacy, ABaselineHidesWhatWasPrivateThenOrIsNow) {
    const api::Baseline baseline{
        .format = baseline_format,
        .profile = {.traits = {{"IB_SL", "3"}, {"SM_CONFIG", "/vault"}, {"kernel", "6.1"}},
                    .adapters = {{"mlx5_0"}}},
        .private_settings = {"SM_CONFIG"}};
    const TempTree tree{{config::main_file, "IB_SL=3\n"}, {baseline_file, to_json(baseline)}};
    const auto shown = [&tree] { return load_baseline(tree.root().for_anyone())->profile.traits; };
    EXPECT_EQ(shown(), (api::Traits{{"IB_SL", "3"}, {"kernel", "6.1"}}));
    make_private(tree, config::main_file);
    EXPECT_EQ(shown(), (api::Traits{{"kernel", "6.1"}}));
    EXPECT_EQ(load_baseline(tree.root())->profile.traits, baseline.profile.traits);
}

TEST(Privacy, AScanKeepsItsGuidsAndLosesPrivateNames) {
    const std::vector<api::LinkEnd> ends{{"0x1", "vault", 1}, {"0x2", "vault", 2}};
    api::FabricReply scan{.masters = {{.node = "vault"}},
                          .findings = {{error_finding(Code::link_missing, "vault", "vault"), ends}},
                          .links = api::Links{{ends}}};
    EXPECT_EQ(to_json(public_scan(scan)), to_json(scan));
    scan.has_private_names = true;
    EXPECT_THAT(to_json(public_scan(scan)), Not(HasSubstr("vault")));
    EXPECT_EQ(public_scan(scan).findings[0].message,
              "there is link_missing at 0x1 port 1 and 0x2 port 2");
}

}  // namespace
}  // namespace rdmactl::health
