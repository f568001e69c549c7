#include "memlock/profile.hpp"

#include <algorithm>

#include "varlink/isolate.hpp"

namespace rdmactl::memlock {
namespace {

// `words` follow "ulimit", as in "-S -l 64" or "-Hn 4096 -l unlimited".
void parse_command(const Strings& words, const Place& place, bool conditional, Ulimits& into) {
    std::string flags;
    for (const auto& word : words)
        if (word.starts_with('-')) flags += word;
    const bool soft = contains(flags, 'S');
    const bool hard = contains(flags, 'H');
    char resource = 0;
    for (const auto& word : words) {
        if (word.starts_with('-')) {
            if (const auto last = word.find_last_not_of("-SH"); last != npos) resource = word[last];
            continue;
        }
        const auto text = trim(word, "\"'");
        const auto number = parse_int<uint32_t>(text);
        if ((resource == 'l' || resource == 'n') && (number || text == "unlimited"))
            into.push_back({place, resource,
                            number ? *number * (resource == 'l' ? kib : 1) : infinite,
                            soft || !hard, hard || !soft, conditional});
        resource = 0;
    }
}

struct Script {
    std::string path;
    std::string text;
    RDMACTL_FIELDS(Script, path, text)
};

struct HomeScripts {
    std::vector<Script> scripts;
    RDMACTL_FIELDS(HomeScripts, scripts)
};

// The user can link these anywhere, and root does harm by merely opening /dev/watchdog.
Result<HomeScripts> read_as_user(const Root& root, const Account& user) {
    if (root.is_live() && geteuid() == 0) TRY(become({.account = user}));
    HomeScripts found;
    for (const auto* const name : {".bash_profile", ".bash_login", ".profile"}) {
        if (!root.exists(strf("{}/{}", user.home, name))) continue;
        for (const auto& path : {strf("{}/{}", user.home, name), user.home + "/.bashrc"})
            found.scripts.push_back({path, root.read(path).value_or("")});
        break;
    }
    return found;
}

}  // namespace

Ulimits parse_script(const std::string& path, std::string_view text) {
    const Strings openers{"if", "case", "for", "while", "until", "{"};
    const Strings closers{"fi", "esac", "done", "}"};
    Ulimits found;
    if (!mentions(text, "ulimit")) return found;
    Place place{path};
    int depth = 0;
    bool may_have_returned = false;
    for (const auto whole : lines_of(text)) {
        ++place.line;
        const auto line = whole.substr(0, whole.find('#'));
        for (const auto& command : split(line, ";")) {
            const auto words = split(command);
            if (words.empty()) continue;
            depth += contains(openers, words[0]) || words.back().ends_with('{') ? 1 : 0;
            depth -= contains(closers, words[0]) && depth > 0 ? 1 : 0;
            may_have_returned = may_have_returned || contains(words, "return");
            const auto name = std::ranges::find(words, "ulimit");
            if (name == words.end() || contains(words, "echo")) continue;
            const auto end = std::ranges::find_first_of(words, Strings{"||", "|"});
            parse_command({name + 1, end > name ? end : words.end()}, place,
                          depth > 0 || name != words.begin() || may_have_returned, found);
        }
    }
    return found;
}

Ulimits read_profile(const Root& root) {
    Strings paths{"/etc/profile", "/etc/bash.bashrc", "/etc/bashrc"};
    for (const auto& name : root.list("/etc/profile.d"))
        if (name.ends_with(".sh")) paths.push_back("/etc/profile.d/" + name);
    Ulimits commands;
    for (const auto& path : paths)
        append(commands, parse_script(path, root.read(path).value_or("")));
    return commands;
}

Ulimits read_home_profile(const Root& root, const Account& user, Deadline deadline) {
    if (user.home.empty()) return {};
    const auto read = varlink::isolate<HomeScripts>("the read of the user's scripts", deadline,
                                                    [&] { return read_as_user(root, user); });
    Ulimits commands;
    for (const auto& [path, text] : read.value_or(HomeScripts{}).scripts)
        append(commands, parse_script(path, text));
    return commands;
}

Limit after_profile(Limit limit, const Ulimits& commands, char resource) {
    for (const auto& command : commands) {
        // The kernel refuses to raise the hard limit, or to put the soft one above it.
        if (command.resource != resource || command.conditional ||
            command.value > limit.hard.bytes || (!command.soft && command.value < limit.soft.bytes))
            continue;
        if (command.soft && command.value != limit.soft.bytes)
            limit.soft = {command.value, command.place};
        if (command.hard && command.value != limit.hard.bytes)
            limit.hard = {command.value, command.place};
    }
    return limit;
}

}  // namespace rdmactl::memlock
