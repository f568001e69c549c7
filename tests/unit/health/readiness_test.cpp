// The readiness rules on a made-up GPU host, since no guest has a GPU or a real PCIe switch.

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "health/profile.hpp"

namespace rdmactl::health {
namespace {

using testing::HasSubstr;

host::PciFunction pci_function(std::string address, double speed_gts = 32) {
    return {.address = std::move(address),
            .vendor = 0x1000,
            .link = {speed_gts, 16},
            .max_link = {speed_gts, 16},
            .acs_control = 0};
}

// Two RoCE adapters. The first shares a switch with the GPU.
struct GpuHost : Facts {
    explicit GpuHost(const std::string& settings = "") {
        const TempTree tree;
        for (const int slot : {1, 2})
            FakeAdapter{.name = strf("mlx5_{}", slot),
                        .slot = slot,
                        .link_layer = "Ethernet",
                        .board_id = "MT_1"}
                .add(tree);
        add(facts_of(tree, settings));
        for (auto& device : hardware->devices) device.firmware = "28.39";
        platform = {.architecture = "x86_64", .kernel = "6.8.0"};
        pci = {.has_open_gpu_driver = true};
        pci->adapters["mlx5_1"] = {{pci_function("root1"), pci_function("up"),
                                    pci_function("down1"), pci_function("0000:01:00.0")}};
        pci->adapters["mlx5_2"] = {{pci_function("root2"), pci_function("0000:02:00.0", 16)}};
        pci->gpus = {{{pci_function("root1"), pci_function("up"), pci_function("down2"),
                       pci_function("gpu")}}};
    }

    std::vector<host::PciFunction>& path_of(const std::string& device) {
        return pci->adapters.at(device).path;
    }
};

TEST(Readiness, UnlikeEndsAnIdleGpuAndHarmlessAcsAreQuiet) {
    GpuHost host;
    host.pci->gpus[0].path[3].link.speed_gts = 2.5;
    host.path_of("mlx5_1")[2].acs_control = 0x01;
    host.path_of("mlx5_1")[0].acs_control = host.path_of("mlx5_2")[0].acs_control = 0x1d;
    host.path_of("mlx5_1")[3].errors.correctable = 9;
    EXPECT_EQ(codes_in(host), Strings{});
}

TEST(Readiness, EachFaultIsOneWarning) {
    const std::pair<const char*, void (*)(GpuHost&)> faults[] = {
        {"pcie_degraded?", [](GpuHost& host) { host.path_of("mlx5_1")[1].link.width = 8; }},
        {"pcie_degraded?",
         [](GpuHost& host) { host.path_of("mlx5_2")[1] = pci_function("0000:02:00.0", 8); }},
        {"pcie_degraded?", [](GpuHost& host) { host.pci->gpus[0].path[3].link.width = 4; }},
        {"pcie_errors?", [](GpuHost& host) { host.path_of("mlx5_1")[2].errors.fatal = 1; }},
        {"pcie_errors?", [](GpuHost& host) { host.pcie_error_rises["up"] = 3; }},
        {"acs_enabled?", [](GpuHost& host) { host.path_of("mlx5_1")[2].acs_control = 0x1d; }},
        {"iommu_translating?",
         [](GpuHost& host) { host.pci->adapters["mlx5_1"].iommu = "DMA-FQ"; }},
        {"gpudirect_missing?", [](GpuHost& host) { host.pci->has_open_gpu_driver = false; }},
        {"gpudirect_missing?", [](GpuHost& host) { host.platform->kernel = "5.4.0"; }},
        {"firmware_mixed?", [](GpuHost& host) { host.hardware->devices[0].firmware = "28.36"; }},
        {"link_flapping?", [](GpuHost& host) { host.drops_in_a_day["mlx5_1/1"] = 3; }},
    };
    for (const auto& [code, inject] : faults) {
        GpuHost host;
        inject(host);
        EXPECT_EQ(codes_in(host), Strings{code});
    }
}

TEST(Readiness, AGuestNeedsItsAcsAndItsIommu) {
    GpuHost host;
    host.platform->virtualized = true;
    host.path_of("mlx5_1")[2].acs_control = 0x1d;
    host.pci->adapters["mlx5_1"].iommu = "DMA";
    EXPECT_EQ(codes_in(host), Strings{});
}

TEST(Readiness, OnlyAConnectX8WithDataDirectNeedsItsAcs) {
    GpuHost host;
    host.path_of("mlx5_1")[2].acs_control = 0x1d;
    host.path_of("mlx5_1")[3].vendor = 0x15b3;
    host.path_of("mlx5_1")[3].device = 0x1023;
    host.pci->has_data_direct = true;
    EXPECT_EQ(codes_in(host), Strings{});
    host.pci->has_data_direct = false;
    EXPECT_THAT(evaluate(host).at(0).remedy.text, HasSubstr("pci=disable_acs_redir=down1"));
    host.platform->kernel = "6.12.0";
    EXPECT_THAT(evaluate(host).at(0).remedy.text, HasSubstr("pci=config_acs=x0x00xx@down1"));
}

TEST(Readiness, OnlyASlotThatIsTheLimitIsBlamed) {
    const auto remedy_for = [](double slot_gts, double card_gts) {
        GpuHost host;
        auto& path = host.path_of("mlx5_2");
        path = {pci_function("root2", slot_gts), pci_function("0000:02:00.0", card_gts)};
        path[1].link.speed_gts = 8;
        return evaluate(host).at(0).remedy.text;
    };
    EXPECT_THAT(remedy_for(8, 32), HasSubstr("Move the card"));
    EXPECT_THAT(remedy_for(32, 32), HasSubstr("Reseat"));
    EXPECT_THAT(remedy_for(32, 8), HasSubstr("no more in any slot"));
}

TEST(Readiness, TheLogCountsOnlyFaultsOfOurAdapters) {
    const auto after = [](const Strings& lines) {
        GpuHost host;
        host.adapter_events.emplace();
        for (const auto& line : lines)
            if (const auto event = host::adapter_event_in(
                    *host::parse_kernel_message("3,1,1000000,-;mlx5_core " + line, 601)))
                host.adapter_events->push_back(*event);
        return logged_faults(host);
    };
    EXPECT_TRUE(after({"0000:01:00.0: Port module event: module 0, Cable unplugged",
                       "0000:09:00.0: device's health compromised"})
                    .empty());
    EXPECT_THAT(after({"0000:01:00.0: device's health compromised"}).at(0).message,
                HasSubstr("mlx5_1 had a firmware fault 10 minutes ago"));
    EXPECT_THAT(after({"0000:01:00.0: device's health compromised",
                       "0000:01:00.0: health recovery succeeded"})
                    .at(0)
                    .message,
                HasSubstr("recovered"));
}

TEST(Readiness, TheAuditSaysWhereTheChainBreaks) {
    const auto audit = [](const host::NetdevQos& qos) {
        GpuHost host("ROCE_TCLASS=106\n");
        host.qos["mlx5_1/1"] = {{qos}};
        const auto findings = qos_faults(host);
        return findings.empty() ? "" : findings[0].message;
    };
    using host::Trust;
    EXPECT_EQ(audit({.pfc_mask = 8, .trust = Trust::dscp}), "");
    EXPECT_EQ(audit({.pfc_mask = 0, .trust = Trust::dscp, .ecn_mask = 0xff}), "");
    EXPECT_EQ(audit({}), "");
    EXPECT_THAT(audit({.pfc_mask = 16, .trust = Trust::dscp}),
                HasSubstr("PFC is on only for priority 4"));
    EXPECT_THAT(audit({.pfc_mask = 8, .trust = Trust::pcp}), HasSubstr("trusts the VLAN tag"));
    EXPECT_THAT(audit({.pfc_mask = 8, .trust = Trust::dscp, .global_pause = true}),
                HasSubstr("global pause"));
    EXPECT_THAT(audit({.pfc_mask = 0, .trust = Trust::dscp, .ecn_mask = 0}),
                HasSubstr("neither PFC nor ECN"));
}

TEST(Baseline, NamesAndIndexesMayMoveButALossOrASlowerRateIsAnError) {
    GpuHost host;
    host.baseline = {baseline_format, 0, profile_of(host)};
    auto& devices = host.hardware->devices;
    std::swap(host.baseline->profile.adapters[0].name, host.baseline->profile.adapters[1].name);
    devices[0].ports[0].gids.back().index = 9;
    EXPECT_EQ(codes_in(host), Strings{});
    host.platform->kernel = "6.9.0";
    EXPECT_EQ(codes_in(host), Strings{"drift?"});
    devices[0].ports[0].rate_gbps = 100;
    EXPECT_EQ(codes_in(host), (Strings{"link_degraded", "drift?"}));
    devices.erase(devices.begin());
    EXPECT_EQ(codes_in(host), (Strings{"no_device", "drift?"}));
}

}  // namespace
}  // namespace rdmactl::health
