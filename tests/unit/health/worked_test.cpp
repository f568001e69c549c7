// What a host's past expects of its ports, and what it must never drain a node for.

#include <gmock/gmock.h>

#include "fake_facts.hpp"

namespace rdmactl::health {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Worked : public testing::Test {
  protected:
    Worked() {
        for (const int slot : {1, 2}) add({.name = strf("mlx5_{}", slot), .slot = slot});
        add({.name = "mlx5_3", .slot = 3, .state = "1: DOWN"});
        facts = facts_of(tree);
        facts.worked_ports = with_working_ports(facts);
    }

    void add(const FakeAdapter& adapter) const {
        adapter.add(tree);
        tree.write(adapter.sysfs() + "/node_guid", strf("0002:c903:0000:{:04x}\n", adapter.slot));
    }

    void set(const std::string& settings) { facts.config->add_file("rdma.conf", settings); }
    std::vector<host::Device>& devices() { return facts.hardware->devices; }
    host::Port& second() { return devices()[1].ports[0]; }

    Strings draining() const {
        Strings messages;
        for (const auto& fault : assess(facts).draining()) messages.push_back(fault.message);
        return messages;
    }

    TempTree tree{{"/proc/sys/kernel/hostname", "gpu1\n"}};
    Facts facts;
};

TEST_F(Worked, APortThatHasWorkedMustAndASpareNeedNot) {
    EXPECT_THAT(codes_in(facts), IsEmpty());
    second().state = host::PortState::down;
    EXPECT_THAT(draining(), ElementsAre(HasSubstr("mlx5_2/1 is down")));
    EXPECT_THAT(evaluate(facts)[0].remedy.text, HasSubstr("put mlx5_2/1 in IGNORE_PORTS, or run"));
    facts.worked_ports = with_working_ports(facts);
    EXPECT_THAT(codes_in(facts), ElementsAre("port_down")) << "it is not forgotten by itself";
    second().role = host::PortRole::ignored;
    EXPECT_THAT(codes_in(facts), IsEmpty());
}

TEST_F(Worked, ASubnetWithoutAManagerDrainsNobody) {
    second().state = host::PortState::init;
    EXPECT_THAT(codes_in(facts), ElementsAre("no_subnet_manager"));
    EXPECT_THAT(draining(), IsEmpty());
}

TEST_F(Worked, ItMustKeepItsBestRateUnlessASettingOrANewCardSaysOtherwise) {
    second().rate_gbps = 100;
    facts.worked_ports = with_working_ports(facts);
    EXPECT_THAT(draining(), ElementsAre("mlx5_2/1 runs at 100 Gb/s, and has run at 200"));
    const auto guid = std::exchange(devices()[1].node_guid, "0x99");
    EXPECT_THAT(draining(), IsEmpty());
    devices()[1].node_guid = guid;
    set("EXPECT_RATE=100");
    EXPECT_THAT(draining(), IsEmpty());
}

TEST_F(Worked, TheRightCardIsMissedWhenNamesShift) {
    devices().erase(devices().begin());
    EXPECT_EQ(evaluate(facts).at(0).port, "mlx5_1/1");
    devices()[0].ports[0].device = devices()[0].name = "mlx5_1";
    EXPECT_THAT(draining(),
                ElementsAre("mlx5_1/1 (0000:01:00.0) has worked on this host, and is gone"));
    EXPECT_EQ(evaluate(facts).at(0).port, std::nullopt);
    facts.lent_functions = {"0000:01:00.0"};
    EXPECT_THAT(draining(), IsEmpty());
    facts.lent_functions.clear();
    set("IGNORE_PORTS=0000:01:00.0");
    EXPECT_THAT(draining(), IsEmpty());
}

TEST_F(Worked, ACardMayBeReplacedInAnySlotOrRenumbered) {
    devices()[0].pci = "0000:41:00.0";
    devices()[1].pci = "0000:42:00.0";
    devices()[1].node_guid = "0x99";
    EXPECT_THAT(draining(), IsEmpty());
    EXPECT_EQ(with_working_ports(facts).size(), 2U);
    second().state = host::PortState::down;
    EXPECT_THAT(draining(), ElementsAre(HasSubstr("is gone"))) << "unless the new one is dead";
}

TEST_F(Worked, ANewCardMayHaveItsCableInTheOtherPort) {
    devices()[1].node_guid = "0x98";
    devices()[2].node_guid = "0x99";
    std::swap(second().state, devices()[2].ports[0].state);
    EXPECT_THAT(draining(), IsEmpty());
}

TEST_F(Worked, OnlyAStaticAddressIsMissed) {
    second().link_layer = host::LinkLayer::ethernet;
    second().transport = host::Transport::roce;
    second().netdev = "eth2";
    facts.hardware->interfaces["eth2"] = {};
    EXPECT_THAT(draining(), IsEmpty());
    facts.worked_ports[1].had_static_address = true;
    EXPECT_THAT(draining(), ElementsAre(HasSubstr("has no IP address")));
    facts.hardware->interfaces["eth2"].master = "bond0";
    EXPECT_THAT(draining(), IsEmpty());
}

TEST_F(Worked, VirtualFunctionsAndSoftwareDevicesMayGo) {
    add({.name = "mlx5_an0", .slot = 4});
    tree.write("/sys/devices/0000:04:00.0/vendor", "0x15b3\n");
    tree.write("/sys/devices/0000:04:00.0/device", "0x101e\n");
    EXPECT_EQ(remember_ports(tree.root(), facts_of(tree), Past::keep).size(), 2U);

    auto lacking = facts_of(tree);
    std::erase_if(lacking.hardware->devices, [](auto& one) { return one.name == "mlx5_1"; });
    lacking.add(read_past(tree.root(), lacking.hardware->devices));
    EXPECT_THAT(codes_in(lacking), testing::Contains("no_device")) << "none stands in for a card";

    facts.worked_ports.push_back({.device = "rxe0", .port = 1, .netdev = "eth9", .software = true});
    EXPECT_THAT(codes_in(facts), IsEmpty());
    facts.now = {.uptime_s = 3600};
    EXPECT_EQ(with_working_ports(facts).size(), 2U);
}

TEST_F(Worked, AnImageDoesNotInheritItAndARenamedHostKeepsIt) {
    ASSERT_TRUE(save_worked_ports(tree.root(), facts.worked_ports));
    EXPECT_THAT(
        join(split(tree.root().read(worked_file).value()), ""),
        HasSubstr(R"({"format":1,"host":"gpu1","machine":0,"ports":[{"device":"mlx5_1","port":1,)"
                  R"("node_guid":"0x0002c90300000001","pci":"0000:01:00.0","netdev":"",)"
                  R"("transport":"infiniband","software":false,"rate_gbps":200.0,)"
                  R"("had_static_address":false,"neighbours":[]})"));
    ASSERT_TRUE(tree.root().remove("/run/rdmactl/recorder/ports.json"));
    EXPECT_EQ(load_worked_ports(tree.root(), {}), facts.worked_ports);
    tree.write("/sys/class/dmi/id/product_uuid", "another board\n");
    EXPECT_THAT(load_worked_ports(tree.root(), {}), IsEmpty());
    remember_ports(tree.root(), {.hardware = DeviceFacts{}},
                   Past::keep);  // before any card is probed
    tree.write("/proc/sys/kernel/hostname", "gpu2\n");
    EXPECT_EQ(load_worked_ports(tree.root(), devices()), facts.worked_ports);
    EXPECT_THAT(load_worked_ports(tree.root(), {{.node_guid = "0x99"}}), IsEmpty());
}

}  // namespace
}  // namespace rdmactl::health
