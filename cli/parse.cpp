// From words to a running command.

#include <algorithm>

#include "base/build.hpp"
#include "base/debug.hpp"
#include "cli/help.hpp"
#include "cli/options.hpp"

namespace rdmactl::cli {
namespace {

bool has_flag(const Strings& words, std::string_view flag) {
    for (const auto& word : words) {
        if (word == "--") break;
        if (word == flag) return true;
    }
    return false;
}

bool take_flag(Strings& words, std::string_view flag) {
    const bool found = has_flag(words, flag);
    if (found) words.erase(std::ranges::find(words, flag));
    return found;
}

Result<const Command*> find_subcommand(const Command& parent, const std::string& word) {
    Strings names;
    for (const auto& sub : parent.subcommands) {
        if (sub.name == word) return &sub;
        if (!sub.summary.empty()) names.push_back(sub.name);
    }
    return fail(Code::usage,
                strf("unknown command '{}'; the nearest is '{}'", word, nearest(word, names)));
}

// `path` grows by each command word that is recognised.
Result<Exit> dispatch(const Command& command, Strings words, const Session& session,
                      std::string& path) {
    const auto word = std::find_if(words.begin(), words.end(),
                                   [](const std::string& one) { return !one.starts_with('-'); });
    if (!command.subcommands.empty() && word != words.end()) {
        if (*word == "help") {
            *word = "--help";
            return dispatch(command, std::move(words), session, path);
        }
        const Command* const sub = TRY(find_subcommand(command, *word));
        words.erase(word);
        path += " " + sub->name;
        return dispatch(*sub, std::move(words), session, path);
    }
    if (has_flag(words, "--help") || has_flag(words, "-h")) {
        print("{}", help_text(command, path));
        return Exit::ok;
    }
    if (command.run_unparsed) return command.run_unparsed(words);
    if (has_flag(words, "--version")) {
        print("rdmactl {}\n", version());
        return Exit::ok;
    }
    TRY(apply_options(command.options, std::move(words)));
    if (command.run) return command.run(session);
    if (!session.json()) print_error("{}\n", help_text(command, path));
    return fail(Code::usage, "a command is needed");
}

}  // namespace

Exit run(const Command& root, Strings words) {
    if (take_flag(words, "--debug")) start_debugging();
    const bool strict = take_flag(words, "--strict");
    const Session session(has_flag(words, "--json"), strict);
    std::string path = root.name;
    auto exit = dispatch(root, std::move(words), session, path);
    if (exit) return *exit == Exit::ok && session.has_failed_strictly() ? Exit::failed : *exit;
    auto& error = exit.error();
    if (error.code == Code::usage && error.remedy.empty()) error.remedy = path + " --help";
    return session.report(error);
}

}  // namespace rdmactl::cli
