// Two hidden commands that keep the shell completions and rdmactl(1) true to the command tree.

#include <algorithm>

#include "api/jobenv.hpp"
#include "base/build.hpp"
#include "cli/command.hpp"
#include "config/keys.hpp"

namespace rdmactl::cli {
namespace {

// What can stand for a value, by the name that the help gives it.
Strings values_for(const std::string& name) {
    const Root root;
    Strings values;
    if (name == "NETDEV") return root.list("/sys/class/net");
    if (name == "CODE") return split(enum_names(Code{}), ", ");
    if (name == "LIBRARY") return split(enum_names(api::JobLibrary{}), ", ");
    if (name == "DEVICE") return root.list("/sys/class/infiniband");
    if (name == "KEY")
        for (const auto& key : config::all_keys())
            if (!key.obsolete) values.emplace_back(key.name);
    if (name == "GUID|DEV/N")
        for (const auto& device : root.list("/sys/class/infiniband"))
            for (const auto& port : root.list(strf("/sys/class/infiniband/{}/ports", device)))
                values.push_back(strf("{}/{}", device, port));
    // The shell knows these better.
    if (contains(Strings{"HOST", "USER", "GROUP", "FILE", "DIR"}, name))
        return {":" + to_lower(name)};
    return values;
}

Strings candidates(const Command& root, const Strings& before, const std::string& current) {
    const Command* command = &root;
    const Option* pending = nullptr;
    size_t positionals = 0;
    for (const auto& word : before) {
        if (std::exchange(pending, nullptr) != nullptr) continue;
        const auto& subs = command->subcommands;
        const auto sub = std::find_if(subs.begin(), subs.end(),
                                      [&word](const Command& one) { return one.name == word; });
        for (const auto& option : command->options)
            if (!option.value.empty() && contains(split(option.names, ","), word))
                pending = &option;
        if (sub != subs.end())
            command = &*sub;
        else if (!word.starts_with('-'))
            ++positionals;
    }
    if (pending != nullptr) return values_for(pending->value);

    Strings found;
    if (current.starts_with('-')) found = {"--json", "--debug", "--help"};
    for (const auto& option : command->options) {
        if (!option.is_positional() && current.starts_with('-'))
            append(found, split(option.names, ","));
        if (option.is_positional() && !current.starts_with('-') &&
            (option.repeats || positionals-- == 0))
            return values_for(option.names);
    }
    for (const auto& sub : command->subcommands)
        if (!sub.summary.empty()) found.push_back(sub.name);
    return found;
}

// The words are "--", those before the cursor, and the one under it.
Result<Exit> complete(const Session& /*session*/, const Strings& words) {
    if (words.size() < 2)
        return fail(Code::usage, "complete needs -- and the words of a command line");
    for (const auto& word :
         candidates(all_commands(), {words.begin() + 1, words.end() - 1}, words.back()))
        // An interface may have any name, and the shell would paste it into the command line.
        if (word.starts_with(':') || (word.starts_with(words.back()) && shell_quote(word) == word))
            print("{}\n", word);
    return Exit::ok;
}

struct VersionReply {
    std::string version;
    RDMACTL_FIELDS(VersionReply, version)
};

Result<Exit> show_version(const Session& session) {
    session.show(VersionReply{std::string(version())},
                 [](const VersionReply& reply) { print("rdmactl {}\n", reply.version); });
    return Exit::ok;
}

std::string roff(std::string_view text) {
    std::string escaped = "\\&";
    for (const char c : text) escaped += c == '-' ? "\\-" : (c == '\\' ? "\\e" : std::string(1, c));
    return escaped;
}

void print_manual(const Command& command, const std::string& path) {
    for (const auto& sub : command.subcommands)
        if (!sub.summary.empty()) print_manual(sub, path + " " + sub.name);
    if (!command.subcommands.empty()) return;
    print(".SS {}\n{}.\n", roff(path), roff(command.summary));
    for (const auto& option : command.options)
        print(".TP\n\\fB{}\\fP \\fI{}\\fP\n{}\n", roff(join(split(option.names, ","))),
              roff(option.value), roff(option.help));
    print(".PP\n.EX\n");
    for (const auto line : lines_of(command.example)) print("{}\n", roff(line));
    print(".EE\n");
}

}  // namespace

Commands reference_commands() {
    return {{.name = "version",
             .summary = "Show the version",
             .example = "rdmactl version",
             .run = show_version},
            {.name = "complete", .run_unparsed = complete},
            {.name = "manual", .run = [](const Session&) -> Result<Exit> {
                 print_manual(all_commands(), "rdmactl");
                 return Exit::ok;
             }}};
}

}  // namespace rdmactl::cli
