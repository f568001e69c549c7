// Options and arguments, as plain data.
#pragma once

#include <functional>

#include "base/text.hpp"

namespace rdmactl::cli {

struct Option {
    std::string names;  // "-s,--size", or "HOST" for a positional argument
    std::string value;  // "BYTES"; empty for a flag or a positional argument
    std::string help;
    std::function<Result<>(const std::string&)> set;
    bool repeats = false;
    bool is_required = false;
    bool is_rare = false;  // help lists it after the others

    bool is_positional() const { return !names.starts_with('-'); }
    bool is_flag() const { return value.empty() && !is_positional(); }
    std::string_view long_name() const {
        return std::string_view(names).substr(names.find(',') + 1);
    }
    Option required() && {
        is_required = true;
        return std::move(*this);
    }
};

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
        const auto value = parse_number<T>(text);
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

template <class Via>
Option via_option(std::optional<Via>& via) {
    return option("--via", "clush|srun", via,
                  "The launcher; srun inside an allocation, else clush");
}

template <class T>
Option argument(std::string name, T& target, std::string help) {
    return option(std::move(name), "", target, std::move(help));
}

}  // namespace rdmactl::cli
