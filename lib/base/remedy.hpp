// What to do about an error or a finding: advice for a person, or a command that mends it.
#pragma once

#include "base/reflect.hpp"

namespace rdmactl {

struct Fix {
    std::string command;              // for a shell, complete and with no placeholder
    std::optional<std::string> host;  // where to run it; absent for this host
    bool persistent = false;          // its effect lasts a reboot
    bool disruptive = false;          // it may disturb running jobs
    RDMACTL_FIELDS(Fix, command, host, persistent, disruptive)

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
Remedy fix_until_reboot(const std::string& command, Jobs jobs = Jobs::undisturbed);

}  // namespace rdmactl
