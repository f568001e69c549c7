#include "sm/settings.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "api/packages.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

using config::Key;

// An errno, or 0.
int why_not_executable(const std::string& path) {
    struct stat status{};
    if (stat(path.c_str(), &status) < 0 || access(path.c_str(), X_OK) < 0) return errno;
    return S_ISDIR(status.st_mode) ? EISDIR : 0;
}

struct Override {
    std::string key;
    std::string value;
    // When given, the site's own value stands unless it is one of these. They are opensm's
    // defaults, which `opensm --create-config` writes out although nobody chose them.
    Strings only_replaces;
};

std::vector<Override> overrides(int priority, const std::string& directory) {
    return {
        {"sm_priority", std::to_string(priority)},
        {"daemon", "FALSE"},
        {"accum_log_file", "TRUE"},
        {"force_log_flush", "TRUE"},
        {"console", "off", {"local"}},  // a unit has no terminal
        {"log_max_size", std::to_string(max_log_megabytes), {"0"}},
        {"dump_files_dir", directory, {"/var/log", "/var/log/"}},
    };
}

}  // namespace

std::string Settings::instance_conf(int priority, const std::string& directory) const {
    auto ours = overrides(priority, directory);
    // A standby gives up on the master after six of these.
    if (config.is_yes(Key::sm_fast_takeover)) ours.push_back({"sminfo_polling_timeout", "1000"});
    std::erase_if(ours, [this](const Override& each) {
        const auto value = site.value(each.key);
        return !each.only_replaces.empty() && !value.empty() &&
               !contains(each.only_replaces, value);
    });
    std::string text = "# Made by rdmactl from the site's opensm.conf, at each start and sweep.\n";
    // opensm applies each line as it reads it, so an overridden priority must not appear at all.
    for (const auto& [key, setting] : site.options())
        if (std::ranges::find(ours, key, &Override::key) == ours.end())
            text += strf("{} {}\n", key, setting);
    for (const auto& each : ours) text += strf("{} {}\n", each.key, each.value);
    return text;
}

Result<Settings> Settings::load(const Root& root, std::string_view port_guid) {
    Settings settings{config::Config::load(root)};
    TRY(settings.config.valid({Key::sm_priority, Key::sm_binary, Key::sm_config}));
    const auto& binary = settings.config.setting(Key::sm_binary);
    if (const int number = why_not_executable(root.path(binary.value))) {
        const auto problem = strf("{}: {}", binary.value, errno_text(number));
        if (binary.value == config::info(Key::sm_binary).fallback)
            return fail(Code::not_installed, strf("opensm is not installed ({})", problem),
                        api::install_fix("sm"));
        return fail(Code::not_installed,
                    strf("the opensm that SM_BINARY names in {} is not installed ({})",
                         binary.source, problem),
                    "Install it, or run: rdmactl config unset SM_BINARY");
    }
    settings.site = TRY(config::OpensmConf::load(root, settings.config, port_guid));
    return settings;
}

Result<Strings> configured_ports(const Root& root) {
    const auto config = config::Config::load(root);
    TRY(config.valid({Key::sm_ports, Key::sm_config}));
    auto ports = config.list(Key::sm_ports);
    if (!ports.empty()) return ports;
    for (const auto& file : TRY(config::OpensmConf::load_all(root, config)))
        if (!file.guid().empty()) ports.push_back(file.guid());
    return ports;
}

int Settings::priority(std::optional<int> requested) const {
    if (requested) return *requested;
    if (const auto configured = config.number(Key::sm_priority)) return *configured;
    // opensm, too, falls back to 0 from a value out of range.
    const auto from_site = site.number("sm_priority").value_or(0);
    return from_site > max_priority ? 0 : static_cast<int>(from_site);
}

}  // namespace rdmactl::sm
