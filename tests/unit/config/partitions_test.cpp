// The lab sets the same parser against the real opensm, on generated files.

#include "config/partitions.hpp"

#include <gmock/gmock.h>

#include "base/text_file.hpp"
#include "temp_tree.hpp"

namespace rdmactl::config {
namespace {

using testing::HasSubstr;

std::string verdict_on(const std::string& text) {
    const auto file = parse_partitions("f", text);
    if (!file) return file.error().message;
    return file->warnings.empty() ? "ok" : "warning " + file->warnings[0].message;
}

TEST(Partitions, TakesWhatOpensmTakes) {
    for (const auto* const text :
         {"Default=0x7fff, ipoib: ALL=full;", "a=5:ALL",
          " a = 0x8005 , mtu=4 ,sl=1 :\n 0x11=f, # one\n\t0x12\n SELF=both ;\n", "5:A;b:NONE;",
          "a=1,ipoib:\n mgid=ff12:401b::1,sl=1\n mgid=ff12::2\n ALL_CAS=l;", "a=1:,,ALL,;"})
        EXPECT_EQ(verdict_on(text), "ok") << text;
}

TEST(Partitions, NamesTheLineAndTheCause) {
    const std::pair<std::string, const char*> cases[] = {
        {"# none\n", "f defines no partition"},
        {"a=1:ALL;\r\n", "f:1: the line ends with CRLF"},
        {"a=1:ALL\nb=2:ALL;", "f:2: 'b' is not a port GUID"},
        {"a=1:ALL\nb=2:ALL;", "lacks its ';'"},
        {"\na=0xg:ALL;", "f:2: the P_Key '0xg'"},
        {"a=1\n:ALL;", "f:1: 'a=1' does not start a partition"},
        {"a=1:all;", "'all' is not a port GUID"},
        {"a=1:0002c90300001234;", "is not a port GUID"},
        {"a=1:0;", "is not a port GUID"},
        {"a=1:ALL\n;", "f:2: a ';' must follow a port"},
        {"a=1:mgid=ff12::1;", "must not follow the GID"},
        {"a=1:" + std::string(4088, ' ') + "0x11;", "cuts a line"},
        {"a=1,sl=16:ALL;", "warning f:1: sl needs a number from 0 to 15"},
        {"a=1,ipob:ALL;", "warning f:1: opensm ignores the flag 'ipob'"},
        {"a=1:ALL=Full;", "warning f:1: opensm takes the membership 'Full' for limited"},
        {"a=1:ALL=;", "warning f:1: opensm takes the membership '' for full"}};
    for (const auto& [text, cause] : cases) EXPECT_THAT(verdict_on(text), HasSubstr(cause));
}

TEST(Partitions, NamesWhatAnEditorDoesNotShow) {
    using namespace std::string_literals;
    const std::string bom(byte_order_mark);
    const std::string space(no_break_space);
    const std::pair<std::string, const char*> cases[] = {
        {bom + "# tenants\na=1:ALL;", "f:1: the line starts with a byte order mark;"},
        {bom + "Default:ALL=full;", "warning f:1: the line starts with a byte order mark"},
        {"a=1:ALL;\nb=2:" + space + "ALL;", "f:2: the line has a no-break space;"},
        {"a=1:ALL=" + space + "full;", "warning f:1: the line has a no-break space"},
        {"a=1:ALL=full\r\n", "warning f:1: the line ends with CRLF"},
        {"# tenants\ra=1:ALL;\r", "f:1: the line ends with CR alone;"},
        {"a=1:ALL; # one\rb=2:ALL;\r", "warning f:1: the line ends with CR alone"},
        {"\xff\xfe"
         "a\0:\0A\0;\0"s,
         "f is UTF-16"},
        {"\0a\0:\0A\0;"s, "not UTF-8 text"},
        {"a=1:ALL\u200b;", "not ASCII"}};
    for (const auto& [text, cause] : cases) EXPECT_THAT(verdict_on(text), HasSubstr(cause));
    EXPECT_EQ(verdict_on("caf\u00e9=1:ALL; # a" + space + "note\r\n"), "ok");
}

TEST(Partitions, RulesMergeByKeyOrByName) {
    const auto file = parse_partitions("f", "a=0x8001:1;b:2;c=1,defmember=full:3;b:4;").value();
    ASSERT_EQ(file.partitions.size(), 3U);
    EXPECT_EQ(file.partitions[1].members.at(1).membership, Membership::full);
    EXPECT_EQ(file.partitions[2].pkey, 2);
    EXPECT_EQ(file.partitions[2].members.size(), 2U);
}

TEST(Partitions, OnlyAFileThatWasAskedForMustExist) {
    const TempTree tree;
    EXPECT_EQ(load_partitions(tree.root(), {}).value().path, "");
    EXPECT_EQ(
        load_partitions(tree.root(), OpensmConf("partition_config_file /etc/p.conf")).error().code,
        Code::partition_config);
    tree.write("/etc/rdma/partitions.conf", "a=1:ALL;");
    EXPECT_EQ(load_partitions(tree.root(), {}).value().path, "/etc/rdma/partitions.conf");
}

TEST(OpensmConf, AsPeopleSaveItGivesItsKeyOrTheCause) {
    using namespace std::string_literals;
    const auto read = [](const char* path, const std::string& text) {
        const TempTree tree{{path, text}};
        const auto site = OpensmConf::load(tree.root(), {}, {});
        return site ? std::to_string(site->sm_key()) : site.error().message;
    };
    const auto* const main = "/etc/opensm/opensm.conf";
    EXPECT_EQ(read(main, "\ufeffsm_key\u00a077\u00a0\r\nlog_file /caf\u00e9 # \xe9\r\n"), "77");
    EXPECT_THAT(read(main, "\xff\xfes\0m\0"s), HasSubstr("opensm.conf is UTF-16"));
    EXPECT_THAT(read("/etc/opensm/opensm.conf.1", "\0s\0m"s),
                HasSubstr(".conf.1 holds a NUL byte"));
    for (const auto* const line : {"sm_key \u201c77\u201d",
                                   "sm_key\xa0"
                                   "77"})
        EXPECT_THAT(read(main, "qos TRUE\n"s + line),
                    AllOf(HasSubstr(":2: "), HasSubstr("not ASCII"), Not(HasSubstr("77"))));
}

TEST(OpensmConf, EachPortMayHaveAFileAndACachedKey) {
    const std::string guid = "0x0000000000000021";
    const TempTree tree{{"/etc/rdma/opensm.conf", "m_key 7\n"},
                        {"/etc/rdma/opensm.conf.1", "guid 0x21\nm_key 8\n"},
                        {"/etc/rdma/opensm.conf.old", "guid 0x22\nm_key 9\n"},
                        {opensm_cache(guid) + "/guid2mkey", guid + " 0x0000000000000005\n\n"}};
    const auto keys = [&tree](const std::string& port) {
        return management_keys(tree.root(), OpensmConf::load(tree.root(), {}, port).value(), port);
    };
    EXPECT_THAT(keys(guid), testing::ElementsAre(5, 8));
    EXPECT_THAT(keys("0x0000000000000022"), testing::ElementsAre(7));
}

}  // namespace
}  // namespace rdmactl::config
