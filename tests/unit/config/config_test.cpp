#include "config/config.hpp"

#include <gmock/gmock.h>

#include "base/json.hpp"
#include "temp_tree.hpp"

namespace rdmactl::config {
namespace {

using testing::HasSubstr;

Config parsed(const std::string& text) {
    Config config;
    config.add_file("f", text);
    return config;
}

TEST(Config, AFileAsPeopleTypeItEqualsACleanOne) {
    for (const auto* text :
         {"IPOIB_LOAD=yes\n", "IPOIB_LOAD=yes", "IPOIB_LOAD=yes\r\n", "# a\rIPOIB_LOAD=yes\r",
          "\xef\xbb\xbfIPOIB_LOAD=yes\n", "export IPOIB_LOAD=yes\n", "IPOIB_LOAD=\"yes\"\n",
          "IPOIB_LOAD='yes';\n", "IPOIB_LOAD=yes # why\n", "IPOIB_LOAD=\"yes\"# why\n",
          "IPOIB_LOAD=yes#why\n", "\t IPOIB_LOAD = yes \n", "ipoib_load=YES\n", "IPOIB_LOAD=True\n",
          "IPOIB_LOAD=on\n", "IPOIB_LOAD=1\n", "# caf\xe9 $(x) '\nIPOIB_LOAD=yes\n",
          "IPOIB_LOAD=no; IPOIB_LOAD=yes\n", "IPOIB_LOAD=\\\nyes\n"}) {
        const auto config = parsed(text);
        EXPECT_TRUE(config.is_yes(Key::ipoib_load)) << text;
        EXPECT_TRUE(config.findings().empty()) << text;
    }
}

Result<> validity(const Config& config) {
    std::vector<Key> keys;
    for (const auto& each : all_keys()) keys.push_back(each.key);
    return config.valid(keys);
}

TEST(Config, ListsTakeSpacesCommasAndLines) {
    for (const auto* text :
         {"SOFT_ROCE=a b", "SOFT_ROCE='a\u00a0b'", "SOFT_ROCE=\"a, b,a\"", "SOFT_ROCE='a\n  b'"})
        EXPECT_EQ(parsed(text).text(Key::soft_roce), "a b") << text;
}

TEST(Config, ABadLineIsNamedAndSparesTheOthers) {
    for (const auto* line :
         {"SRP_LOAD=maybe", "SRP_LOAD=$(reboot)", "SM_BINARY=\"`id`\"", "SM_BINARY=/$HOME",
          "SRP_LOAD=\"yes", "SRP_LOAD yes", "modprobe ib_srp", "SM_PRIORITY=16", "SM_BINARY=opensm",
          "RESPONDER_PORT=0", "RESPONDER_ALLOW=10.0.0.0/33", "RESPONDER_ALLOW=,", "MEMLOCK_NEED=64",
          "SOFT_ROCE=../x", "MONITOR_PEERS=-oProxyCommand", "EXTRA_MODULES='a;b'", "X=a | b"}) {
        const auto config = parsed(strf("# first\n{}\nISER_LOAD=\"no\"\n", line));
        ASSERT_FALSE(validity(config)) << line;
        EXPECT_EQ(exit_for(validity(config).error().code), Exit::bad_config);
        EXPECT_THAT(validity(config).error().message, testing::StartsWith("f:2: "));
        EXPECT_EQ(config.setting(Key::iser_load).source, "f:3") << line;
    }
}

TEST(Config, UnknownAndObsoleteKeysOnlyWarn) {
    const auto config = parsed("IPOB_LOAD=yes\nLOAD_RDS=yes\nFIXUP_MTRR_REGS=no\n");
    EXPECT_TRUE(validity(config));
    ASSERT_EQ(config.findings().size(), 3U);
    EXPECT_THAT(config.findings()[0].message, HasSubstr("nearest known one is IPOIB_LOAD"));
    EXPECT_EQ(config.findings()[1].code, Code::obsolete_key);
    EXPECT_EQ(config.text(Key::rds_load), "");
}

TEST(Config, WhatIsNotTextOrTooLargeIsRefused) {
    const TempTree wide{{main_file, {"\xff\xfeI\0P\0", 6}}};
    EXPECT_THAT(validity(Config::load(wide.root())).error().message, HasSubstr("UTF-16"));
    const TempTree tree{{main_file, std::string(max_file_size + 1, '#')}};
    EXPECT_THAT(validity(Config::load(tree.root())).error().message,
                HasSubstr("larger than 4 MiB"));
    EXPECT_FALSE(set(tree.root(), Key::responder, "no"));
}

TEST(Config, SetRewritesTheLineThatDecides) {
    const auto drop_in = std::string(drop_in_directory) + "/20-b.conf";
    const TempTree tree{{main_file, "SM_PRIORITY=1\n"},
                        {std::string(drop_in_directory) + "/10-a.conf", "SM_PRIORITY=2\n"},
                        {drop_in, "SM_PRIORITY=0\r\n export sm_priority = '3' # caf\xe9\r\nbroken"},
                        {drop_in + ".bak", "SM_PRIORITY=4\n"}};
    EXPECT_EQ(Config::load(tree.root()).setting(Key::sm_priority).source, drop_in + ":2");
    ASSERT_TRUE(set(tree.root(), Key::sm_priority, "9"));
    EXPECT_EQ(tree.root().read(drop_in),
              "SM_PRIORITY=0\r\n export sm_priority = 9 # caf\xe9\r\nbroken");
    EXPECT_EQ(tree.root().read(main_file), "SM_PRIORITY=1\n");
    EXPECT_EQ(set(tree.root(), Key::sm_binary, "/a\nSM_START=yes").error().code, Code::bad_config);
}

TEST(Config, EditsKeepEveryOtherByte) {
    EXPECT_EQ(with_value("# a\r\n# b", Key::soft_roce, "x y"), "# a\r\n# b\r\nSOFT_ROCE='x y'\r\n");
    EXPECT_EQ(with_value("#SOFT_ROCE=a\n", Key::soft_roce, "b"), "#SOFT_ROCE=a\nSOFT_ROCE=b\n");
    EXPECT_EQ(with_value("SOFT_ROCE= # none\n", Key::soft_roce, "b"), "SOFT_ROCE=b # none\n");
    EXPECT_EQ(with_value("SOFT_ROCE=\"a\nX=1\n", Key::soft_roce, ""), "SOFT_ROCE=\"\"\nX=1\n");
    EXPECT_EQ(with_value("X=1\\\nSOFT_ROCE='a", Key::soft_roce, "b"),
              "X=1\\\nSOFT_ROCE='a\nSOFT_ROCE=b\n");
    for (const auto* path : {"/opt/it's $HOME", "/a#b"})
        EXPECT_EQ(parsed(with_value("", Key::sm_binary, path)).text(Key::sm_binary), path);
}

TEST(Config, IsReadFromTheJsonOfAReleaseWithOtherKeys) {
    const auto config = from_json<Config>(R"({"uncertain":["ib_sl"],"settings":[
        {"key":"GONE","value":"1"},{"key":"ROCE_TCLASS","value":"106","source":"f:1"}]})")
                            .value();
    EXPECT_EQ(config.number(Key::roce_tclass), 106);
    EXPECT_TRUE(config.is_given(Key::roce_tclass));
    EXPECT_EQ(config.number(Key::responder_port), 18514);
    EXPECT_TRUE(config.is_in_doubt(Key::ib_sl));
}

}  // namespace
}  // namespace rdmactl::config
