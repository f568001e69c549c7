#include <gmock/gmock.h>

#include "fake_host.hpp"
#include "stack/kernel_users.hpp"
#include "stack/observe.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using api::Action;
using api::BlockerKind;
using testing::ElementsAre;
using testing::HasSubstr;

config::Config config_of(const std::string& text) {
    config::Config config;
    config.add_file("f", text);
    return config;
}

Strings planned(const StackPlan& plan, Action action) {
    Strings subjects;
    for (const auto& step : for_reply(plan.steps))
        if (step.action == action && step.outcome == Outcome::planned)
            subjects.push_back(step.subject);
    return subjects;
}

std::vector<BlockerKind> kinds(const Blockers& blockers) {
    std::vector<BlockerKind> found;
    for (const auto& blocker : blockers) found.push_back(blocker.kind);
    return found;
}

// A made-up tree has no module files, so what is absent is taken to be loadable.
HostState seen(const TempTree& tree, const config::Config& config = {}) {
    auto state = observe(tree.root(), config);
    for (auto& wanted : state.wanted) wanted.obstacle.reset();
    return state;
}

struct Family {
    std::string bus_driver;
    std::string rdma_driver;
};

class EightPorts : public testing::TestWithParam<Family> {};
INSTANTIATE_TEST_SUITE_P(Adapters, EightPorts,
                         testing::Values(Family{"mlx5_core", "mlx5_ib"}, Family{"ice", "irdma"},
                                         Family{"bnxt_en", "bnxt_re"}));

TEST_P(EightPorts, StartLoadsTheRdmaDriverOnce) {
    const TempTree tree;
    for (int slot = 1; slot <= 8; ++slot) FakeAdapter{"", slot, GetParam().bus_driver}.plug(tree);
    const auto host = seen(tree);
    EXPECT_THAT(planned(plan_start(host, {}), Action::load),
                ElementsAre("ib_core", "ib_uverbs", "ib_umad", "rdma_cm", "rdma_ucm",
                            GetParam().rdma_driver));
    EXPECT_THAT(planned(plan_reconcile(host, {}), Action::load),
                ElementsAre(GetParam().rdma_driver));
}

TEST_P(EightPorts, StopLeavesTheEthernetDriver) {
    const auto& [bus, rdma] = GetParam();
    const TempTree tree;
    for (int slot = 1; slot <= 8; ++slot)
        FakeAdapter{strf("dev{}", slot), slot, bus, "Ethernet"}.add(tree);
    load_fake_modules(
        tree, {strf("ib_core 4 ib_uverbs,ib_cm,ib_ipoib,{},", rdma), strf("{} 1 {},", bus, rdma),
               strf("ib_uverbs 1 {},", rdma), rdma + " 0 -", "ib_cm 1 ib_ipoib,", "ib_ipoib 0 -"});
    const auto host = seen(tree, config_of("EXTRA_MODULES=" + bus));
    EXPECT_EQ(host.devices.size(), 8U);
    const auto plan = plan_stop(host, false);
    EXPECT_THAT(planned(plan, Action::unload),
                ElementsAre("ib_ipoib", rdma, "ib_uverbs", "ib_cm", "ib_core"));
    EXPECT_EQ(plan.steps.back().outcome, Outcome::kept);
    EXPECT_THAT(plan.steps[0].as<action::HoldModules>()->modules,
                testing::AllOf(testing::Contains(rdma), testing::Not(testing::Contains(bus))));
}

TEST(Start, YesWinsWhereKeysShareAModule) {
    const auto config =
        config_of("XPRTRDMA_LOAD=yes\nSVCRDMA_LOAD=no\nRDS_LOAD=yes\nIPOIB_LOAD=no\nISER_LOAD=no");
    EXPECT_THAT(host::refused_modules(config), ElementsAre("ib_iser"));
    EXPECT_THAT(planned(plan_start(seen({}, config), config), Action::load),
                testing::IsSupersetOf({"rpcrdma", "rds_rdma", "ib_ipoib"}));
}

TEST(Start, TheNfsPortNeedsSvcrdma) {
    const HostState host{.nfsd_running = true};
    EXPECT_TRUE(
        plan_nfs_listener(host, config_of("NFSoRDMA_LOAD=yes\nNFSoRDMA_PORT=2050")).empty());
    EXPECT_EQ(plan_nfs_listener(host, config_of("SVCRDMA_LOAD=yes\nNFSoRDMA_PORT=2050"))
                  .at(0)
                  .for_reply()
                  .subject,
              "2050");
}

TEST(Start, AKernelWithoutRdmaGivesOneCause) {
    const TempTree tree;
    const auto plan = plan_start(observe(tree.root(), {}), {});
    ASSERT_EQ(plan.findings.size(), 1U);
    EXPECT_EQ(exit_for(plan.findings[0].code), Exit::not_installed);
}

TEST(Stop, EveryBlockerIsListedTogether) {
    const TempTree tree{
        {"/sys/class/scsi_host/host7/proc_name", "ib_srp\n"},
        {"/sys/class/scsi_host/host8/proc_name", "iscsi_iser\n"},
        {"/sys/class/scsi_host/host9/proc_name", "ahci\n"},
        {"/sys/kernel/config/target/srpt/ib.1/tpgt_1/enable", "1\n"},
        {"/sys/kernel/config/target/iscsi/iqn.a/tpgt_1/np/10.0.0.1:3260/iser", "1\n"}};
    load_fake_modules(tree,
                      {"ib_core 2 nvidia_peermem,ko2iblnd,", "nvidia_peermem 0 -", "ko2iblnd 1 -"});
    auto host = seen(tree);
    host.kernel_users =
        find_kernel_users(tree.root(), {{"rds_rdma", "mlx5_0", true}},
                          {{"ib0", "ib0", {*host::Subnet::parse("10.1.0.1/16")}}, {"ib1", "ib1"}});
    host.holders = {
        {812, "alice", "python3", "job.scope", {"mlx5_0"}, {"uverbs0"}},
        {90,
         "root",
         "opensm",
         "opensmd.service",
         {"mlx5_0"},
         {"umad0", "issm0"},
         "opensmd.service"},
        {70, "root", "ibacm", "ibacm.service", {"mlx5_0"}, {"uverbs0"}, "ibacm.service"}};
    host.running_units = {"ibacm.service"};
    const auto plan = plan_stop(host, false);
    EXPECT_TRUE(plan.steps.empty());
    EXPECT_THAT(
        kinds(plan.blockers),
        ElementsAre(BlockerKind::srp_session, BlockerKind::iser_session, BlockerKind::srp_target,
                    BlockerKind::iser_target, BlockerKind::ipoib_link, BlockerKind::process,
                    BlockerKind::subnet_manager, BlockerKind::module, BlockerKind::module));
    EXPECT_THAT(plan.blockers[0].remedy.text, HasSubstr("port-7:1/delete"));
    EXPECT_EQ(plan.blockers[6].remedy.text, "systemctl stop opensmd.service");
    // What --force would remove is then no reason for the refusal.
    EXPECT_THAT(
        kinds(plan_stop(host, true).blockers),
        ElementsAre(BlockerKind::srp_session, BlockerKind::iser_session, BlockerKind::srp_target,
                    BlockerKind::iser_target, BlockerKind::module, BlockerKind::module));
}

TEST(Stop, OnlyTheSystemsOwnUnitsCountAsOurs) {
    const auto blocks = [](const std::string& cgroup, const std::string& top = "") {
        const TempTree tree{{"/sys/class/infiniband_verbs/uverbs0/dev", "231:192\n"},
                            {"/proc/1/cgroup", strf("0::{}/init.scope\n", top)},
                            {"/proc/812/cgroup", strf("0::{}{}\n", top, cgroup)},
                            {"/proc/812/maps", "0-1 rw-s 0 00:05 77 /dev/infiniband/uverbs0\n"}};
        const HostState host{.running_units = {"ibacm.service"},
                             .holders = host::find_holders(tree.root())};
        return !plan_stop(host, false).blockers.empty();
    };
    EXPECT_FALSE(blocks("/system.slice/ibacm.service"));
    EXPECT_FALSE(blocks("/system.slice/ibacm.service", "/system.slice/docker-1.scope"));
    EXPECT_FALSE(blocks("/system.slice/system-sm.slice/rdmactl-opensm@0x1.service"));
    EXPECT_TRUE(blocks("/system.slice/rdmactl-x.service"));
    EXPECT_TRUE(blocks("/user.slice/user-7.slice/user@7.service/app.slice/rdmactld.service"));
    EXPECT_TRUE(blocks("/machine.slice/machine-a.scope/system.slice/ibacm.service"));
}

TEST(Stop, ForceTakesIpoibDownUnlessStorageRunsOverIt) {
    const std::vector<IpoibLink> links{{"ib0", "bond0", {*host::Subnet::parse("10.1.0.1/16")}}};
    const TempTree tree{
        {"/proc/1/mountinfo", "1 2 0:3 / /home rw - nfs4 s:/h rw,proto=tcp,addr=10.2.0.9\n"}};
    tree.link("/proc/1/ns/mnt", "mnt:[1]");
    HostState host{.kernel_users = find_kernel_users(tree.root(), {}, links)};
    EXPECT_THAT(kinds(plan_stop(host, false).blockers), ElementsAre(BlockerKind::ipoib_link));
    EXPECT_THAT(planned(plan_stop(host, true), Action::link_down), ElementsAre("ib0"));

    tree.write("/proc/1/mountinfo",
               "1 2 0:3 / /my\\040data rw - nfs4 s:/h rw,proto=tcp,addr=10.1.7.9\n");
    host.kernel_users = find_kernel_users(tree.root(), {}, links);
    EXPECT_EQ(plan_stop(host, true).blockers.at(0).remedy.text, "umount '/my data'");
}

TEST(Stop, AContainersIpoibLinkBlocksWhileItHasAnAddress) {
    const std::string group = " 1 0 00ffffffff12401bffff00000000000000000001\n";
    const TempTree tree{{"/proc/77/net/dev_mcast", "2 eth0 1 0 01005e000001\n5 net1" + group +
                                                       "6 net2" + group + "7 net3" + group},
                        {"/proc/77/net/route",
                         "eth0\t0000000A\t00000000\t0001\t0\nnet1\t0000010A\t00000000\t0001\t0\n"},
                        {"/proc/77/net/if_inet6",
                         "fe800000000000000000000000000001 06 40 20 80 net2\n"
                         "fd000000000000000000000000000001 07 40 00 80 net3\n"}};
    tree.link("/proc/1/ns/net", "net:[1]");
    tree.link("/proc/77/ns/net", "net:[2]");
    const auto blockers =
        plan_stop({.kernel_users = find_kernel_users(tree.root(), {}, {})}, true).blockers;
    ASSERT_THAT(kinds(blockers), ElementsAre(BlockerKind::ipoib_link, BlockerKind::ipoib_link));
    EXPECT_EQ(blockers[0].remedy.text, "nsenter -n -t 77 ip address flush dev net1");
    EXPECT_THAT(blockers[1].message, HasSubstr("net3"));
}

TEST(Stop, AReferenceThatNothingExplainsBlocks) {
    const HostState host{.modules = {{"ib_core", 1, {"ib_uverbs"}}, {"ib_uverbs", 1}}};
    EXPECT_THAT(plan_stop(host, true).blockers.at(0).message,
                HasSubstr("ib_uverbs has 1 reference"));
}

}  // namespace
}  // namespace rdmactl::stack
