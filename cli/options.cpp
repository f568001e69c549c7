#include "cli/options.hpp"

#include <getopt.h>
#include <unistd.h>

#include <algorithm>
#include <set>

#include "base/files.hpp"
#include "base/handle.hpp"

namespace rdmactl::cli {
namespace {

constexpr int positional_word = 1;
constexpr int first_long_option = 256;

// The options in getopt's two notations.
struct GetoptTables {
    // Arguments come in order, errors are ours to word, and "-1" is a number and not an option.
    std::string letters = "-:0::1::2::3::4::5::6::7::8::9::";
    std::vector<::option> names;

    explicit GetoptTables(const std::vector<Option>& options) {
        int id = first_long_option;
        for (const auto& each : options) {
            if (each.letter() != 0)
                letters += strf("{:c}{}", each.letter(), each.is_flag() ? "" : ":");
            if (!each.is_positional())
                names.push_back({each.long_name().data() + 2,
                                 each.is_flag() ? optional_argument : required_argument, nullptr,
                                 id});
            ++id;
        }
        names.push_back({});
    }
};

Result<> set(const Option& option, const std::string& text) {
    auto done = option.set(text);
    if (!done) done.error().message = strf("{}: {}", option.long_name(), done.error().message);
    return done;
}

Result<> apply_arguments(const std::vector<Option>& options, const Strings& arguments) {
    auto next = arguments.begin();
    for (const auto& option : options) {
        if (!option.is_positional()) continue;
        if (next == arguments.end() && option.is_required)
            return fail(Code::usage, option.names + " is required");
        for (bool more = true; more && next != arguments.end(); more = option.repeats)
            TRY(set(option, *next++));
    }
    if (next == arguments.end()) return {};
    return fail(Code::usage, strf("the argument '{}' is one too many", *next));
}

}  // namespace

Result<> apply_options(std::vector<Option> options, Strings words, Syntax syntax) {
    bool json = false;
    options.push_back(flag("--json", json, ""));
    const GetoptTables tables(options);
    words.insert(words.begin(), "rdmactl");
    std::vector<char*> argv(words.size());
    std::ranges::transform(words, argv.begin(), [](std::string& word) { return word.data(); });

    Strings arguments;
    std::set<const Option*> given;
    optind = 0;
    while (true) {
        const size_t at = std::max(optind, 1);
        const int got = getopt_long(static_cast<int>(argv.size()), argv.data(),
                                    tables.letters.c_str(), tables.names.data(), nullptr);
        if (got < 0) break;
        const auto& word = words[at];
        if (got == positional_word || (got >= '0' && got <= '9' && got == word[1])) {
            arguments.push_back(word);
            continue;
        }
        if (got == ':') return fail(Code::usage, word + " needs a value");
        const bool is_long = got >= first_long_option;
        const auto option = is_long ? options.begin() + (got - first_long_option)
                                    : std::ranges::find(options, got, &Option::letter);
        if (option == options.end() || (is_long && syntax == Syntax::strict &&
                                        word.substr(0, word.find('=')) != option->long_name()))
            return fail(Code::usage, word + " is not an option");
        const std::string value = optarg != nullptr ? optarg : "true";
        if (option->is_flag() && value != "true")
            return fail(Code::usage, strf("{} takes no value", option->long_name()));
        if (!given.insert(&*option).second && syntax == Syntax::strict && !option->repeats &&
            !option->is_flag())
            return fail(Code::usage, option->names + " is given more than once");
        TRY(set(*option, value));
    }
    arguments.insert(arguments.end(), words.begin() + optind, words.end());
    return apply_arguments(options, arguments);
}

}  // namespace rdmactl::cli
