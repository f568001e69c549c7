// What a stop saves, and what becomes of it when a change is killed and repeated.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "fake_facts.hpp"
#include "stack/ipoib_settings.hpp"
#include "stack/losses.hpp"
#include "stack/observe.hpp"
#include "stack/plan.hpp"

namespace rdmactl::stack {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

host::IpoibInterface ib0(uint32_t index, const Strings& addresses) {
    host::IpoibInterface interface{.name = "ib0", .index = index, .port_guid = "0x1", .mtu = 2044};
    for (const auto& address : addresses) interface.addresses.push_back({address, "00"});
    return interface;
}

Strings addresses_of(const host::IpoibInterface& interface) {
    Strings found;
    for (const auto& address : interface.addresses) found.push_back(address.text);
    return found;
}

TEST(Saved, ANewInterfaceWithANewAddressReplacesTheSavedOne) {
    const auto kept = merged_ipoib({ib0(5, {"10.2.0.4/24"})}, {ib0(6, {"10.77.0.4/24"})});
    EXPECT_THAT(addresses_of(kept.at(0)), ElementsAre("10.77.0.4/24"));
}

TEST(Saved, AnInterfaceThatIsHalfRestoredKeepsWhatItStillLacks) {
    auto saved = ib0(5, {"10.2.0.4/24", "10.3.0.4/24"});
    saved.mtu = 1500;
    saved.alias = "old";
    auto now = ib0(6, {"10.2.0.4/24", "fe80::7/64"});
    saved.connected = now.connected = true;
    now.mtu = 65520;
    now.alias = "new";
    const auto kept = merged_ipoib({saved}, {now}).at(0);
    EXPECT_THAT(addresses_of(kept), ElementsAre("10.2.0.4/24", "10.3.0.4/24", "fe80::7/64"));
    EXPECT_EQ(std::pair(kept.mtu, kept.alias), std::pair(1500U, std::string("new")));
    EXPECT_THAT(kept.other_indexes, ElementsAre(6));
}

TEST(Saved, AnInterfaceThatWasSetDownRegainsOnlyWhatThatCostIt) {
    auto saved = ib0(5, {"10.2.0.4/24", "fd00::4/64"});
    saved.up = true;
    saved.mtu = 1500;
    saved.routes = {{"10.9.0.0/16", "00"}};
    const auto kept = merged_ipoib({saved}, {ib0(5, {"10.77.0.4/24"})}).at(0);
    EXPECT_THAT(addresses_of(kept), ElementsAre("10.77.0.4/24", "fd00::4/64"));
    EXPECT_EQ(std::tuple(kept.up, kept.mtu, kept.routes.size()), std::tuple(true, 2044U, 1U));
}

TEST(Saved, TheLiveStateWinsAndTheEarlierOneFillsIn) {
    const Saved earlier{
        .drivers = {{"acme", {"queues=4"}}},
        .cm_defaults = {{"mlx5_0", true, {{"tos", "106"}, {"mode", "v1"}}}},
        .exclusive_netns = true,
        .running = {
            {"ib_core", "ib_srp"}, {{"old", "rxe", "eth0"}}, {{"0x1", "a/1"}, {"0x2", "a/2"}}}};
    const auto now =
        merged(earlier, {.drivers = {{"acme", {"queues=8"}}},
                         .cm_defaults = {{"mlx5_0", false, {{"tos", "96"}}}},
                         .running = {{"ib_core"}, {{"new", "rxe", "eth0"}}, {{"0x1", "b/1"}}}});
    const Saved expected{
        .drivers = {{"acme", {"queues=8"}}},
        .cm_defaults = {{"mlx5_0", true, {{"tos", "96"}, {"mode", "v1"}}}},
        .exclusive_netns = true,
        .running = {
            {"ib_core", "ib_srp"}, {{"new", "rxe", "eth0"}}, {{"0x1", "b/1"}, {"0x2", "a/2"}}}};
    EXPECT_EQ(to_json(now), to_json(expected));
}

TEST(Saved, IsPrivateAndBringsBackWhatRanUnlessThatWasTurnedOffSince) {
    const TempTree tree{{"/run/rdmactl/opensm/0x2/stopped", "{}"}};
    ASSERT_TRUE(write_saved(
        tree.root(), {.running = {{"ib_srp", "ib_iser"}, {}, {{"0x1", "a/1"}, {"0x2", "a/2"}}}}));
    struct stat status{};
    ASSERT_EQ(stat(tree.root().path(saved_file).c_str(), &status), 0);
    EXPECT_EQ(status.st_mode & 0777, 0600U);

    config::Config config;
    config.add_file("f", "ISER_LOAD=no");
    const auto host = observe(tree.root(), config);
    EXPECT_EQ(host.wanted.back().module.name, "ib_srp");
    const auto steps = plan_sm(host, config);
    ASSERT_EQ(steps.size(), 1U);
    EXPECT_EQ(steps[0].for_reply().subject, "a/1");
}

TEST(Saved, IsReadFromTheMarkerOfTheLastRelease) {
    const TempTree tree{{host::marker_file, R"({"started":false,"paused":[],"saved":{
        "drivers":[{"name":"acme","parameters":["queues=4"]}],"cm_defaults":[],
        "ipoib":[{"name":"ib0","index":5,"mtu":2044,"addresses":[{"text":"10.1.0.1/16"}]}]}})"}};
    const auto host = observe(tree.root(), {});
    EXPECT_THAT(host.saved.drivers.at(0).parameters, ElementsAre("queues=4"));
    EXPECT_THAT(addresses_of(host.saved.ipoib.at(0)), ElementsAre("10.1.0.1/16"));
    EXPECT_EQ(host.marker.saved.drivers.at(0).name, "acme");
}

TEST(Saved, AFileThatIsOfNoUseIsNamed) {
    for (const auto* text : {R"({"ipoib":[)", R"({"format":2})"}) {
        const TempTree tree{{saved_file, text}};
        EXPECT_THAT(plan_stop(observe(tree.root(), {}), false).findings.at(0).message,
                    HasSubstr(saved_file));
    }
}

TEST(Saved, OutlastsAFailedStartAsFarAsItHasNotComeBack) {
    const auto missing = still_missing({.running = {{"ib_srp", "ib_iser"}, {}, {{"0x1", "a/1"}}}},
                                       {{api::Action::load, "ib_srp", api::Outcome::done},
                                        {api::Action::load, "ib_iser", api::Outcome::failed},
                                        {api::Action::start_sm, "a/1", api::Outcome::skipped}});
    EXPECT_THAT(missing.running.modules, ElementsAre("ib_iser"));
    EXPECT_EQ(missing.running.managers.size(), 1U);
}

TEST(Losses, ADeviceThatHasAnotherNameOrNamespaceIsNamed) {
    const TempTree tree{{"/sys/module/ib_core/parameters/netns_mode", "N\n"}};
    FakeAdapter{"mlx5_0", 1}.add(tree);
    const Call call{.root = tree.root()};
    EXPECT_TRUE(find_losses({.exclusive_netns = true, .adapters = {"mlx5_0"}}, call).empty());
    EXPECT_THAT(find_losses({.adapters = {"rail0"}}, call).at(0).message, HasSubstr("rail0"));
    EXPECT_THAT(find_losses({.exclusive_netns = true}, call).at(0).message,
                HasSubstr("mlx5_0 is in the host's network namespace"));
}

TEST(UnfinishedChange, IsAnErrorEvenWhenEveryModuleIsThere) {
    health::Facts facts{.service = health::ServiceFacts{.started = true, .held_down = true},
                        .modules = std::vector<health::ModuleFacts>{}};
    EXPECT_THAT(codes_in(facts), ElementsAre("stack_stopped"));
    facts.service->held_down = false;
    EXPECT_THAT(codes_in(facts), testing::IsEmpty());
}

}  // namespace
}  // namespace rdmactl::stack
