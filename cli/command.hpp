// Commands, as plain data. The description for CLI11, completion and the man page follow from it.
#pragma once

#include <functional>
#include <memory>

#include "cli/options.hpp"
#include "cli/session.hpp"

namespace rdmactl::cli {

struct Command {
    std::string name;
    std::string summary;  // empty hides the command
    std::string example;
    std::vector<Option> options;
    std::function<Result<Exit>(const Session&)> run;
    std::vector<Command> subcommands;
    // In place of `run`, for a command that hands its words to another program unparsed.
    std::function<Result<Exit>(const Session&, const Strings&)> run_unparsed;
    std::string group = "Commands";  // its heading in the help of its parent
};
using Commands = std::vector<Command>;

// A `run` that calls run(session, arguments), and keeps alive what the options point to.
template <class Arguments, class Run>
auto with(std::shared_ptr<Arguments> arguments, Run run) {
    return [arguments = std::move(arguments), run](const Session& session) {
        return run(session, *arguments);
    };
}

// The root of the tree: rdmactl itself.
Command all_commands();

// Parses the words, runs the command and reports any error.
Exit run(const Command& root, const Strings& words);

}  // namespace rdmactl::cli
