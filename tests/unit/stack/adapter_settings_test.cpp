// What a restart must put back on the adapters.
#include "stack/adapter_settings.hpp"

#include <gmock/gmock.h>

#include "fake_host.hpp"
#include "stack/apply.hpp"
#include "stack/observe.hpp"

namespace rdmactl::stack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

// The names in the order of the addresses, once the renames have been made one by one.
Strings names_after(const Strings& now, const DeviceNames& wanted) {
    std::vector<host::Device> devices;
    devices.reserve(now.size());
    for (const auto& name : now)
        devices.push_back({.name = name, .pci = std::to_string(devices.size())});
    auto names = now;
    for (const auto& [name, new_name] : plan_renames(devices, wanted)) {
        EXPECT_FALSE(contains(names, new_name)) << new_name;
        std::ranges::replace(names, name, new_name);
    }
    return names;
}

TEST(DeviceNames, AGapAndACircleComeBack) {
    EXPECT_THAT(
        names_after({"m0", "m1", "m2", "m3"}, {{"0", "m0"}, {"1", "m2"}, {"2", "m3"}, {"3", "m4"}}),
        ElementsAre("m0", "m2", "m3", "m4"));
    EXPECT_THAT(names_after({"a", "b", "c"}, {{"0", "b"}, {"1", "c"}, {"2", "a"}}),
                ElementsAre("b", "c", "a"));
}

TEST(DeviceNames, ANewAdapterKeepsTheNameThatItHasTaken) {
    EXPECT_THAT(names_after({"a", "b", "c"}, {{"0", "b"}, {"1", "c"}}), ElementsAre("a", "b", "c"));
}

TEST(DeviceNames, ThoseFromBeforeAKilledRestartWin) {
    const Saved earlier{.adapter_settings = {{{"0", "rail0"}}}, .adapters = {"rail0"}};
    const auto saved =
        merged(earlier, {.adapter_settings = {{{"0", "mlx5_0"}}}, .adapters = {"mlx5_0"}});
    EXPECT_EQ(saved.adapter_settings.names.at("0"), "rail0");
    EXPECT_THAT(saved.adapters, ElementsAre("rail0"));
}

TEST(AdapterSettings, TheForcedClassAndTheSmiDeviceAreSavedAndPlanned) {
    const auto* const class_file = "/sys/class/infiniband/mlx5_0/tc/1/traffic_class";
    const TempTree tree{{class_file, "Global tclass=106\n"},
                        {"/sys/class/infiniband/mlx5_0/ports/1/cap_mask", "0x400\n"}};
    FakeAdapter{"mlx5_0", 1}.add(tree);
    tree.link("/sys/class/infiniband/smi0/device", "/sys/devices/0000:01:00.0");
    tree.write("/sys/class/infiniband/smi0/ports/1/gids/0",
               "fe80:0000:0000:0000:0002:c903:0000:0001");
    const auto settings = read_adapter_settings(tree.root(), host::read_devices(tree.root()));
    EXPECT_EQ(settings.names, (DeviceNames{{"0000:01:00.0", "mlx5_0"}}));

    tree.write(class_file, "");
    StackPlan plan{.steps = plan_adapter_settings(settings)};
    ASSERT_TRUE(apply(plan, OnFailure::carry_on, {.root = tree.root()}, nullptr));
    Strings steps;
    for (const auto& step : for_reply(plan.steps))
        steps.push_back(strf("{} {}", step.detail, name_of(step.outcome)));
    EXPECT_THAT(steps, ElementsAre("by PCI address unchanged", "SMI of mlx5_0 unchanged",
                                   "traffic class 106 done"));
    EXPECT_EQ(tree.root().attribute(class_file), "106");
}

TEST(Broadcom, AStopSaysThatAnOldDriverTakesTheNicDown) {
    const TempTree tree{{"/sys/devices/0000:01:00.0/net/eno1/type", "1\n"}};
    FakeAdapter{"bnxt_re0", 1, "bnxt_en", "Ethernet"}.add(tree);
    const auto findings = [&tree] { return plan_stop(observe(tree.root(), {}), false).findings; };
    EXPECT_THAT(findings().at(0).message, HasSubstr("take eno1 down"));
    tree.write("/sys/bus/auxiliary/drivers/bnxt_re.rdma/uevent", "");
    EXPECT_TRUE(findings().empty());
}

}  // namespace
}  // namespace rdmactl::stack
