// Values as people type them, and what a bad one costs.

#include <gmock/gmock.h>

#include "base/nodeset.hpp"
#include "config/config.hpp"

namespace rdmactl::config {
namespace {

Config settings_from(const std::string& text) {
    Config config;
    config.add_file("f", text);
    return config;
}

TEST(Nodesets, ExpandAsClusterShellAndSlurmDo) {
    const auto names = [](std::string_view text) {
        return join(expand_nodeset(text, 8).value_or(Strings{"bad"}), " ");
    };
    EXPECT_EQ(names("gpu[008-010,1],a b"), "gpu008 gpu009 gpu010 gpu1 a b");
    EXPECT_EQ(names("r[1-2]n[1-5/4]-ib"), "r1n1-ib r1n5-ib r2n1-ib r2n5-ib");
    for (const auto* const text :
         {"a[1-", "a[]", "a[2-1]", "a[x]", "a[1-9]", "a[1-4294967295]", "a[1-2/0]"})
        EXPECT_EQ(names(text), "bad") << text;
}

TEST(Values, NodesetsAndHexadecimalNumbers) {
    const auto config = settings_from(
        "MONITOR_PEERS=gpu[001-064],io1\nROCE_TCLASS=0X6a\nRESPONDER_ALLOW=10.0.0.[1-2]");
    EXPECT_THAT(config.findings(), testing::IsEmpty());
    EXPECT_EQ(config.text(Key::monitor_peers), "gpu[001-064],io1");
    EXPECT_EQ(config.hosts(Key::monitor_peers).size(), 65U);
    EXPECT_EQ(config.number(Key::roce_tclass), 106);
    EXPECT_EQ(config.text(Key::responder_allow), "10.0.0.1 10.0.0.2");
}

TEST(Values, ABadOneCostsOnlyItsOwnKey) {
    for (const auto* const line :
         {"MONITOR_INTERVAL=6o", "MONITOR_INTERVAL 60", "MONITOR_INTERVAL=\"60"}) {
        const auto config = settings_from(line);
        EXPECT_FALSE(config.valid({Key::monitor_interval})) << line;
        EXPECT_TRUE(config.valid({Key::sm_priority, Key::responder_allow})) << line;
    }
    const auto stray = settings_from("RESPONDER_ALLOW=10.0.0.1\n10.0.0.2\n");
    EXPECT_FALSE(stray.valid({Key::responder_allow}));
    EXPECT_TRUE(stray.valid({Key::sm_priority}));
}

TEST(Values, UnsettingKeepsEverythingElse) {
    const std::pair<const char*, const char*> cases[] = {
        {"A=1\r\n export SM_START=yes\r\nB=2", "A=1\r\nB=2"},
        {"sm_start=no\n#SM_START=\nSM_START='y\\\nes' # why\n", "#SM_START=\n# why\n"},
        {"A=1; SM_START=yes; B=2\n", "A=1;B=2\n"},
        {"A=1; SM_START=yes\nB=2\n", "A=1;\nB=2\n"},
        {"SM_START=", ""}};
    for (const auto& [before, after] : cases) EXPECT_EQ(without_key(before, Key::sm_start), after);
}

}  // namespace
}  // namespace rdmactl::config
