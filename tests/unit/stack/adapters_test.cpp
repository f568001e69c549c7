// Adapters that the lab lacks: their drivers, their users, and what a restart must put back.
#include <gmock/gmock.h>

#include "fake_host.hpp"
#include "stack/ipoib_settings.hpp"
#include "stack/observe.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

Strings subjects(const StackPlan& plan, api::Action action) {
    Strings found;
    for (const auto& step : for_reply(plan.steps))
        if (step.action == action) found.push_back(step.subject);
    return found;
}

void add_netdev(const TempTree& tree, const std::string& name, int type,
                const std::string& module) {
    tree.write(strf("/sys/class/net/{}/type", name), strf("{}\n", type));
    tree.link(strf("/sys/class/net/{}/device/driver/module", name), "/sys/module/" + module);
}

TEST(UnlistedDriver, IsKnownByItsImports) {
    EXPECT_TRUE(host::registers_rdma_devices({"kfree", "rvt_register_device"}));
    EXPECT_FALSE(host::registers_rdma_devices({"ib_register_client"}));
    EXPECT_TRUE(host::makes_ethernet_interfaces({"ib_register_device", "alloc_etherdev_mqs"}));
}

TEST(UnlistedDriver, CarriesEthernetUnlessItsInterfacesAreIpoib) {
    const TempTree tree;
    add_netdev(tree, "ib0", 32, "acme");
    EXPECT_FALSE(host::carries_ethernet(tree.root(), "acme"));
    add_netdev(tree, "eth0", 1, "acme");
    EXPECT_TRUE(host::carries_ethernet(tree.root(), "acme"));

    const HostState host{.modules = {{"ib_core", 1, {"acme"}}, {"acme"}},
                         .ethernet_modules = {"acme"}};
    EXPECT_THAT(plan_stop(host, true).blockers.at(0).message, HasSubstr("acme carries Ethernet"));
}

TEST(UnlistedDriver, GoesAfterTheProtocolsUnlessSomethingHoldsIt) {
    HostState host{.modules = {{"acme"}, {"ib_ipoib"}, {"ib_core", 2, {"acme", "ib_ipoib"}}},
                   .unlisted_drivers = {{"acme"}}};
    EXPECT_THAT(subjects(plan_stop(host, false), api::Action::unload),
                ElementsAre("ib_ipoib", "acme", "ib_core"));
    host.modules[0].references = 1;
    EXPECT_THAT(plan_stop(host, true).blockers.at(0).message, HasSubstr("acme has 1 reference"));
}

TEST(UnlistedDriver, KeepsOnlyParametersThatCanBeGivenBack) {
    const TempTree tree{{"/sys/module/acme/parameters/queues", "4,8\n"},
                        {"/sys/module/acme/parameters/firmware", "(null)\n"},
                        {"/sys/module/acme/parameters/empty", "\n"},
                        {"/sys/module/acme/parameters/mode", "fast [safe]\n"}};
    EXPECT_THAT(host::Kmod(tree.root()).parameters("acme"), ElementsAre("queues=4,8"));
}

TEST(OmniPath, StopsUnlessAJobOrAVirtualNicUsesIt) {
    const TempTree tree{{"/sys/class/hfi1_user/hfi1_0/dev", "240:0\n"}};
    load_fake_modules(
        tree, {"ib_core 3 opa_vnic,hfi1,rdmavt,", "rdmavt 1 hfi1,", "hfi1 0 -", "opa_vnic 0 -"});
    add_netdev(tree, "ib0", 32, "hfi1");
    const auto plan = [&tree] {
        auto host = observe(tree.root(), {});
        host.holders = host::find_holders(tree.root());
        return plan_stop(host, false);
    };
    EXPECT_THAT(subjects(plan(), api::Action::unload),
                ElementsAre("opa_vnic", "hfi1", "rdmavt", "ib_core"));

    tree.write("/proc/812/maps", "7f00-7f10 rw-s 00000000 00:05 77 /dev/hfi1_0\n");
    add_netdev(tree, "veth0", 1, "hfi1");
    const auto blockers = plan().blockers;
    ASSERT_EQ(blockers.size(), 2U);
    EXPECT_EQ(blockers[0].pid, 812);
    EXPECT_THAT(blockers[0].message, HasSubstr("holds hfi1_0"));
    EXPECT_THAT(blockers[1].message, HasSubstr("opa_vnic carries Ethernet"));
}

TEST(UnboundAdapter, WantsItsDriverUnlessItIsSetAside) {
    const auto wants_driver = [](const std::string& file, const std::string& content, bool link) {
        const std::string function = "/sys/bus/pci/devices/0000:03:00.0/";
        const TempTree tree{{function + "vendor", "0x15b3\n"},
                            {function + "device", "0x101b\n"},
                            {function + "class", "0x020700\n"}};
        link ? tree.link(function + file, content) : tree.write(function + file, content);
        const auto last = host::wanted_modules(tree.root(), {}).back();
        return last.name == "mlx5_core" && last.unbound && last.adapter == "0000:03:00.0";
    };
    EXPECT_TRUE(wants_driver("driver_override", "(null)\n", false));
    EXPECT_FALSE(wants_driver("driver_override", "vfio-pci\n", false));
    EXPECT_FALSE(wants_driver("class", "0x060400\n", false));
    EXPECT_FALSE(wants_driver("driver", "../../drivers/vfio-pci", true));
    EXPECT_FALSE(wants_driver("physfn", "../0000:02:00.0", true));
}

TEST(CmDefaults, OnlyThoseThatDifferFromTheKernelsAreKept) {
    const std::string port = "/sys/kernel/config/rdma_cm/mlx5_0/ports/1/";
    const TempTree tree{{port + "default_roce_mode", "IB/RoCE v1\n"},
                        {port + "default_roce_tos", "0\n"}};
    FakeAdapter{"mlx5_0", 1, "mlx5_core", "Ethernet"}.add(tree);
    FakeAdapter{"mlx5_1", 2, "mlx5_core", "Ethernet"}.add(tree);
    const auto saved = host::read_cm_defaults(tree.root(), host::read_devices(tree.root()),
                                              host::CmDirectories::make_missing);
    EXPECT_EQ(plan_restore({.cm_defaults = saved}).steps.at(0).for_reply().detail,
              "ports/1/default_roce_mode=IB/RoCE v1");
    EXPECT_THAT(tree.root().list(host::cm_configfs), ElementsAre("mlx5_0"));

    tree.write(port + "default_roce_mode", "RoCE v2\n");
    ASSERT_TRUE(host::write_cm_defaults(tree.root(), saved.at(0)));
    EXPECT_EQ(tree.root().attribute(port + "default_roce_mode"), "IB/RoCE v1");
}

TEST(CmDefaults, OnlyADirectoryThatAKilledChangeMadeIsRemoved) {
    const TempTree tree{{"/run/rdmactl/configfs-mlx5_0", ""}, {"/run/rdmactl/configfs-gone", ""}};
    const auto root = tree.root();
    for (const auto* device : {"mlx5_0", "mlx5_1"})
        ASSERT_TRUE(root.make_directories(strf("{}/{}", host::cm_configfs, device)));
    host::remove_temporary_cm_directories(root);
    EXPECT_THAT(root.list(host::cm_configfs), ElementsAre("mlx5_1"));
    EXPECT_TRUE(root.list("/run/rdmactl").empty());
}

TEST(CmDefaults, AValueThatWasSetSinceStays) {
    const std::string file = "/sys/kernel/config/rdma_cm/mlx5_0/ports/1/default_roce_tos";
    const TempTree tree{{file, "96\n"}};
    ASSERT_TRUE(host::write_cm_defaults(tree.root(),
                                        {"mlx5_0", true, {{"ports/1/default_roce_tos", "106"}}}));
    EXPECT_EQ(tree.root().attribute(file), "96");
}

TEST(Ipoib, AnInterfaceIsFoundAgainByItsPortAndThenByItsName) {
    const host::IpoibInterfaces present{{.name = "ib0", .port_guid = "0x2"},
                                        {.name = "ib1", .port_guid = "0x1"},
                                        {.name = "ib2", .port_guid = "0x0"},
                                        {.name = "ib3", .port_guid = "0x0"}};
    EXPECT_EQ(find_successor({.name = "ib0", .port_guid = "0x1"}, present), &present[1]);
    EXPECT_EQ(find_successor({.name = "ib3", .port_guid = "0x0"}, present), &present[3]);
    EXPECT_EQ(find_successor({.name = "vf", .port_guid = "0x0"}, present), nullptr);
    EXPECT_EQ(find_successor({.name = "data", .port_guid = "0x1", .parent = "ib1"}, present),
              nullptr);
}

TEST(Ipoib, WhatCannotComeBackWithoutItsModuleIsNamed) {
    config::Config config;
    config.add_file("f", "IPOIB_LOAD=no");
    HostState host;
    host.saved.ipoib = {{.name = "ib0", .addresses = {{"10.1.0.1/16"}}}};
    const auto plan = plan_start(host, config);
    EXPECT_EQ(plan.steps.back().outcome, api::Outcome::skipped);
    EXPECT_THAT(plan.findings.at(0).message, HasSubstr("10.1.0.1/16"));
}

}  // namespace
}  // namespace rdmactl::stack
