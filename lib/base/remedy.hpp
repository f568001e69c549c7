// What to do about an error or a finding: advice for a person, or a command that mends it.
#pragma once

#include <vector>

#include "base/reflect.hpp"

namespace rdmactl {

struct Fix {
    std::string command;              // for a shell, complete and with no placeholder
    std::optional<std::string> host;  // where to run it; absent for this host
    bool persistent = false;          // its effect lasts a reboot
    bool disruptive = false;          // it may disturb running jobs
    // The same command as programs with their arguments, if it changes only what is rdmactl's own.
    // `doctor --fix` runs nothing else, and needs no shell for these.
    std::vector<std::vector<std::string>> steps;
    RDMACTL_FIELDS(Fix, command, host, persistent, disruptive, steps)

    bool operator==(const Fix&) const = default;
};

struct Remedy {
    std::string text;
    std::optional<Fix> fix;  // absent for advice

    // Plain text is advice: a sentence, or a command that only shows more.
    Remedy() = default;
    Remedy(std::string advice) : text(std::move(advice)) {}
    Remedy(const char* advice) : text(advice) {}

    // In JSON these are two keys of the record that holds the remedy.
    static constexpr bool is_inline = true;
    static constexpr std::string_view field_names = "remedy, fix";
    auto fields() { return std::tie(text, fix); }
    auto fields() const { return std::tie(text, fix); }

    bool operator==(const Remedy&) const = default;
    bool empty() const { return text.empty(); }
    // For a person, with the host if it is not this one.
    std::string line() const;
    // For a report that is read on another host than the one that the remedy is for.
    Remedy on_host(const std::string& host) const;
};

enum class Jobs { undisturbed, disturbed };

Remedy persistent_fix(const std::string& command, Jobs jobs = Jobs::undisturbed);
// A persistent fix that is ours to make.
Remedy own_fix(std::vector<std::vector<std::string>> steps, Jobs jobs = Jobs::undisturbed);
// Sets keys of rdma.conf, each as KEY=VALUE, and applies them.
Remedy fix_by_keys(std::vector<std::string> assignments, Jobs jobs);
Remedy fix_until_reboot(const std::string& command, Jobs jobs = Jobs::undisturbed);

}  // namespace rdmactl
