// From words to a running command. Only this file sees CLI11, which is slow to compile.

#include <CLI/App.hpp>
#include <CLI/Config.hpp>
#include <CLI/Formatter.hpp>
#include <algorithm>

#include "base/build.hpp"
#include "base/debug.hpp"
#include "cli/command.hpp"

namespace rdmactl::cli {
namespace {

constexpr std::pair<const char*, const char*> common_flags[] = {
    {"--json", "Print one JSON document"},
    {"--strict", "Fail on warnings too"},
    {"--debug", "Log each source, step and child process, with its time"}};

void add_option(CLI::App& app, const Option& option) {
    const auto take = [&option](const CLI::results_t& values) {
        if (values.size() > 1 && !option.repeats)
            throw CLI::ValidationError(option.names + " is given more than once");
        for (const auto& value : values)
            if (const auto taken = option.set(value); !taken)
                throw CLI::ValidationError(std::string(option.long_name()), taken.error().message);
        return true;
    };
    CLI::Option* added = nullptr;
    if (option.is_flag()) {
        // Otherwise "--force=no" would be taken, and a slip must not become a choice.
        added = app.add_flag_callback(
                       option.names, [take] { take({""}); }, option.help)
                    ->disable_flag_override();
    } else {
        added = app.add_option(option.names, take, option.help)
                    ->type_name(option.value)
                    ->required(option.is_required)
                    ->take_all()
                    ->allow_extra_args(option.repeats && option.is_positional());
    }
    if (option.is_rare) added->group("Less common options");
}

std::string example_text(const Command& command) {
    const bool borrows = command.example.empty() && !command.subcommands.empty();
    std::string text = "Example:";
    for (const auto line : lines_of(borrows ? command.subcommands[0].example : command.example))
        text += strf("\n  {}", line);
    return text;
}

// The names of the commands first, with "help" among them as --help. "--name=" becomes two words,
// or CLI11 would take the next word for its value, even if that is --dry-run.
Strings in_usual_order(const Command& root, const Strings& words) {
    Strings names;
    Strings rest;
    const Command* command = &root;
    for (const auto& word : words) {
        const bool has_options = !contains(rest, "--");
        const bool is_name = has_options && command != nullptr && !command->subcommands.empty() &&
                             !word.starts_with('-');
        if (is_name && word == "help") {
            rest.emplace_back("--help");
        } else if (is_name) {
            const auto sub = std::ranges::find(command->subcommands, word, &Command::name);
            command = sub == command->subcommands.end() ? nullptr : &*sub;
            names.push_back(word);
        } else if (has_options && word.starts_with("--") && word.find('=') == word.size() - 1) {
            append(rest, {word.substr(0, word.size() - 1), ""});
        } else {
            rest.push_back(word);
        }
    }
    append(names, std::move(rest));
    return names;
}

class CommandLine {
  public:
    CommandLine(const Command& root, const Strings& words)
        : app_(root.summary, root.name), words_(in_usual_order(root, words)), path_(root.name) {
        app_.get_formatter()->column_width(26);
        app_.get_formatter()->label("SUBCOMMAND", "COMMAND");
        app_.get_formatter()->label("Positionals", "Arguments");
        app_.set_help_flag("-h,--help", "Show this help");
        describe(app_, root);
    }

    // False if the words only asked for a text, which has been printed.
    Result<bool> parse() try {
        app_.parse(Strings(words_.rbegin(), words_.rend()));
        return true;
    } catch (const CLI::CallForHelp&) {
        print("{}", app_.help());
        return false;
    } catch (const CLI::CallForVersion&) {
        print("rdmactl {}\n", version());
        return false;
    } catch (const CLI::Success&) {
        return true;
    } catch (const CLI::ExtrasError&) {
        return fail(Code::usage, explain_extra(app_.remaining(true).at(0)));
    } catch (const CLI::ParseError& error) {
        return fail(Code::usage, error.what());
    }

    // Not from CLI11, which gives no flags when it fails, and its errors must obey --json.
    bool has_flag(std::string_view flag) const {
        const auto end = std::ranges::find(words_, "--");
        return std::any_of(words_.begin(), end, [flag](const std::string& word) {
            return word == flag || word == strf("{}=true", flag);
        });
    }

    Result<Exit> run(const Session& session) const {
        if (chosen_->run_unparsed) return chosen_->run_unparsed(session, unparsed_);
        if (chosen_->run) return chosen_->run(session);
        if (!session.json()) print_error("{}\n", app_.help());
        return fail(Code::usage, "a command is needed");
    }

    const std::string& path() const { return path_; }

  private:
    // Describing every command would take longer than `status` does, so each waits for its name.
    void describe(CLI::App& app, const Command& command) {
        chosen_ = &command;
        app.footer(example_text(command))->require_subcommand(0, 1);
        for (const auto& option : command.options) add_option(app, option);
        for (const auto& [name, help] : common_flags)
            app.add_flag(name)->description(help)->disable_flag_override();
        app.set_version_flag("--version", "", "Show the version");
        for (const auto& sub : command.subcommands) {
            auto* const child = app.add_subcommand(sub.name, sub.summary);
            child->group(sub.summary.empty() ? "" : sub.group);
            child->preparse_callback(
                [this, child, &sub](size_t words_left) { enter(*child, sub, words_left); });
        }
    }

    void enter(CLI::App& app, const Command& command, size_t words_left) {
        path_ += " " + command.name;
        describe(app, command);
        if (!command.run_unparsed) return;
        if (has_flag("--help") || has_flag("-h")) return;
        unparsed_.assign(words_.end() - static_cast<ptrdiff_t>(words_left), words_.end());
        throw CLI::Success();
    }

    std::string explain_extra(const std::string& word) const {
        if (word.starts_with('-')) return word + " is not an option";
        Strings names;
        for (const auto& sub : chosen_->subcommands)
            if (!sub.summary.empty()) names.push_back(sub.name);
        if (names.empty()) return strf("the argument '{}' is one too many", word);
        return strf("unknown command '{}'; the nearest is '{}'", word, nearest(word, names));
    }

    CLI::App app_;
    Strings words_;
    std::string path_;  // the names of the commands so far
    const Command* chosen_ = nullptr;
    Strings unparsed_;
};

}  // namespace

Exit run(const Command& root, const Strings& words) {
    CommandLine line(root, words);
    if (line.has_flag("--debug")) start_debugging();
    const Session session(line.has_flag("--json"), line.has_flag("--strict"));
    auto exit = line.parse().and_then(
        [&](bool has_work) { return has_work ? line.run(session) : Exit::ok; });
    if (exit) return *exit == Exit::ok && session.has_failed_strictly() ? Exit::failed : *exit;
    auto& error = exit.error();
    if (error.code == Code::usage && error.remedy.empty()) error.remedy = line.path() + " --help";
    return session.report(error);
}

}  // namespace rdmactl::cli
