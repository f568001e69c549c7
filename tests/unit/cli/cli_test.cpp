// The command line, and the manual's claims about it.

#include <gmock/gmock.h>

#include "cli/command.hpp"
#include "config/config.hpp"

namespace rdmactl::cli {
namespace {

using testing::HasSubstr;

const Root& source_tree() {
    static const Root root(SOURCE_DIRECTORY);
    return root;
}

// Keeps the parsing, and takes out the doing.
void disarm(Command& command) {
    // The old functions own what the options point to.
    if (command.run || command.run_unparsed)
        command.run = [owners = std::pair(command.run, command.run_unparsed)](const Session&) {
            return Exit::ok;
        };
    command.run_unparsed = nullptr;
    for (auto& sub : command.subcommands) disarm(sub);
}

struct Parsed {
    Exit exit;
    std::string text;
};

Parsed parse(const Strings& words) {
    auto root = all_commands();
    disarm(root);
    testing::internal::CaptureStdout();
    testing::internal::CaptureStderr();
    const auto exit = run(root, words);
    return {exit, testing::internal::GetCapturedStdout() + testing::internal::GetCapturedStderr()};
}

// The words of each rdmactl command in a line of shell.
std::vector<Strings> commands_in(std::string_view line) {
    std::vector<Strings> found;
    bool inside = false;
    bool quoted = false;
    for (const auto& word : split(line.substr(0, line.find(" #")))) {
        if (word == "rdmactl") found.emplace_back();
        if (word == "rdmactl" || contains(std::string_view("&|>"), word[0]))
            inside = word == "rdmactl";
        else if (inside && quoted)
            found.back().back() += strf(" {}", trim(word, "'"));
        else if (inside)
            found.back().emplace_back(trim(word, "'\""));
        if (word.starts_with('\'') != word.ends_with('\'')) quoted = word.starts_with('\'');
    }
    return found;
}

void check_help(const Command& command, Strings path) {
    for (const auto& sub : command.subcommands) {
        auto longer = path;
        longer.push_back(sub.name);
        if (!sub.summary.empty()) check_help(sub, longer);
    }
    path.emplace_back("--help");
    const auto help = parse(path).text;
    const auto examples =
        commands_in(join(split(help.substr(help.find("Example:")), "\n"), " && "));
    EXPECT_FALSE(examples.empty()) << join(path, " ");
    for (const auto& words : examples) EXPECT_EQ(parse(words).exit, Exit::ok) << join(words, " ");
}

TEST(Cli, EveryCommandHasAnExampleThatParses) {
    check_help(all_commands(), {});
}

TEST(Cli, TheHelpGroupsEveryCommandByTask) {
    for (const auto& command : all_commands().subcommands)
        EXPECT_TRUE(command.summary.empty() || command.group != Command{}.group) << command.name;
    EXPECT_THAT(parse({"--help"}).text, testing::ContainsRegex("Start here:\n +start "));
    EXPECT_EQ(parse({"sm", "help", "start"}).text, parse({"sm", "start", "-h"}).text);
    EXPECT_EQ(parse({"-v", "status"}).exit, Exit::ok);
    EXPECT_EQ(parse({"help", "sm", "start"}).text, parse({"sm", "start", "-h"}).text);
}

TEST(Cli, ValuesArriveAsTheyWereTyped) {
    Strings seen;
    std::string first;
    const Command root{
        .name = "rdmactl",
        .subcommands = {{.name = "run",
                         .summary = "Run",
                         .options = {option("--with", "X", seen, ""), argument("FIRST", first, ""),
                                     argument("REST", seen, "")},
                         .run = [](const Session&) { return Exit::ok; }}}};
    for (const std::string word : {"", "-1", "run", "a b", "node[1-2],x", "[1-2]"}) {
        seen.clear();
        EXPECT_EQ(run(root, {"--json", "run", "--with", word, word, "--with=z", "n[1,2]", "b"}),
                  Exit::ok);
        EXPECT_EQ(first, word);
        EXPECT_EQ(seen, (Strings{word, "z", "n[1,2]", "b"}));
    }
    seen.clear();
    EXPECT_EQ(run(root, {"run", "--with=", "a"}), Exit::ok);
    EXPECT_EQ(std::pair(seen, first), std::pair(Strings{""}, std::string("a")));
}

TEST(Cli, BadUsageIsExitTwoAndNamesTheCause) {
    for (const auto& [line, cause] :
         std::map<std::string, std::string>{{"", "a command is needed"},
                                            {"stauts", "nearest is 'status'"},
                                            {"stop --froce", "--froce"},
                                            {"stop --force=no", "force"},
                                            {"soft add", "NETDEV"},
                                            {"stop --forc", "--forc"},
                                            {"status stop", "one too many"},
                                            {"sm strat", "nearest is 'start'"},
                                            {"wait --timeout 1 --timeout 2", "--timeout"},
                                            {"wait --timeout soon", "'soon'"},
                                            {"status \033[2J", "\\x1b[2J"},
                                            {"--json nope", R"("code": "usage")"}}) {
        const auto parsed = parse(split(line));
        EXPECT_EQ(parsed.exit, Exit::usage) << line;
        EXPECT_THAT(parsed.text, HasSubstr(cause));
    }
}

// Prose may name a command without its arguments, so only examples must be complete.
TEST(Manual, ItsCommandsParse) {
    Strings pages{"/README.md"};
    for (const auto& name : source_tree().list("/docs"))
        if (name.ends_with(".md") && name != "development.md") pages.push_back("/docs/" + name);
    size_t checked = 0;
    for (const auto& page : pages) {
        const auto text = source_tree().read(page).value();
        for (const auto line : lines_of(text)) {
            const auto words = split(line);
            if (mentions(line, " [--") || mentions(line, "──"))
                continue;  // a synopsis or a diagram
            const bool is_example =
                line.starts_with("    ") && !words.empty() &&
                (words[0] == "rdmactl" || words[0].ends_with('$') || words[0].ends_with('#'));
            for (const auto& piece : split(line, "`")) {
                if (!is_example &&
                    !(piece.starts_with("rdmactl ") && mentions(line, "`" + piece + "`")))
                    continue;
                for (const auto& command : commands_in(piece)) {
                    const auto parsed = parse(command);
                    const bool incomplete =
                        mentions(parsed.text, "is required") || mentions(parsed.text, "is needed");
                    EXPECT_TRUE(parsed.exit == Exit::ok || (incomplete && !is_example))
                        << page << ": " << parsed.text;
                    ++checked;
                }
            }
        }
    }
    EXPECT_GT(checked, 50U);
}

TEST(Manual, ItExplainsEveryCode) {
    for (const auto& name : split(enum_names(Code{}), ", ")) {
        testing::internal::CaptureStdout();
        EXPECT_EQ(run(all_commands(), {"explain", name, "--json"}), Exit::ok);
        const auto parts =
            from_json<std::map<std::string, std::string>>(testing::internal::GetCapturedStdout())
                .value();
        EXPECT_EQ(parts.at("code"), name);
        for (const auto* part : {"meaning", "evidence", "remedy"})
            EXPECT_GT(parts.at(part).size(), 10U)
                << "docs/findings.md lacks the " << part << " of " << name;
    }
}

TEST(Manual, ItHasEveryKey) {
    const auto keys = source_tree().read("/docs/man/rdma.conf.5").value();
    for (const auto& key : config::all_keys()) EXPECT_TRUE(mentions(keys, key.name)) << key.name;

    config::Config shipped;
    shipped.add_file("rdma.conf", source_tree().read("/etc/rdma.conf"));
    EXPECT_TRUE(shipped.findings().empty());
    for (const auto& key : config::all_keys())
        EXPECT_EQ(shipped.setting(key.key).source, "default");
}

}  // namespace
}  // namespace rdmactl::cli
