// Commands and their options, as plain data. Parsing, help and completion are derived from it.
#pragma once

#include <functional>
#include <memory>

#include "cli/session.hpp"

namespace rdmactl::cli {

struct Option {
    std::string names;  // "-s,--size", or "HOST" for a positional argument
    std::string value;  // "BYTES"; empty for a flag or a positional argument
    std::string help;
    std::function<Result<>(const std::string&)> set;
    bool repeats = false;
    bool is_required = false;

    bool is_positional() const { return !names.starts_with('-'); }
    Option required() && {
        is_required = true;
        return std::move(*this);
    }
};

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

template <class T>
Result<> parse_into(T& target, const std::string& text) {
    if constexpr (is_a<T, std::optional>) {
        return parse_into(target.emplace(), text);
    } else if constexpr (is_a<T, std::vector>) {
        return parse_into(target.emplace_back(), text);
    } else if constexpr (NamedEnum<T>) {
        const auto value = enum_from<T>(text);
        if (!value) return fail(Code::usage, strf("'{}' is not one of {}", text, enum_names(T{})));
        target = *value;
    } else if constexpr (std::is_integral_v<T>) {
        const auto value = parse_int<T>(text, text.starts_with("0x") ? 16 : 10);
        if (!value) return fail(Code::usage, strf("'{}' is not a whole number in range", text));
        target = *value;
    } else {
        target = text;
    }
    return {};
}

// The targets must outlive the command: keep them in a shared_ptr that `run` captures.
inline Option flag(std::string names, bool& target, std::string help) {
    return {std::move(names), "", std::move(help), [&target](const std::string&) {
                target = true;
                return Result<>{};
            }};
}

// For a string, integer or enum, or an optional or vector of them.
template <class T>
Option option(std::string names, std::string value, T& target, std::string help) {
    return {std::move(names), std::move(value), std::move(help),
            [&target](const std::string& text) { return parse_into(target, text); },
            is_a<T, std::vector>};
}

// With a parser that returns a Result, such as parse_size or parse_seconds.
template <class T, class Parse>
Option option(std::string names, std::string value, T& target, Parse parse, std::string help) {
    return {std::move(names), std::move(value), std::move(help),
            [&target, parse](const std::string& text) -> Result<> {
                target = TRY(parse(text));
                return {};
            }};
}

template <class T>
Option argument(std::string name, T& target, std::string help) {
    return option(std::move(name), "", target, std::move(help));
}

// Each is in the file of its name. Commands of the same name are merged, so several files can
// add to `check`.
Commands config_commands();
Commands doctor_commands();
Commands memlock_commands();
Commands mesh_commands();
Commands metrics_commands();
Commands packages_commands();
Commands pingpong_commands();
Commands probe_commands();
Commands sm_commands();
Commands stack_commands();
Commands status_commands();
Commands vma_commands();

// The root of the tree: rdmactl itself.
Command all_commands();

// Parses the words, runs the command and reports any error.
Exit run(const Command& root, const Strings& words);

}  // namespace rdmactl::cli
