// check, set and reset on the files of an image.

#include "memlock/memlock.hpp"

#include <gmock/gmock.h>

#include "health/verdict.hpp"
#include "memlock/services.hpp"
#include "temp_tree.hpp"

namespace rdmactl::memlock {
namespace {

using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

constexpr int64_t mib = 1 << 20;
const std::string limits_conf = "/etc/security/limits.conf";
const std::string slurmd = "/usr/lib/systemd/system/slurmd.service";

Strings codes(const Findings& findings) {
    Strings found;
    for (const auto& finding : findings)
        found.push_back(strf("{} {}", name_of(finding.severity), name_of(finding.code)));
    return found;
}

class Image : public testing::Test {
  protected:
    Call call() const { return {.root = tree.root()}; }
    api::MemlockReply checked(const api::CheckMemlockRequest& request = {}) const {
        return check(request, call()).value();
    }
    // As `doctor` grades the same limits.
    Findings in_doctor(const api::CheckMemlockRequest& request = {}) const {
        return health::evaluate(health_source(request).read({}, call()).value());
    }
    api::EditMemlockReply set_to(int64_t bytes, const api::MemlockTargets& targets = {}) const {
        return set({bytes, targets}, call()).value();
    }

    const TempTree tree{
        {"/etc/os-release", "ID=debian\nVERSION_ID=13\n"},
        {"/usr/lib/x86_64-linux-gnu/systemd/libsystemd-shared-257.so", ""},
        {"/etc/passwd",
         "root:x:0:0:::\nalice:x:1000:1000:::\nbob:x:1001:1001:::\nodd one:x:7:7:::\n"},
        {"/etc/group", "alice:x:1000:\nhpc:x:50:carol,alice\ndomain users:x:51:bob\n"},
        {"/etc/pam.d/sshd", "session required pam_limits.so\n"},
        {"/etc/pam.d/su", "session required pam_limits.so\n"},
        {limits_conf, "* - memlock unlimited\n"}};
};

TEST_F(Image, NamesTheWinningLineAndTheLosers) {
    EXPECT_THAT(checked().findings, IsEmpty());
    tree.write("/etc/security/limits.d/a.conf", "\n@hpc - memlock 64\n");
    const auto reply = checked({.user = "alice"});
    EXPECT_FALSE(reply.ok);
    EXPECT_EQ(reply.login.soft_bytes, 65536);
    EXPECT_EQ(reply.login.source, "/etc/security/limits.d/a.conf:2");
    EXPECT_THAT(reply.login.overrides, ElementsAre(limits_conf + ":1 (unlimited)"));
    EXPECT_THAT(reply.findings.at(0).remedy.text,
                HasSubstr("rdmactl memlock set unlimited --user alice"));
    EXPECT_TRUE(checked({.user = "alice", .need_bytes = 65536}).ok);
    EXPECT_TRUE(checked({.user = "bob"}).ok);
    EXPECT_EQ(check({.user = "nobody"}, call()).error().code, Code::not_found);
}

TEST_F(Image, AProfileScriptHasTheLastWord) {
    tree.write("/etc/profile.d/site.sh", "\nulimit -l 64\n");
    const auto reply = checked({.user = "alice"});
    EXPECT_EQ(reply.login.soft_bytes, 65536);
    EXPECT_THAT(reply.findings.at(0).message, HasSubstr("/etc/profile.d/site.sh:2"));
    tree.write("/etc/profile.d/site.sh", "[ $UID = 7 ] && ulimit -l 64\nulimit -Sn 64\n");
    EXPECT_THAT(codes(checked({.user = "alice"}).findings),
                ElementsAre("warning memlock_low", "warning nofile_low"));
}

TEST_F(Image, WithAUnitOnlyWhatItsJobsGetIsAnError) {
    tree.write(limits_conf, "@hpc - memlock unlimited\n");
    tree.write(slurmd, "[Service]\nLimitMEMLOCK=infinity\n");
    tree.write("/usr/lib/systemd/system/docker.service", "[Service]\nLimitMEMLOCK=64K\n");
    EXPECT_TRUE(checked({.unit = "slurmd"}).ok);
    EXPECT_FALSE(checked({.unit = "docker"}).ok);
}

TEST_F(Image, UsePamPutsLimitsConfInThePlaceOfSlurmds) {
    tree.write("/etc/slurm/slurm.conf", "UsePAM=1\n");
    tree.write("/etc/pam.d/slurm", "session required pam_limits.so\n");
    tree.write(slurmd, "[Service]\nLimitMEMLOCK=64K\n");
    EXPECT_TRUE(checked({.unit = "slurmd"}).ok);
    tree.write(slurmd, "[Service]\nLimitMEMLOCK=infinity\n");
    tree.write(limits_conf, "* - memlock 64\n");
    EXPECT_FALSE(checked({.unit = "slurmd"}).ok);
    tree.write(limits_conf, "* - memlock 64\n@hpc - memlock unlimited\n");
    EXPECT_TRUE(checked({.unit = "slurmd"}).ok);
    EXPECT_FALSE(checked({.user = "bob", .unit = "slurmd"}).ok);
}

TEST_F(Image, IsNotHealthyWhenOnlyRootIs) {
    tree.write(limits_conf, "root - memlock unlimited\n");
    EXPECT_FALSE(checked().ok);
    EXPECT_EQ(login_limit(tree.root(), 0).value().soft_bytes, 8 * mib);
    tree.write(limits_conf, "* - memlock unlimited\nalice - memlock 64\n");
    EXPECT_THAT(codes(checked().findings), ElementsAre("warning memlock_low"));
    tree.write(limits_conf, "* - memlock unlimited\nalice - memlock 64\n@:51 - memlock 64\n");
    EXPECT_FALSE(checked().ok);
}

TEST_F(Image, LenientGradingTakesAStatedNeedSeriously) {
    tree.write(limits_conf, "* - memlock 8193\n");
    EXPECT_THAT(codes(in_doctor()), ElementsAre("warning memlock_low"));
    EXPECT_TRUE(has_error(in_doctor({.need_bytes = unlimited})));
    tree.write("/etc/rdma/rdma.conf", "MEMLOCK_NEED=9M\n");
    EXPECT_TRUE(has_error(in_doctor()));
    tree.write("/etc/rdma/rdma.conf", "MEMLOCK_NEED=lots\n");
    EXPECT_EQ(check({}, call()).error().code, Code::bad_config);
    tree.write("/etc/rdma/rdma.conf", "");
    tree.write(limits_conf, "* - memlock 8192\n");
    EXPECT_TRUE(has_error(in_doctor()));
}

TEST_F(Image, AMisreadLineComesBeforeItsConsequence) {
    for (const auto* line : {"* - memlock 64G\n", "* - memlock unlimted\n"}) {
        tree.write(limits_conf, line);
        EXPECT_THAT(codes(checked().findings),
                    ElementsAre("error memlock_line_misread", "error memlock_low"));
        EXPECT_THAT(codes(in_doctor()), ElementsAre("error memlock_line_misread"));
    }
    tree.write(limits_conf, "* - memlock unlimited\n");
    tree.write("/etc/security/limits.d/rdma", "* - memlock 1\n");
    tree.write("/etc/security/limits.d/rdma.conf.bak", "* - memlock 1\n");
    EXPECT_THAT(codes(checked().findings), ElementsAre("warning memlock_line_misread"));
}

TEST_F(Image, FindsAStackWithoutPamLimits) {
    tree.write("/etc/pam.d/sshd", "session required pam_unix.so\n");
    const auto reply = checked();
    EXPECT_THAT(codes(reply.findings), ElementsAre("error pam_limits_missing"));
    EXPECT_EQ(reply.login_services.at(0).soft_bytes, 8 * mib);
}

TEST_F(Image, LeavesLiveFactsUnknown) {
    tree.write("/etc/os-release", "ID=debian\nVERSION_ID=12\n");
    tree.write(limits_conf, "* hard memlock unlimited\n");
    EXPECT_EQ(checked().login.soft_bytes, std::nullopt);
    EXPECT_EQ(checked().login.hard_bytes, unlimited);
    EXPECT_FALSE(checked().ok);
    EXPECT_THAT(codes(checked({.need_bytes = mib}).findings), ElementsAre("warning unknown"));
    EXPECT_EQ(check({.register_bytes = mib}, call()).error().code, Code::usage);
}

TEST_F(Image, ResolvesAHundredThousandLines) {
    std::string text;
    for (int i = 0; i < 100'000; ++i)
        text += strf("{}{} - memlock {}\n", i % 2 == 0 ? "@g" : "0:", i, i % 3 == 0 ? "1G" : "2");
    tree.write(limits_conf, text + "alice - memlock 7\n");
    const auto reply = checked({.user = "alice"});
    EXPECT_EQ(reply.login.source, limits_conf + ":100001");
    EXPECT_LT(reply.findings.size() + reply.login.overrides.size(), 40);
}

TEST_F(Image, LaunchersDecideAndDefaultsDoNot) {
    tree.write(slurmd, "[Service]\nLimitMEMLOCK=infinity\n");
    EXPECT_TRUE(checked().ok);
    tree.write("/run/systemd/system/service.d/b.conf", "[Service]\nLimitMEMLOCK=1M\n");
    tree.write("/etc/systemd/system/slurmd.service.d/a.conf", "[Service]\nLimitMEMLOCK=2M\n");
    tree.write("/etc/systemd/system/slurmd.service.d/b.conf",
               "[Service]\nLimitMEMLOCK=3M:4M\nLimitMEMLOCK=unlimited\n");
    const auto reply = checked();
    const auto& service = reply.services.back();
    EXPECT_EQ(service.soft_bytes, 3 * mib);
    EXPECT_EQ(service.hard_bytes, 4 * mib);
    EXPECT_EQ(service.source, "/etc/systemd/system/slurmd.service.d/b.conf:2");
    EXPECT_EQ(service.overrides.size(), 2);
    EXPECT_EQ(service.live_soft_bytes, std::nullopt);
    EXPECT_THAT(codes(reply.findings),
                ElementsAre("error memlock_low", "warning memlock_line_misread"));

    tree.write("/etc/systemd/system/slurmd.service.d/b.conf",
               "[Service]\nLimitMEMLOCK=infinity\nExecStart=-+/bin/slurmd\n");
    EXPECT_THAT(checked().findings.at(0).remedy.text, HasSubstr("Remove the + from ExecStart="));

    tree.link("/etc/systemd/system/slurmd.service", "/dev/null");
    EXPECT_TRUE(checked().ok);
    EXPECT_EQ(check({.unit = "slurmd"}, call()).error().code, Code::not_found);
}

TEST(Units, ValuesAreReadAsSystemdReadsThem) {
    const std::pair<const char*, Bytes> good[] = {{"65536", 65536},       {"1G 512M", 1536 * mib},
                                                  {"1.5K", 1536},         {"8 M", 8 * mib},
                                                  {"infinity", infinite}, {"1M:infinity", mib}};
    for (const auto& [text, bytes] : good)
        EXPECT_EQ(parse_unit_limit(text).value().soft.bytes, bytes) << text;
    for (const auto* text : {"", "unlimited", "-1", "8m", "8MB", "1M # why", "2M:1M", "Infinity",
                             "1M 1G", "16E", "1M:"})
        EXPECT_FALSE(parse_unit_limit(text)) << text;
}

TEST_F(Image, ReadsSlurmsPropagation) {
    tree.write("/etc/slurm/slurm.conf", "#PropagateResourceLimits=NONE\nInclude more.conf\n");
    EXPECT_TRUE(checked().slurm.value().propagates);
    for (const auto* line :
         {"PropagateResourceLimitsExcept=CPU,MEMLOCK", "PropagateResourceLimits=NONE"}) {
        tree.write("/etc/slurm/more.conf", line);
        EXPECT_FALSE(checked().slurm.value().propagates);
        EXPECT_EQ(checked().slurm.value().source, "/etc/slurm/more.conf:1");
    }
}

TEST_F(Image, SetReachesEveryoneAndResetUndoesIt) {
    tree.write(slurmd, "[Service]\nLimitMEMLOCK=1M\n");
    EXPECT_THAT(codes(set_to(64 * mib).findings), ElementsAre("warning memlock_low"));
    for (const auto* user : {"root", "alice"})
        EXPECT_EQ(checked({.user = user}).login.hard_bytes, 64 * mib);
    EXPECT_THAT(set_to(64 * mib).changes, IsEmpty());
    EXPECT_EQ(set_to(2 * mib, {.units = {"slurmd"}, .services = true}).changes.size(), 2);
    for (const auto& service : checked().services) EXPECT_EQ(service.soft_bytes, 2 * mib);

    EXPECT_EQ(reset({}, call()).value().changes.size(), 3);
    EXPECT_THAT(tree.root().list("/etc/systemd/system"), IsEmpty());
    EXPECT_THAT(tree.root().list(limits_directory), IsEmpty());
    EXPECT_THAT(reset({}, call()).value().changes, IsEmpty());
}

TEST_F(Image, SetSaysWhoIsLeftOut) {
    tree.write(limits_conf, "@hpc - memlock 1\nbob hard memlock 2\nghost - memlock 3\n");
    auto reply = set({unlimited, {}, true}, call()).value();
    EXPECT_TRUE(reply.ok);
    ASSERT_EQ(reply.findings.size(), 2);
    EXPECT_EQ(reply.findings[0].message,
              limits_conf + ":1 still wins for members of hpc, with 1 KiB");
    EXPECT_EQ(reply.findings[1].message, limits_conf + ":2 still wins for bob, with 2 KiB");
    EXPECT_THAT(reply.changes.at(0).diff, Contains("+root\thard\tmemlock\tunlimited"));
    EXPECT_FALSE(tree.root().exists(our_limits_file));

    tree.write("/etc/security/limits.d/zzz.conf", "alice -\n");
    reply = set_to(unlimited, {.users = {"alice"}});
    EXPECT_FALSE(reply.ok);
    EXPECT_THAT(reply.findings.at(0).message, HasSubstr("zzz.conf:1 still wins for alice"));
}

TEST_F(Image, NoNameBecomesALine) {
    for (const auto* name : {"alice\n* - maxlogins 0", "*", "", "@hpc", "0:"}) {
        EXPECT_FALSE(set({1, {.users = {name}}}, call())) << name;
        EXPECT_FALSE(set({1, {.groups = {name}}}, call())) << name;
    }
    for (const auto* name : {"../x", "a\nb", "absent", "a.socket"})
        EXPECT_FALSE(set({1, {.units = {name}}}, call())) << name;
    EXPECT_EQ(set({}, call()).error().code, Code::usage);
    EXPECT_FALSE(tree.root().exists(our_limits_file));

    EXPECT_TRUE(set_to(1, {.users = {"odd one"}, .groups = {"domain users"}}).ok);
    for (const auto* user : {"odd one", "bob"})
        EXPECT_EQ(checked({.user = user}).login.soft_bytes, 1024);
}

TEST_F(Image, OtherPeoplesLinesAndFilesAreKept) {
    set_to(mib, {.users = {"alice", "bob"}});
    const auto* theirs = "carol\t-\tmemlock\t5\n";
    tree.write(our_limits_file, tree.root().read(our_limits_file).value() + theirs);
    ASSERT_TRUE(reset({{.users = {"alice"}}}, call()));
    EXPECT_EQ(checked({.user = "alice"}).login.soft_bytes, unlimited);
    EXPECT_EQ(checked({.user = "bob"}).login.soft_bytes, mib);
    ASSERT_TRUE(reset({}, call()));
    EXPECT_THAT(tree.root().read(our_limits_file).value(),
                testing::EndsWith(strf(".\n{}", theirs)));

    tree.write(our_limits_file, theirs);
    EXPECT_EQ(set({mib}, call()).error().code, Code::refused);
    EXPECT_THAT(reset({}, call()).value().changes, IsEmpty());
}

TEST_F(Image, AFailedWriteTakesBackTheOthers) {
    // A directory stands where the second file's temporary must go.
    tree.write(strf("/etc/systemd/system.conf.d/.{}.rdmactl-new/x", our_drop_in), "");
    EXPECT_FALSE(set({mib, {.users = {"alice"}, .services = true}}, call()));
    EXPECT_FALSE(tree.root().exists(our_limits_file));
}

TEST_F(Image, RefusesALimitThatWouldFailEveryLogin) {
    tree.write("/proc/1/limits", "Max locked memory         65536      1048576     bytes\n");
    tree.write("/proc/1/status", "Uid:\t0\t0\t0\t0\nCapEff:\t000001ffffffffff\n");
    tree.write("/proc/1/uid_map", "0 100000 65536\n");
    EXPECT_THAT(set({unlimited}, call()).error().message, HasSubstr("would lock users out"));
    EXPECT_TRUE(set({mib}, call()));
}

}  // namespace
}  // namespace rdmactl::memlock
