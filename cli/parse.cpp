// From words to a running command. This is the only file that sees CLI11, and it describes only
// the chosen command to it, which keeps start-up short.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>

#include "base/build.hpp"
#include "cli/help.hpp"

namespace rdmactl::cli {
namespace {

Result<> apply_options(const Command& command, Strings words) {
    CLI::App app;
    app.set_help_flag();
    app.add_flag("--json");
    std::vector<CLI::Option*> parsed;
    for (const auto& option : command.options) {
        const bool is_flag = option.value.empty() && !option.is_positional();
        // Without the override, --force=no would count as --force.
        auto* const added = is_flag ? app.add_flag(option.names)->disable_flag_override()
                                    : app.add_option(option.names);
        if (option.repeats) added->take_all();
        if (option.repeats && option.is_positional()) added->expected(1, -1)->allow_extra_args();
        parsed.push_back(added->required(option.is_required));
    }
    try {
        std::reverse(words.begin(), words.end());
        app.parse(words);
    } catch (const CLI::ParseError& error) {
        return fail(Code::usage, error.what());
    }
    for (size_t i = 0; i < parsed.size(); ++i) {
        const auto& option = command.options[i];
        if (parsed[i]->count() > 1 && !option.repeats && !option.value.empty())
            return fail(Code::usage, strf("{} is given more than once", option.names));
        for (const auto& text : parsed[i]->results())
            if (auto set = option.set(text); !set)
                return fail(set.error().code,
                            strf("{}: {}", split(option.names, ",").back(), set.error().message),
                            set.error().remedy);
    }
    return {};
}

bool has_flag(const Strings& words, std::string_view flag) {
    for (const auto& word : words) {
        if (word == "--") break;
        if (word == flag) return true;
    }
    return false;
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
    TRY(apply_options(command, std::move(words)));
    if (command.run) return command.run(session);
    if (!session.json()) print_error("{}\n", help_text(command, path));
    return fail(Code::usage, "a command is needed");
}

}  // namespace

Exit run(const Command& root, const Strings& words) {
    const Session session(has_flag(words, "--json"));
    std::string path = root.name;
    auto exit = dispatch(root, words, session, path);
    if (exit) return *exit;
    auto& error = exit.error();
    if (error.code == Code::usage && error.remedy.empty()) error.remedy = path + " --help";
    return session.report(error);
}

}  // namespace rdmactl::cli
