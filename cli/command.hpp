// Commands, as plain data. Parsing, help, completion and the man page are derived from it.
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
    std::function<Result<Exit>(const Strings&)> run_unparsed;
};
using Commands = std::vector<Command>;

// The root of the tree: rdmactl itself.
Command all_commands();

// Parses the words, runs the command and reports any error.
Exit run(const Command& root, Strings words);

}  // namespace rdmactl::cli
