// The expected values are what five real builds of pam_limits passed to setrlimit.

#include "memlock/pam.hpp"

#include <gmock/gmock.h>

#include "temp_tree.hpp"

namespace rdmactl::memlock {
namespace {

using testing::HasSubstr;
using testing::IsEmpty;

// Debian 12, upstream 1.5.2, 1.6.0 and 1.7.2, and Debian 13.
const Dialect dialects[] = {{PamVersion::v1_5_2, true},
                            {PamVersion::v1_5_2},
                            {PamVersion::v1_6_0},
                            {PamVersion::v1_6_1},
                            {PamVersion::v1_6_1, true}};
const Limit inherited = Limit::of(111 * kib, 222 * kib, {"the parent"});
const Limit pid1 = Limit::of(333 * kib, 444 * kib, {"PID 1"});
const User postgres{{"postgres", 101, 104, {104, 103}}, {"postgres", "ssl-cert"}};
const User superuser{{"root", 0, 0, {0}}, {"root"}};

const std::string main_file = "/etc/security/limits.conf";
const std::string drop_ins = "/etc/security/limits.d/";

// Soft and hard in KiB, for each dialect or once for all.
constexpr const char* unset = "333/444 111/222 111/222 111/222 111/222";

struct Case {
    const char* text;
    const char* expected;
    std::string_view user = "postgres";
};

const Case cases[] = {
    {"", unset},
    {"* - memlock unlimited", "inf/inf"},
    {"* hard memlock unlimited", "333/inf 111/inf 111/inf 111/inf 111/inf"},
    {"* soft memlock unlimited", "444/444 222/222 222/222 222/222 222/222"},
    {"* soft memlock 20\n* hard memlock 10", "10/10"},
    {"* - memlock 10\n* - memlock 5", "5/5"},
    {"postgres - memlock 10\n* - memlock unlimited", "10/10"},
    {"@postgres - memlock 10\n* - memlock unlimited", "10/10"},
    {"postgres - memlock 10\n@postgres - memlock 20", "10/10"},
    {"@postgres - memlock 20\n@ssl-cert - memlock 10", "10/10"},
    {"postgres - memlock 10\n100: - memlock 20", "20/20"},
    {":101 - memlock 20\n@postgres - memlock 30", "20/20"},
    {"101 - memlock 20", unset},
    {"@104 - memlock 20", unset},
    {"@:104 - memlock 20", "20/20"},
    {"@:103 - memlock 20", "20/20"},
    {"@103:103 - memlock 20", unset},
    {"@104:104 - memlock 20", "20/20"},
    {"%postgres - memlock 20", unset},
    {"% - memlock 20", unset},
    {"postgres soft memlock 10\n* - memlock unlimited", "10/444 10/222 10/222 10/222 10/222"},
    {"* - memlock unlimited\npostgres soft memlock 10", "10/inf"},
    {"postgres hard memlock 500\n* - memlock unlimited", "500/500"},
    {"* - memlock 10\npostgres -", "111/222"},
    {"* - memlock 10\n@postgres -", "111/222"},
    {"* - memlock 10\n* -", "10/10"},
    {"* - memlock 10\npostgres -x", "111/222"},
    {"* - memlock 10\npostgres - memlock", "10/10"},
    {"* SOFT MEMLOCK 10\n* Hard MemLock UNLIMITED", "10/inf"},
    {"POSTGRES - memlock 10", unset},
    {"post* - memlock 10", unset},
    {"* - memlock infinity", "inf/inf"},
    {"* - memlock -1", "inf/inf"},
    {"* - memlock -", "inf/inf"},
    {"* - memlock -2", "inf/inf"},
    {"* - memlock 64G", "64/64"},
    {"* - memlock 1,000", "1/1"},
    {"* - memlock 0x10", "0/0"},
    {"* - memlock 010", "10/10"},
    {"* - memlock +10", "10/10"},
    {"* - memlock 0", "0/0"},
    {"* - memlock 18014398509481982", "18014398509481982/18014398509481982"},
    {"* - memlock 18014398509481983", "inf/inf"},
    {"* - memlock unlimted", unset},
    {"* - memlock \"unlimited\"", unset},
    {"* both memlock 10", unset},
    {"* memlock 10", unset},
    {"* - memlock unlimited#c", "inf/inf"},
    {"* - memlock unlimited # c", "inf/inf inf/inf 111/222 inf/inf inf/inf"},
    {"* - memlock unlimited ", "inf/inf inf/inf 111/222 inf/inf inf/inf"},
    {"* - memlock unlimited extra", "inf/inf inf/inf 111/222 111/222 111/222"},
    {"* - memlock 10 extra", "10/10"},
    {"* - memlock unlimited\r", "inf/inf inf/inf 111/222 111/222 111/222"},
    {"* - memlock 10\r", "10/10"},
    {"\xef\xbb\xbf* - memlock 10", unset},
    {"* - memlock \\\n10", unset},
    {"*\xc2\xa0- memlock 10", unset},
    {"* - memlock 10", "333/444 10/10 10/10 10/10 111/222", "root"},
    {"@root - memlock 10", "333/444 10/10 10/10 10/10 111/222", "root"},
    {"@:0 - memlock 10", "10/10", "root"},
    {"@0:0 - memlock 10", "10/10", "root"},
    {"@:5 - memlock 10", unset, "root"},
    {":0 - memlock 10", "10/10", "root"},
    {"0: - memlock 10", "10/10", "root"},
    {"root - memlock 10", "10/10", "root"},
    {"root - memlock 10\n@root -", "111/222", "root"},
};

std::string outcomes(const TempTree& tree, const User& user = postgres,
                     const PamOptions& options = {}) {
    const auto text = [](const Bound& bound) {
        return bound.bytes == infinite ? "inf" : std::to_string(bound.bytes / kib);
    };
    Strings found;
    for (const auto& dialect : dialects) {
        const auto files = read_limits({tree.root()}, dialect, options.conf).value();
        const auto& start = options.set_all || dialect.starts_from_pid1() ? pid1 : inherited;
        const auto [soft, hard] = resolve(files.rules, user, dialect, start, inherited).limit;
        found.push_back(files.refusal ? "fails" : text(soft) + "/" + text(hard));
    }
    return found == Strings(found.size(), found[0]) ? found[0] : join(found, " ");
}

// Each file gives everyone that many KiB.
std::string with_drop_ins(const std::map<std::string, int>& files) {
    const TempTree tree{{main_file, ""}};
    for (const auto& [name, size] : files)
        tree.write(drop_ins + name, strf("* - memlock {}\n", size));
    return outcomes(tree);
}

LimitsFile parsed(std::string_view text, PamVersion version = PamVersion::v1_6_1) {
    LimitsFile file;
    parse_limits("/f", text, {version}, file);
    return file;
}

TEST(Measured, Lines) {
    const TempTree tree;
    for (const auto& [text, expected, user] : cases) {
        tree.write(main_file, strf("{}\n", text));
        EXPECT_EQ(outcomes(tree, user == "root" ? superuser : postgres), expected)
            << printable(text) << " for " << user;
    }
}

TEST(Measured, LineEnds) {
    EXPECT_EQ(outcomes({{main_file, "* - memlock 10"}}), "10/10");
    EXPECT_EQ(outcomes({{main_file, std::string(1023, '#') + "* - memlock 10\n"}}),
              "10/10 10/10 111/222 111/222 111/222");
    EXPECT_EQ(outcomes({{main_file, strf("{:<1020}123456\n", "* - memlock")}}),
              "123/123 123/123 123456/123456 123456/123456 123456/123456");
}

TEST(Measured, Files) {
    EXPECT_EQ(with_drop_ins({{"9-a.conf", 9}, {"10-a.conf", 10}}), "9/9");
    EXPECT_EQ(with_drop_ins({{"99-z.conf", 99}, {"audio.conf", 2}}), "2/2");
    EXPECT_EQ(with_drop_ins({{"Z.conf", 1}, {"a.conf", 2}}), "2/2");
    EXPECT_EQ(with_drop_ins({{".h.conf", 1}, {"x.conf.bak", 1}, {"y", 1}, {"z.CONF", 1}}), unset);
    EXPECT_EQ(with_drop_ins({{"a.conf", 2}, {"b.conf/inside.conf", 3}}), "2/2");
    EXPECT_EQ(outcomes({{drop_ins + "a.conf", "* - memlock 10\n"}}),
              "fails fails 10/10 10/10 10/10");
    EXPECT_EQ(outcomes({{main_file, ""}}, postgres, {.set_all = true}), "333/444");

    const TempTree tree{{main_file, "* - memlock 1\n"}, {drop_ins + "a.conf", "* - memlock 2\n"}};
    EXPECT_EQ(outcomes(tree), "2/2");
    EXPECT_EQ(outcomes(tree, postgres, {.conf = main_file}), "1/1");
    tree.link(drop_ins + "b.conf", "/nowhere");
    EXPECT_EQ(outcomes(tree), "fails fails 2/2 2/2 2/2");
    ASSERT_TRUE(tree.root().remove(drop_ins + "b.conf"));
    tree.write(drop_ins + "z.conf", "postgres -\n");
    EXPECT_EQ(outcomes(tree), "111/222");
}

TEST(Limits, VendorFilesAreMergedByName) {
    const TempTree tree{{"/usr/etc/security/limits.conf", "* - memlock 1\n"},
                        {"/usr/etc/security/limits.d/a.conf", "* - memlock 2\n"},
                        {"/usr/etc/security/limits.d/c.conf", "* - memlock 3\n"},
                        {drop_ins + "b.conf", "* - memlock 4\n"},
                        {drop_ins + "c.conf", "* - memlock 5\n"}};
    const auto files = read_limits({tree.root()}, {.vendor_directory = "/usr/etc/security"}, "");
    std::vector<Bytes> order;
    for (const auto& rule : files.value().rules) order.push_back(rule.bytes / kib);
    EXPECT_THAT(order, testing::ElementsAre(1, 2, 4, 5));
}

TEST(Limits, AFileOnePastTheBoundIsRefused) {
    const TempTree tree{{main_file, std::string(max_file_size, '\n')}};
    EXPECT_TRUE(read_limits({tree.root()}, {}, ""));
    tree.write(main_file, std::string(max_file_size + 1, '\n'));
    EXPECT_EQ(read_limits({tree.root()}, {}, "").error().message,
              main_file + " is larger than 4 MiB");
}

TEST(Misreads, AreExplainedAndMended) {
    const std::string rows[][3] = {
        {"* - memlock 64G", "reads '64G' as 64 KiB", "* - memlock 67108864"},
        {"* - memlock 64 GB", "reads '64 GB' as 64 KiB", "* - memlock 67108864"},
        {"* - memlock 1,000", "as 1 KiB", "* - memlock 1000"},
        {"* - memlock 0x10", "as 0 B", ""},
        {"* - memlock -2", "as unlimited", ""},
        {"* hard memlock unlimted", "'unlimted' is neither", "* hard memlock unlimited"},
        {"* - memlock \"unlimited\"", "is neither", "* - memlock unlimited"},
        {"* - memlock unlimited\r", "carriage return", "* - memlock unlimited"},
        {"* - memlock unlimited@users - memlock 1", "is neither", ""},
        {"\xef\xbb\xbf* - memlock 10", "byte order mark", "* - memlock 10"},
        {"*\xc2\xa0- memlock 10", "no-break space", "* - memlock 10"},
        {"* memlock 10", "it needs a domain", "* - memlock 10"},
        {"# old Mac\r* - memlock 10", "carriage return alone", ""},
        {"* both memlock 10", "'both' is not", "* - memlock 10"},
        {"* - memlok 10", "'memlok' is not an item", "* - memlock 10"},
        {"%hpc - memlock 10", "only for maxlogins", ""},
        {"hpc* - memlock 10", "no patterns", ""},
        {"@100 - memlock 10", "taken as a name", ""},
        {"1:x - memlock 10", "not a range", ""}};
    for (const auto& [line, problem, mended] : rows) {
        const auto misreads = parsed("# one\n" + line).misreads;
        ASSERT_EQ(misreads.size(), 1) << line;
        EXPECT_EQ(misreads[0].place.line, 2);
        EXPECT_THAT(misreads[0].problem, HasSubstr(problem));
        EXPECT_EQ(misreads[0].mended, mended) << line;
    }
    EXPECT_EQ(parsed(std::string(1023, '#') + "* - memlock 1", PamVersion::v1_5_2).misreads.size(),
              1);
}

TEST(Misreads, SoundLinesAreLeftAlone) {
    const auto* text =
        "# memlock - in KB\n\n @a\t-  MEMLOCK  Unlimited  # why\n1000: soft memlock 010\n"
        "memlock - nofile 10\n* - nofile 64G\n* - nproce 1\nftp -\n* - memlock 10\r\n";
    EXPECT_THAT(parsed(text).misreads, IsEmpty());
    EXPECT_THAT(parsed(text, PamVersion::v1_5_2).misreads, IsEmpty());
    EXPECT_THAT(parsed("* - memlock unlimited\r\n", PamVersion::v1_5_2).misreads, IsEmpty());
}

TEST(Dialects, ComeFromTheModuleOrElseTheRelease) {
    const auto of = [](const std::string& release) {
        return detect_dialect(TempTree{{"/etc/os-release", release}}.root()).text();
    };
    EXPECT_EQ(of("ID=debian\nVERSION_ID=\"12\"\n"), dialects[0].text());
    EXPECT_EQ(of("ID=debian\nVERSION_ID=\"13\"\n"), dialects[4].text());
    EXPECT_EQ(of("ID=ubuntu\nID_LIKE=debian\nVERSION_ID=\"22.04\"\n"), dialects[0].text());
    EXPECT_EQ(of("ID=\"rocky\"\nID_LIKE=\"rhel centos fedora\"\nVERSION_ID=\"9.4\"\n"),
              dialects[1].text());

    const TempTree tree{
        {"/etc/os-release", "ID=sles\nVERSION_ID=15\n"},
        {"/usr/lib64/security/pam_limits.so",
         join({"memlock", "/etc/security/limits.d/*.conf", "/usr/etc/security/limits.d/*.conf"},
              {"\0", 1})}};
    EXPECT_EQ(detect_dialect(tree.root()).version, PamVersion::v1_6_1);
    EXPECT_EQ(detect_dialect(tree.root()).vendor_directory, "/usr/etc/security");
}

TEST(Stacks, FollowIncludesAndStopAtSufficient) {
    const TempTree tree{
        {"/etc/pam.d/sshd", "@include common\n"},
        {"/etc/pam.d/su", "session substack common\n"},
        {"/etc/pam.d/common",
         "-Session [success=ok default=bad] \\\n /lib/security/pam_limits.so conf=/x\n"},
        {"/etc/pam.d/login", "#session required pam_limits.so\nauth required pam_limits.so\n"},
        {"/etc/pam.d/early", "session sufficient pam_unix.so\n@include common\n"},
        {"/etc/pam.d/loop", "@include loop\n@include loop\n"}};
    for (const auto* service : {"sshd", "su"})
        EXPECT_EQ(read_stack(tree.root(), service).calls.at(0).conf, "/x");
    for (const auto* service : {"login", "early", "loop"})
        EXPECT_THAT(read_stack(tree.root(), service).calls, IsEmpty()) << service;
}

TEST(Stacks, SshdKeepsItsFirstUsePam) {
    const TempTree tree{{"/etc/ssh/sshd_config", "Include sshd_config.d/*.conf\nUsePAM yes\n"}};
    EXPECT_TRUE(sshd_uses_pam(tree.root()));
    tree.write("/etc/ssh/sshd_config.d/a.conf", "usepam=no\n");
    EXPECT_FALSE(sshd_uses_pam(tree.root()));
    EXPECT_FALSE(sshd_uses_pam(TempTree{{"/etc/ssh/sshd_config", "#UsePAM yes\n"}}.root()));
}

}  // namespace
}  // namespace rdmactl::memlock
