#include <gmock/gmock.h>
#include <sys/stat.h>
#include <sys/time.h>

#include <algorithm>
#include <array>

#include "sm/instance.hpp"
#include "sm/rules.hpp"
#include "sm/status.hpp"
#include "temp_tree.hpp"

namespace rdmactl::sm {
namespace {

using api::SmState;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

api::Manager manager(uint64_t guid, int priority, SmState state = SmState::standby) {
    return {.guid = host::format_guid(guid), .priority = priority, .state = state};
}

host::Port port(const char* device, int number, uint64_t guid, host::PortState state,
                host::LinkLayer link_layer = host::LinkLayer::infiniband) {
    return {.device = device,
            .port = number,
            .state = state,
            .link_layer = link_layer,
            .guid = host::format_guid(guid)};
}

std::vector<host::Port> mixed_host() {
    return {port("mlx4_0", 1, 0x51, host::PortState::active, host::LinkLayer::ethernet),
            port("mlx4_0", 2, 0x52, host::PortState::down),
            port("mlx5_0", 1, 0x40, host::PortState::init),
            port("mlx5_1", 1, 0x30, host::PortState::active)};
}

Strings starts_on(const Strings& names, const Strings& running = {}) {
    Strings labels;
    const auto chosen = ports_to_start(mixed_host(), names, running);
    if (!chosen) return {std::string(name_of(chosen.error().code))};
    for (const auto& each : *chosen) labels.push_back(each.label());
    return labels;
}

TEST(SmElection, PriorityComesBeforeGuid) {
    EXPECT_TRUE(outranks(manager(0xff, 1), manager(0x1, 0)));
    EXPECT_TRUE(outranks(manager(0xf, 3), manager(0x10, 3)));
    EXPECT_FALSE(outranks(manager(0x8000000000000000, 3), manager(0x10, 3)));
}

TEST(SmElection, MasterIsListedFirstAndInactiveLast) {
    std::array all{manager(1, 15, SmState::inactive), manager(2, 1), manager(3, 2),
                   manager(4, 0, SmState::master)};
    std::ranges::sort(all, mad::precedes);
    EXPECT_THAT((std::array{all[0].priority, all[1].priority, all[2].priority, all[3].priority}),
                ElementsAre(0, 2, 1, 15));
}

TEST(SmElection, AnHeirIsStrandedOnlyIfNobodyCanBeMaster) {
    const mad::SubnetMap standbys{
        .peers = {{manager(1, 9)}, {manager(2, 1)}, {manager(3, 15, SmState::inactive)}}};
    EXPECT_EQ(standbys.stranded_heir(), standbys.peers.data());
    for (const auto state : {SmState::master, SmState::discovering}) {
        auto map = standbys;
        map.peers[1].manager.state = state;
        EXPECT_EQ(map.stranded_heir(), nullptr);
    }
    for (const auto doubt : {&mad::SubnetMap::complete, &mad::SubnetMap::all_managers_answered}) {
        auto map = standbys;
        map.*doubt = false;
        EXPECT_EQ(map.stranded_heir(), nullptr);
    }
    EXPECT_EQ(mad::SubnetMap{}.stranded_heir(), nullptr);
}

TEST(SmElection, OnlyWinningATieIsRefused) {
    EXPECT_TRUE(check_tie(manager(2, 5), manager(1, 5)));
    EXPECT_TRUE(check_tie(manager(1, 4), manager(2, 5)));
    EXPECT_TRUE(check_tie(manager(1, 6), manager(2, 5)));
    EXPECT_EQ(check_tie(manager(1, 5), manager(2, 5)).error().code, Code::sm_conflict);
}

TEST(SmElection, RemedyOffersOnlyPrioritiesThatExist) {
    const auto remedy = [](int priority) {
        return check_tie(manager(1, priority), manager(2, priority)).error().remedy.text;
    };
    EXPECT_THAT(remedy(0), testing::AllOf(HasSubstr("--priority 1"), Not(HasSubstr("-1"))));
    EXPECT_THAT(remedy(15), testing::AllOf(HasSubstr("--priority 14"), Not(HasSubstr("16"))));
}

TEST(SmPorts, DefaultIsTheRunningOnesOrTheFirstWithALink) {
    EXPECT_THAT(starts_on({}), ElementsAre("mlx5_0/1"));
    EXPECT_THAT(starts_on({}, {host::format_guid(0x30)}), ElementsAre("mlx5_1/1"));
}

TEST(SmPorts, NamedOnesComeOnceEachInOrderOfRank) {
    EXPECT_THAT(starts_on({"mlx5_0/1", "0x30", "0000:0000:0000:0040"}),
                ElementsAre("mlx5_1/1", "mlx5_0/1"));
    EXPECT_THAT(starts_on({"mlx4_0"}), ElementsAre("mlx4_0/2"));
}

TEST(SmPorts, WrongOnesAreNamed) {
    EXPECT_THAT(starts_on({"mlx4_0/1"}), ElementsAre("not_infiniband"));
    EXPECT_THAT(starts_on({"mlx5_0/1", "mlx5_0/2"}), ElementsAre("no_device"));
    EXPECT_THAT(starts_on({""}), ElementsAre("no_device"));
}

TEST(SmPorts, AnInstanceCanBeNamedAfterItsAdapterHasGone) {
    const Strings known{host::format_guid(0x30), host::format_guid(0x99)};
    EXPECT_THAT(*select_guids(known, {"0x99"}, mixed_host()), ElementsAre(known[1]));
    EXPECT_THAT(*select_guids(known, {"mlx5_1"}, mixed_host()), ElementsAre(known[0]));
    EXPECT_THAT(*select_guids(known, {"mlx5_0"}, mixed_host()), IsEmpty());
}

Strings options_from(std::string_view site, const std::string& rdma_conf = "") {
    Settings settings{.site = config::OpensmConf(site)};
    settings.config.add_file("rdma.conf", rdma_conf);
    auto lines = split(settings.instance_conf(7, "/cache"), "\n");
    lines.erase(lines.begin());
    return lines;
}

TEST(SmOpensmConf, KeepsTheSitesOptionsButNotItsPriority) {
    const auto options = options_from("routing_engine ftree,updn\nsm_priority 15\ndaemon TRUE\n");
    EXPECT_THAT(options, testing::IsSupersetOf(
                             {"routing_engine ftree,updn", "sm_priority 7", "daemon FALSE"}));
    EXPECT_THAT(options, Not(testing::Contains(testing::AnyOf("sm_priority 15", "daemon TRUE"))));
}

TEST(SmOpensmConf, ReplacesStockDefaultsButNotChoices) {
    EXPECT_THAT(
        options_from("sminfo_polling_timeout 10000\nlog_max_size 0\nconsole local\n"),
        testing::IsSupersetOf({"sminfo_polling_timeout 10000", "log_max_size 32", "console off"}));
    const auto chosen = options_from("sminfo_polling_timeout 5000\nlog_max_size 4096\n");
    EXPECT_THAT(chosen,
                testing::IsSupersetOf({"sminfo_polling_timeout 5000", "log_max_size 4096"}));
    EXPECT_THAT(chosen, Not(testing::Contains("sminfo_polling_timeout 1000")));
    EXPECT_THAT(options_from("sminfo_polling_timeout 10000", "SM_FAST_TAKEOVER=yes"),
                testing::Contains("sminfo_polling_timeout 1000"));
}

TEST(SmKeys, OnlyAManagerWithOurKeyIsJoinedOrSucceeds) {
    const api::Manager ours{.guid = "a", .key = 1};
    EXPECT_TRUE(check_key(ours, {.guid = "b", .key = 1}));
    EXPECT_THAT(check_key(ours, {.guid = "b", .key = 0}).error().message,
                testing::HasSubstr("hides it"));
    EXPECT_EQ(check_key(ours, {.guid = "b", .key = 0x5ec2e7}).error().code, Code::sm_conflict);
    EXPECT_FALSE(may_succeed({.guid = "b", .key = 2}, ours));
    EXPECT_TRUE(may_succeed({.guid = "b", .key = 0}, ours));
    EXPECT_THAT(to_json(api::Manager{.key = 77}), Not(testing::HasSubstr("77")));
}

TEST(SmVerdict, OursFailsWithoutAMasterAndOnlyALinkedPortNeedsOne) {
    const PortEvidence idle{.port = {.name = "a/1"}};
    const PortEvidence unplugged{.port = {.name = "b/1"}, .link = fail(Code::port_down, "down")};
    const PortEvidence unasked{.port = {.name = "c/1", .error = Error{Code::unsupported}}};
    const auto stopped = grade({idle, unplugged, unasked});
    EXPECT_EQ(stopped.condition, api::SmCondition::stopped);
    EXPECT_THAT(stopped.unmanaged_ports, ElementsAre("a/1"));

    PortEvidence ours{.port = {.state = SmState::standby}};
    EXPECT_EQ(grade({idle, ours}).condition, api::SmCondition::failed);
    ours.port.master_guid = "0x1";
    ours.partitions_file = fail(Code::partition_config, "bad");
    EXPECT_EQ(grade({idle, ours}).condition, api::SmCondition::running);
    ours.partitions_in_force = fail(Code::partition_config, "dropped");
    EXPECT_EQ(grade({ours}).condition, api::SmCondition::failed);
    EXPECT_EQ(grade({ours}).findings.size(), 1U);
}

TEST(SmPrefixes, OnlyOneSubnetSharesOne) {
    EXPECT_THAT(check_prefixes({{"a/1", "m", 1}, {"b/1", "m", 1}, {"c/1", "n", 2}}), IsEmpty());
    EXPECT_EQ(check_prefixes({{"a/1", "m", 1}, {"b/1", "n", 1}}).size(), 1U);
    EXPECT_EQ(check_prefixes({{"a/1", "m", 1}, {"b/1", "m", 2}}).size(), 1U);
}

TEST(SmOpensmConf, AsPeopleTypeItEqualsAClean) {
    EXPECT_EQ(options_from("\xef\xbb\xbfm_key\t0x12 # ours\r\n\r\n  # caf\xe9\r\n qos  TRUE"),
              options_from("m_key 0x12\nqos TRUE\n"));
}

TEST(SmOpensmConf, ReadsNumbersAsOpensmDoes) {
    const config::OpensmConf site(
        "m_key 1\nm_key 0XFEDCBA9876543210\nsm_priority 010\nlmc \"2\"\nqos TRUE\n");
    EXPECT_EQ(site.number("m_key"), 0xfedcba9876543210);
    EXPECT_EQ(site.number("sm_priority"), 8U);
    EXPECT_EQ(site.number("lmc"), 2U);
    EXPECT_EQ(site.number("qos"), std::nullopt);
    EXPECT_EQ(site.number("sm_key"), std::nullopt);
}

TEST(SmSettings, PriorityIsTheFlagThenRdmaConfThenTheSite) {
    Settings settings{.site = config::OpensmConf("sm_priority 3\n")};
    EXPECT_EQ(settings.priority(std::nullopt), 3);
    settings.config.add_file("rdma.conf", std::string("SM_PRIORITY=9\n"));
    EXPECT_EQ(settings.priority(std::nullopt), 9);
    EXPECT_EQ(settings.priority(0), 0);
}

TEST(SmSettings, ADirectoryIsNoBinary) {
    const TempTree tree{{"/usr/sbin/opensm/file", ""}};
    EXPECT_EQ(Settings::load(tree.root()).error().code, Code::not_installed);
}

class SmInstance : public testing::Test {
  protected:
    void write_at(const std::string& path, const std::string& content, time_t when) const {
        tree.write(path, content);
        const std::array<timeval, 2> times{{{when, 0}, {when, 0}}};
        ASSERT_EQ(utimes(tree.root().path(path).c_str(), times.data()), 0);
    }
    std::string adopted() const {
        EXPECT_TRUE(instance.adopt_cache());
        return tree.root().attribute(own);
    }

    TempTree tree;
    Instance instance{tree.root(), host::format_guid(0x21)};
    std::string own = instance.cache_directory() + "/guid2lid";
    std::string stock = "/var/cache/opensm/guid2lid";
};

TEST_F(SmInstance, AdoptsTheStockCacheOnlyWhenItIsNewer) {
    write_at(own, "ours", 2000);
    write_at(stock, instance.guid(), 1000);
    EXPECT_EQ(adopted(), "ours");
    write_at(stock, instance.guid(), 3000);
    EXPECT_EQ(adopted(), instance.guid());
}

TEST_F(SmInstance, LeavesAnotherSubnetsCache) {
    tree.write(stock, host::format_guid(0x22));
    EXPECT_EQ(adopted(), "");
}

TEST_F(SmInstance, ReadsItsLogAcrossATruncation) {
    EXPECT_THAT(instance.log_since(0), IsEmpty());
    tree.write(instance.log_file(), "old\nnew\n\nlast");
    EXPECT_THAT(instance.log_since(4), ElementsAre("new", "last"));
    EXPECT_THAT(instance.log_since(999), ElementsAre("old", "new", "last"));
    EXPECT_THAT(logged_guids(tree.root()), ElementsAre(instance.guid()));
}

TEST_F(SmInstance, ReadsOnlyWholeLinesOfAHugeLog) {
    tree.write(instance.log_file(), std::string(size_t{5} << 20, 'x') + "\nend\n");
    EXPECT_THAT(instance.log_since(0), ElementsAre("end"));
}

TEST_F(SmInstance, OnlyRootReadsAFailureThatMayQuoteAPrivateFile) {
    const Error error{Code::partition_config, "'secret' is not a port GUID"};
    ASSERT_TRUE(instance.leave(sm::Run{"/opt/secret"}));
    for (const auto* const path :
         {"/etc/rdma/rdma.conf", "/etc/rdma/rdma.conf.d/sm.conf", "/etc/rdma/partitions.conf"}) {
        tree.write(path, "");
        ASSERT_EQ(chmod(tree.root().path(path).c_str(), 0600), 0);
        ASSERT_TRUE(instance.record_failure(error));
        EXPECT_EQ(instance.failure()->message, error.message);
        const auto notes = parent_of(instance.conf_file()) + "/";
        for (const auto& name : tree.root().list(notes)) {
            struct stat status{};
            ASSERT_EQ(stat(tree.root().path(notes + name).c_str(), &status), 0);
            EXPECT_NE((status.st_mode & S_IROTH) != 0,
                      mentions(tree.root().attribute(notes + name), "secret"))
                << path << " " << name;
        }
        ASSERT_TRUE(tree.root().remove(path));
    }
    ASSERT_TRUE(instance.record_failure(error));
    EXPECT_EQ(instance.find<Error>()->message, error.message);
}

TEST_F(SmInstance, ReadsTheNotesOfTheLastRelease) {
    const auto notes = parent_of(instance.conf_file());
    tree.write(notes + "/error", R"({"code":"sm_failed","message":"it died"})");
    tree.write(notes + "/suspended", R"({"wishes":{"priority":7,"force":true}})");
    EXPECT_EQ(instance.failure()->message, "it died");
    ASSERT_TRUE(instance.forget());
    EXPECT_FALSE(instance.failure());
    EXPECT_EQ(instance.find<Suspended>()->wishes.priority, 7);
}

TEST(SmEnding, NamesTheFirstComplaintSinceItCameUp) {
    const auto error =
        explain_end("0x21", "exited with status 0",
                    {"Jan 01 [1] 0x01 -> ERR 3113: an old timeout", "SUBNET UP",
                     " Loading Cached Option:exit_on_fatal = TRUE", "FATAL: duplicated guids",
                     "Jan 01 [1] 0x80 -> FATAL: duplicated guids", "Exiting SM"});
    EXPECT_EQ(error.message, "opensm on 0x21 exited with status 0: FATAL: duplicated guids");
    EXPECT_THAT(error.details, ElementsAre("FATAL: duplicated guids"));
}

TEST(SmEnding, ShowsTheLastLinesWhenNoneComplains) {
    EXPECT_THAT(explain_end("0x21", "was killed", {"a", "b", "c", "d"}).details,
                ElementsAre("b", "c", "d"));
    EXPECT_EQ(explain_end("0x21", "was killed", {}).message, "opensm on 0x21 was killed");
}

TEST(SmEnding, NeverShowsAKey) {
    for (const char* line : {"ERR 2F18: Got SM with sm_key 0x00000000005ec2e7 that doesn't match",
                             " Loading Cached Option:m_key = 0x5ec2e7", "SM Key <0x5ec2e7>"})
        EXPECT_THAT(to_json(explain_end("0x21", "ended", {line})), Not(HasSubstr("5ec2e7")));
}

}  // namespace
}  // namespace rdmactl::sm
