#include <gmock/gmock.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include <csignal>

#include "base/child.hpp"
#include "base/forked.hpp"
#include "base/json.hpp"
#include "temp_tree.hpp"

namespace rdmactl {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Text, SizesNeedAUnit) {
    EXPECT_EQ(parse_size("64G"), int64_t{64} << 30);
    EXPECT_EQ(parse_size("1.5 MiB"), 3 << 19);
    EXPECT_EQ(parse_size("Unlimited"), unlimited);
    EXPECT_THAT(parse_size("65536").error().message, HasSubstr("ambiguous"));
    for (const auto* bad : {"", "G", "64X", "-5G", "1,000K", "1.2.3M", "9000000P"})
        EXPECT_FALSE(parse_size(bad)) << bad;
    EXPECT_EQ(format_size(8 << 20), "8 MiB");
    EXPECT_EQ(format_size(1536), "1.5 KiB");
}

TEST(Text, Times) {
    EXPECT_EQ(parse_seconds("5min"), 300);
    EXPECT_EQ(parse_seconds("2.5"), 2.5);
    EXPECT_EQ(parse_microseconds("50"), 50);
    EXPECT_DOUBLE_EQ(*parse_microseconds("2ms"), 2000);
    EXPECT_FALSE(parse_seconds("soon"));
    EXPECT_FALSE(parse_seconds("-1"));
}

TEST(Text, NothingPrintableCanDriveATerminal) {
    EXPECT_EQ(printable("a\033[2J\nb"), "a\\x1b[2J\\x0ab");
    EXPECT_EQ(printable("\xc2\x9b \xff \xe2\x80\xae"), "\\xc2\\x9b \\xff \\xe2\\x80\\xae");
    EXPECT_EQ(printable("nœud µ"), "nœud µ");
    EXPECT_EQ(shell_quote("it's $x"), "'it'\\''s $x'");
}

TEST(Text, AQuotedWordSurvivesATerminalAndJson) {
    for (const std::string word :
         {"it's $x", "nœud", "a\tb\n1", "\xff'\\7", "\xe2\x80\xae", "\xee\xbf\xbf"}) {
        const auto quoted = shell_quote(word);
        EXPECT_EQ(printable(quoted), quoted);
        EXPECT_FALSE(mentions(to_json(quoted), "\\uef")) << quoted;
        EXPECT_EQ(capture({.argv = {"bash", "-c", "printf %s " + quoted}}, Deadline(60s))->out,
                  word);
        EXPECT_EQ(
            capture({.argv = {"sh", "-c", "printf %s " + single_quote(word)}}, Deadline(60s))->out,
            word);
    }
}

TEST(Files, ARootForAnyoneReadsOnlyWhatAnyoneCould) {
    const TempTree tree{{"/etc/open", "1"},
                        {"/etc/secret", "2"},
                        {"/etc/shut/open", "3"},
                        {"/etc/unlisted/open", "4"}};
    const auto root = tree.root();
    for (const auto& [path, mode] : {std::pair("/etc/open", 0644),
                                     {"/etc/secret", 0640},
                                     {"/etc/shut", 0750},
                                     {"/etc/unlisted", 0711},
                                     {"/etc/unlisted/open", 0644}})
        ASSERT_EQ(chmod(root.path(path).c_str(), mode), 0);
    tree.link("/etc/link", "secret");
    const auto anyone = root.for_anyone();
    EXPECT_EQ(anyone.read("/etc/open"), "1");
    EXPECT_EQ(anyone.read("/etc/unlisted/open"), "4");
    // Not even whether a file exists behind a closed directory is told.
    for (const auto* path : {"/etc/secret", "/etc/link", "/etc/shut/open", "/etc/shut/absent",
                             "/etc/unlisted/../secret"})
        EXPECT_EQ(anyone.read(path).error().number, EACCES) << path;
    EXPECT_EQ(anyone.read("/etc/absent").error().code, Code::not_found);
    EXPECT_EQ(anyone.entries("/etc/unlisted").error().number, EACCES);
    EXPECT_EQ(anyone.with_full_access().read("/etc/secret"), "2");
}

TEST(Files, ARootForAnyoneStillReadsOurOwnState) {
    const TempTree tree;
    ASSERT_TRUE(tree.root().replace("/run/rdmactl/state", "private", private_mode));
    const auto anyone = tree.root().for_anyone();
    EXPECT_EQ(anyone.read("/run/rdmactl/state"), "private");
    EXPECT_FALSE(anyone.is_public("/run/rdmactl/state"));
}

TEST(Files, LinksStayInsideTheRoot) {
    const TempTree tree{{"/etc/passwd", "inside"}};
    tree.link("/a", "/etc/passwd");
    tree.link("/b", "../../../../etc/passwd");
    tree.link("/loop", "loop");
    EXPECT_EQ(tree.root().read("/a"), "inside");
    EXPECT_EQ(tree.root().read("/b"), "inside");
    EXPECT_FALSE(tree.root().read("/loop"));
    EXPECT_EQ(tree.root().replace("/loop", "text").error().number, ELOOP);
}

TEST(Files, ReadingIsBounded) {
    const TempTree tree{{"/full", std::string(max_file_size, '#')},
                        {"/over", std::string(max_file_size + 1, '#')}};
    EXPECT_TRUE(tree.root().read("/full"));
    EXPECT_EQ(tree.root().read("/over").error().code, Code::too_large);
    ASSERT_EQ(mkfifo(tree.root().path("/fifo").c_str(), 0600), 0);
    EXPECT_EQ(tree.root().read("/fifo"), "");
}

TEST(Files, ReplacingKeepsTheModeAndTheLink) {
    const TempTree tree{{"/real/file", "old"}};
    const auto root = tree.root();
    tree.link("/link", "real/file");
    ASSERT_EQ(chmod(root.path("/link").c_str(), 0640), 0);
    ASSERT_TRUE(root.replace("/link", "new"));
    EXPECT_EQ(tree.mode("/real/file"), 0640U);
    EXPECT_EQ(root.link("/link"), "real/file");
    EXPECT_EQ(root.read("/real/file"), "new");
}

TEST(Files, APrivateFileInheritsNoMode) {
    const TempTree tree{{"/file", "old"}};
    ASSERT_TRUE(tree.root().replace("/file", "new", private_mode));
    EXPECT_EQ(tree.mode("/file"), 0600U);
}

TEST(Files, AMaskInAnImageIsEmptyAndStays) {
    const TempTree tree;
    tree.link("/etc/masked", "/dev/null");
    EXPECT_EQ(tree.root().read("/etc/masked"), "");
    EXPECT_THAT(tree.root().replace("/etc/masked", "new").error().message, HasSubstr("masked"));
    EXPECT_THAT(tree.root().list("/"), ElementsAre("etc"));
}

TEST(Files, TheRemedyForUtf16KeepsAllOfTheFileAndItsMode) {
    std::string text;
    while (text.size() < 100'000) text += "KEY=value\n";
    std::string wide = "\xff\xfe";
    for (const char letter : text) wide += {letter, '\0'};
    const TempTree tree{{"/it's real", wide}};
    const auto root = tree.root();
    tree.link("/file", "it's real");
    ASSERT_EQ(chmod(root.path("/file").c_str(), 0640), 0);
    const auto remedy = root.read_text("/file").error().remedy.text;
    EXPECT_EQ(capture({.argv = {"sh", "-c", remedy}}, Deadline(60s))->status, 0);
    EXPECT_EQ(root.read_text("/file"), text);
    EXPECT_EQ(tree.mode("/file"), 0640U);
    EXPECT_THAT(root.list("/"), ElementsAre("file", "it's real"));
}

TEST(Files, AFailedWriteLeavesTheOldFileWhole) {
    const TempTree tree{{"/etc/file", "old"}};
    auto child = Child::fork(STDIN_FILENO, [&tree](int) {
        const rlimit four_bytes{4, 4};
        setrlimit(RLIMIT_FSIZE, &four_bytes);
        signal(SIGXFSZ, SIG_IGN);
        _exit(tree.root().replace("/etc/file", "far too long") ? 0 : 1);
    });
    EXPECT_EQ(child->wait(Deadline(60s)), 1);
    EXPECT_EQ(tree.root().read("/etc/file"), "old");
    EXPECT_THAT(tree.root().list("/etc"), ElementsAre("file"));
}

TEST(Children, ForkedWorkGivesItsValueItsErrorOrHowItEnded) {
    using Text = Result<std::string>;
    const auto results =
        run_forked({{"a", Deadline(60s), []() -> Text { return "[1]"; }},
                    {"b", Deadline(60s), []() -> Text { return fail(Code::refused, "no"); }},
                    {"c", Deadline(60s), []() -> Text { _exit(1); }},
                    {"d", Deadline(2s), []() -> Text { return std::to_string(pause()); }}});
    EXPECT_EQ(results[0], "[1]");
    EXPECT_EQ(results[1].error().code, Code::refused);
    EXPECT_EQ(results[2].error().message, "c crashed");
    EXPECT_EQ(results[3].error().code, Code::timeout);
}

TEST(Children, OutputAndStatusAreCollected) {
    const auto ran =
        capture({.argv = {"sh", "-c", "cat; echo $X >&2; exit 3"}, .environment = {"X=y"}},
                Deadline(60s), "in");
    EXPECT_EQ(std::tie(ran->status, ran->out, ran->err), std::tuple(3, "in", "y\n"));
    EXPECT_EQ(capture({.argv = {"no-such-program"}}, Deadline(60s)).error().code,
              Code::not_installed);
    EXPECT_EQ(capture({.argv = {"sleep", "600"}}, Deadline(50ms)).error().code, Code::timeout);
}

}  // namespace
}  // namespace rdmactl
