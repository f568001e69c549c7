#include "base/remedy.hpp"

#include "base/text.hpp"

namespace rdmactl {

std::string Remedy::line() const {
    return fix && fix->host ? strf("On {}: {}", *fix->host, fix->command) : text;
}

Remedy Remedy::on_host(const std::string& host) const {
    auto moved = *this;
    if (!empty()) moved.text = strf("On {}: {}", host, text);
    if (moved.fix) {
        moved.fix->host = host;
        moved.fix->steps.clear();
    }
    return moved;
}

Remedy fix_until_reboot(const std::string& command, Jobs jobs) {
    Remedy remedy(command);
    remedy.fix = Fix{.command = command, .disruptive = jobs == Jobs::disturbed};
    return remedy;
}

Remedy persistent_fix(const std::string& command, Jobs jobs) {
    auto remedy = fix_until_reboot(command, jobs);
    remedy.fix->persistent = true;
    return remedy;
}

Remedy own_fix(std::vector<Strings> steps, Jobs jobs) {
    Strings commands;
    for (auto words : steps) {
        for (auto& word : words) word = shell_quote(word);
        commands.push_back(join(words, " "));
    }
    auto remedy = persistent_fix(join(commands, " && "), jobs);
    remedy.fix->steps = std::move(steps);
    return remedy;
}

Remedy fix_by_keys(Strings assignments, Jobs jobs) {
    assignments.insert(assignments.begin(), {"rdmactl", "config", "set"});
    return own_fix({std::move(assignments), {"rdmactl", "reload"}}, jobs);
}

}  // namespace rdmactl
