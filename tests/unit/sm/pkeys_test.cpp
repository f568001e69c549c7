#include "sm/pkeys.hpp"

#include <gmock/gmock.h>

#include "sm/handover.hpp"
#include "temp_tree.hpp"

namespace rdmactl::sm {
namespace {

using testing::HasSubstr;

constexpr const char* old_master = "0x0000000000000001";
constexpr const char* new_master = "0x0000000000000002";
constexpr const char* tenant = "0x0000000000000003";
constexpr const char* with_tenant = "Default=0x7fff: ALL, SELF=full; blue=0x10: 3=full;";
constexpr const char* without_tenant = "Default=0x7fff: ALL, SELF=full;";

// An empty text is a missing file.
config::Partitions file_of(const std::string& text) {
    return (text.empty() ? config::load_partitions(TempTree{}.root(), {})
                         : config::parse_partitions("f", text))
        .value();
}

PortPkeys swept(const std::string& text, const char* master) {
    return configured_pkeys({{old_master, {}}, {new_master, {}}, {tenant, {}}}, file_of(text),
                            master);
}

Takeover predicted(const std::string& in_force, const std::string& ours) {
    return predict_takeover(swept(in_force, old_master), file_of(ours), {old_master, new_master});
}

// Beside a master of priority 5, unless `alone`.
std::string judged(const std::string& in_force, const std::string& ours, int priority,
                   Consent consent, bool alone = false) {
    std::vector<mad::Manager> others;
    if (!alone) others.push_back({.guid = old_master, .priority = 5});
    const auto findings =
        judge_takeover(predicted(in_force, ours), file_of(ours),
                       {.guid = new_master, .priority = priority}, others, consent);
    if (!findings) return "refused";
    return findings->empty() ? "silent" : "warned";
}

TEST(SmTakeover, TheSameFileChangesNothingAlthoughSelfMoves) {
    for (const auto* const text : {"", with_tenant, "a=1: ALL=both;"})
        for (const int priority : {1, 9})
            EXPECT_EQ(judged(text, text, priority, Consent::none), "silent") << text;
}

TEST(SmTakeover, NamesTheLossesFirst) {
    EXPECT_EQ(predicted(with_tenant, "").text(),
              "P_Key 0x8010 removed from port 0x0000000000000003; "
              "P_Key 0x7fff changed to 0xffff on 2 ports, such as 0x0000000000000002");
    EXPECT_THAT(predicted("", "a=1:ALL;b=2:ALL;c=3:ALL;d=4:ALL;").text(), HasSubstr("and 1 more"));
}

TEST(SmTakeover, ACommandNeedsForceForOtherPartitions) {
    for (const int priority : {1, 9}) {
        EXPECT_EQ(judged(with_tenant, "", priority, Consent::none), "refused");
        EXPECT_EQ(judged(without_tenant, with_tenant, priority, Consent::none), "refused");
        EXPECT_EQ(judged(with_tenant, "", priority, Consent::forced), "warned");
    }
}

TEST(SmTakeover, TheOnlyManagerIsNeverRefused) {
    for (const auto consent : {Consent::none, Consent::configured})
        EXPECT_EQ(judged(with_tenant, "", 0, consent, true), "warned");
}

TEST(SmTakeover, AtBootTheIntendedMasterRestoresTenantsAndDropsNone) {
    EXPECT_EQ(judged("", with_tenant, 9, Consent::configured), "warned");
    EXPECT_EQ(judged("", with_tenant, 1, Consent::configured), "refused");
    EXPECT_EQ(judged(with_tenant, without_tenant, 9, Consent::configured), "refused");
    EXPECT_EQ(judged(with_tenant, "blue=0x10: 3=limited;", 9, Consent::configured), "refused");
    EXPECT_EQ(judged(without_tenant, "", 9, Consent::configured), "refused");
}

TEST(SmTakeover, APartitionOfSelfMovesWithAWarning) {
    const auto* const text = "own=5: SELF=full;";
    EXPECT_EQ(judged(text, text, 1, Consent::none), "silent");
    EXPECT_EQ(judged(text, text, 9, Consent::none), "warned");
}

TEST(SmHandover, OnlyAnHeirThatDepartsFromOurFileDiffers) {
    const auto reviewed = [](const char* in_force, const char* ours, const char* theirs) {
        return review_takeover(swept(in_force, old_master), swept(theirs, new_master),
                               file_of(ours), {old_master, new_master});
    };
    EXPECT_TRUE(reviewed(with_tenant, with_tenant, with_tenant).changes.empty());
    EXPECT_TRUE(reviewed(with_tenant, with_tenant, without_tenant).files_differ);
    const auto edited_on_both = reviewed(with_tenant, without_tenant, without_tenant);
    EXPECT_FALSE(edited_on_both.files_differ);
    EXPECT_EQ(edited_on_both.text(), "P_Key 0x8010 removed from port 0x0000000000000003");
}

TEST(SmHandover, AnHeirOnThisHostIsKnownByItsFile) {
    const TempTree tree{{"/ours", with_tenant}};
    tree.write(Instance(tree.root(), old_master).conf_file(), "partition_config_file /ours");
    tree.write(Instance(tree.root(), new_master).conf_file(), "partition_config_file /theirs");
    const auto may_follow = [&tree](const char* text) {
        tree.write("/theirs", text);
        return check_heir(tree.root(), {.guid = old_master}, {.guid = new_master, .ours = true})
            .has_value();
    };
    EXPECT_TRUE(may_follow("renamed=0x8010, defmember=full: 3;"));
    EXPECT_FALSE(may_follow(without_tenant));
    EXPECT_FALSE(may_follow("typo"));
}

}  // namespace
}  // namespace rdmactl::sm
