#include "cli/help.hpp"

namespace rdmactl::cli {

std::string help_text(const Command& command, const std::string& path) {
    auto usage = path + (command.subcommands.empty() ? " [OPTIONS]" : " COMMAND ...");
    Table commands;
    Table arguments;
    Table options;
    Table rare;
    for (const auto& sub : command.subcommands)
        if (!sub.summary.empty()) commands.add({"  " + sub.name, sub.summary});
    for (const auto& option : command.options) {
        if (option.is_positional()) {
            const auto word = option.names + (option.repeats ? "..." : "");
            usage += option.is_required ? " " + word : " [" + word + "]";
            arguments.add({"  " + option.names, option.help});
        } else {
            const auto* const indent = option.names.starts_with("--") ? "      " : "  ";
            (option.is_rare ? rare : options)
                .add({strf("{}{} {}", indent, join(split(option.names, ",")), option.value),
                      option.help});
        }
    }
    options.add({"      --json", "Print one JSON document"});
    options.add({"      --strict", "Fail on warnings too"});
    options.add({"      --debug", "Log each source, step and child process, with its time"});
    options.add({"  -h, --help", "Show this help"});
    if (!mentions(path, " ")) options.add({"      --version", "Show the version"});

    auto text = strf("Usage: {}\n\n{}.\n", usage, command.summary);
    if (!commands.empty()) text += "\nCommands:\n" + commands.text();
    if (!arguments.empty()) text += "\nArguments:\n" + arguments.text();
    text += "\nOptions:\n" + options.text();
    if (!rare.empty()) text += "\nLess common options:\n" + rare.text();
    text += "\nExample:\n";
    const bool borrow = command.example.empty() && !command.subcommands.empty();
    for (const auto line : lines_of(borrow ? command.subcommands[0].example : command.example))
        text += strf("  {}\n", line);
    return text;
}

}  // namespace rdmactl::cli
