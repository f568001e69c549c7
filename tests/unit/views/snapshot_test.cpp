#include "views/snapshot/snapshot.hpp"

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "views/snapshot/redact.hpp"

namespace rdmactl::snapshot {
namespace {

TEST(Snapshot, RedactionKeepsSubnetsAndTheVerdict) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .link_layer = "Ethernet"}.add(tree);
    Snapshot taken{.format = snapshot_format,
                   .facts = facts_of(tree, "EXPECT_PORTS=0x2c90300000001\nEXPECT_RATE=400\n")};
    taken.examination.rails = {
        {{"eth1", "10.0.1.1", "10.0.1.0/24", "", true}, {"eth2", "10.0.1.2", "10.0.1.0/24"}}};
    const auto before = codes_in(taken.all_facts());
    redact(taken, {});
    const auto text = to_json(taken);
    for (const auto* secret : {"10.0.1.1", "0a00:0101", "c903"})
        EXPECT_FALSE(mentions(text, secret)) << secret;
    EXPECT_EQ(before, (Strings{"link_degraded", "arp_flux?"}));
    EXPECT_EQ(codes_in(parse(text).value().all_facts()), before);
}

TEST(Snapshot, RedactionKeepsOnlyWhatIsKnownToBeHarmless) {
    const TempTree tree;
    FakeAdapter{.name = "roce_vault7", .slot = 1, .link_layer = "Ethernet"}.add(tree);
    FakeAdapter{.name = "storage0", .slot = 2, .link_layer = "Ethernet"}.add(tree);
    Snapshot taken{.format = snapshot_format,
                   .checks = {.unit = "payroll.service"},
                   .facts = facts_of(tree,
                                     "MONITOR_PEERS vault[1-4].corp.example.com\n"
                                     "RESPONDER_ALLOW=login1.corp.example.com\n"
                                     "RESPONDER_ALLOW=131.215.*\n"
                                     "TOKEN_OF_ACME=90210\n"
                                     "METRICS_FILE=/srv/zebra/rdma_vault7.prom\n"
                                     "EXPECT_RATE='100 stor*[0-3]=400'\n")};
    taken.facts.platform = {.host = "vault7.corp.example.com", .kernel = "6.1.0.4"};
    taken.facts.responder_trouble = "login[1-4] and Zoë said: Connection refused";
    taken.facts.job_variables = {
        {"A", "00:02:c9:03:00:a1:12:34 64:ff9b::8307:d701"},
        {"B", "00:00:10:49:fe:80:00:00:00:00:00:00:00:02:c9:03:00:a1:12:34"}};
    const auto before = codes_in(taken.all_facts());
    redact(taken, {});
    const auto text = to_json(taken);
    for (const auto* secret : {"vault", "corp", "example", "login1", "login[", "131.215", "ACME",
                               "90210", "zebra", "payroll", "Zo", "a1:12:34", "8307:d701"})
        EXPECT_FALSE(mentions(text, secret)) << secret;
    for (const auto* harmless : {"roce_host-2", "storage0", "6.1.0.4", "rdma.conf:3: ", ".service",
                                 "Connection refused", "0000:01:00.0"})
        EXPECT_TRUE(mentions(text, harmless)) << harmless;
    EXPECT_THAT(before, testing::Contains("link_degraded"));
    EXPECT_EQ(codes_in(parse(text).value().all_facts()), before);
}

TEST(Snapshot, StandInsAreNoDifference) {
    const TempTree tree;
    FakeAdapter{.name = "mlx5_0", .slot = 1, .link_layer = "Ethernet"}.add(tree);
    const auto profile = [&tree](const std::string& more, bool redacted) {
        Snapshot taken{.format = snapshot_format,
                       .facts = facts_of(tree,
                                         "RESPONDER_ALLOW=10.1.0.0/16\nSM_CONFIG=/zebra\n"
                                         "MONITOR_PEERS=vault[1-2]\n" +
                                             more)};
        taken.facts.platform = {.host = "vault1"};
        if (redacted) redact(taken, {});
        tree.write("/snapshot", to_json(taken));
        return profile_from(tree.root().path("/snapshot")).value();
    };
    EXPECT_TRUE(diff(profile("", true), profile("", true)).ok);
    EXPECT_TRUE(diff(profile("", false), profile("", true)).ok);
    const auto changed = diff(profile("", true), profile("IB_SL=3", true));
    EXPECT_TRUE(changed.redacted);
    EXPECT_EQ(to_json(changed.differences), R"([{"fact":"IB_SL","from":"0","to":"3"}])");
}

TEST(Snapshot, AcsThatOnlyOneSideCouldReadIsNoMatch) {
    const api::ProfileReply in_a_guest{{.adapters = {{.name = "mlx5_0"}}}};
    auto by_user = in_a_guest;
    by_user.profile.acs_is_hidden = true;
    auto by_root = in_a_guest;
    by_root.profile.adapters[0].traits["ACS redirect"] = "off";
    EXPECT_TRUE(diff(by_root, by_root).ok && diff(by_user, by_user).ok &&
                diff(by_root, in_a_guest).ok);
    EXPECT_FALSE(diff(by_user, by_root).ok);
    EXPECT_FALSE(diff(by_root, by_user).ok);
    EXPECT_THAT(diff(by_root, by_user).findings.at(0).message, testing::HasSubstr("ACS"));
}

TEST(Snapshot, WhatIsNoJsonIsNamed) {
    const std::pair<std::string, const char*> cases[] = {
        {" \n", "empty"},
        {{"\xff\xfe{\0", 4}, "UTF-16"},
        {{"\x1f\x8b\x08\0", 4}, "gzip"},
        {R"({"format":1,)", "cut short"},
        {"{\n}\nWrote it.", "line 3"},
        {"[" + std::string(1'000'000, ','), "more than any host"}};
    for (const auto& [text, cause] : cases)
        EXPECT_THAT(parse(text).error().message, testing::HasSubstr(cause));
}

TEST(Snapshot, ItsSizeDepthAndFormatAreBounded) {
    EXPECT_EQ(parse(std::string(max_snapshot_size + 1, ' ')).error().code, Code::too_large);
    EXPECT_EQ(parse(R"({"format":3})").error().code, Code::unsupported);
    EXPECT_FALSE(
        parse(R"({"format":1,"x":)" + std::string(100, '[') + std::string(100, ']') + "}"));
    EXPECT_FALSE(parse(R"({"format":1})"));
}

}  // namespace
}  // namespace rdmactl::snapshot
