#include "sm/settings.hpp"

#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

using config::Key;

// Debian and NVIDIA; Red Hat.
constexpr std::array usual_files{"/etc/opensm/opensm.conf", "/etc/rdma/opensm.conf"};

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
        // A standby gives up on the master after six of these.
        {"sminfo_polling_timeout", "1000", {"10000"}},
    };
}

}  // namespace

SiteFile::SiteFile(std::string_view text) {
    if (text.starts_with("\xef\xbb\xbf")) text.remove_prefix(3);
    for (const auto& whole : split(text, "\r\n")) {
        const auto line = trim(std::string_view(whole).substr(0, whole.find('#')));
        const auto key = line.substr(0, line.find_first_of(white_space));
        if (!key.empty()) options_.emplace_back(key, trim(line.substr(key.size())));
    }
}

Result<SiteFile> SiteFile::load(const Root& root, const config::Config& config) {
    const auto& chosen = config.setting(Key::sm_config);
    if (chosen.value.empty()) {
        for (const auto* path : usual_files)
            if (root.exists(path)) return SiteFile(TRY(root.read(path)));
        return SiteFile{};
    }
    const auto text = root.read(chosen.value);
    if (text) return SiteFile(*text);
    // opensm itself would carry on with its defaults, and so with the wrong keys and routing.
    return fail(Code::bad_config, strf("{}: SM_CONFIG: {}", chosen.source, text.error().message),
                "Create that file, or run: rdmactl config set SM_CONFIG ''");
}

std::string SiteFile::value(std::string_view key) const {
    std::string_view last;
    for (const auto& option : options_)
        if (option.first == key) last = option.second;
    return std::string(trim(last, "\"'"));
}

std::optional<uint64_t> SiteFile::number(std::string_view key) const {
    const auto text = to_lower(value(key));
    if (text.starts_with("0x")) return parse_int<uint64_t>(text, 16);
    return parse_int<uint64_t>(text, text.starts_with('0') ? 8 : 10);
}

std::string SiteFile::for_instance(int priority, const std::string& directory) const {
    auto ours = overrides(priority, directory);
    std::erase_if(ours, [this](const Override& each) {
        const auto site = value(each.key);
        return !each.only_replaces.empty() && !site.empty() && !contains(each.only_replaces, site);
    });
    std::string text = "# Made by rdmactl from the site's opensm.conf, at each start and sweep.\n";
    // opensm applies each line as it reads it, so an overridden priority must not appear at all.
    for (const auto& [key, setting] : options_)
        if (std::ranges::find(ours, key, &Override::key) == ours.end())
            text += strf("{} {}\n", key, setting);
    for (const auto& each : ours) text += strf("{} {}\n", each.key, each.value);
    return text;
}

Result<Settings> Settings::load(const Root& root) {
    Settings settings{config::Config::load(root)};
    TRY(settings.config.valid());
    const auto& binary = settings.config.setting(Key::sm_binary);
    if (const int number = why_not_executable(root.path(binary.value))) {
        const auto problem = strf("{}: {}", binary.value, errno_text(number));
        if (binary.value == config::info(Key::sm_binary).fallback)
            return fail(Code::not_installed, strf("opensm is not installed ({})", problem),
                        "rdmactl packages install sm");
        return fail(Code::not_installed,
                    strf("the opensm that SM_BINARY names in {} is not installed ({})",
                         binary.source, problem),
                    "Install it, or run: rdmactl config set SM_BINARY ''");
    }
    settings.site = TRY(SiteFile::load(root, settings.config));
    return settings;
}

int Settings::priority(std::optional<int> requested) const {
    if (requested) return *requested;
    if (const auto configured = config.number(Key::sm_priority)) return *configured;
    // opensm, too, falls back to 0 from a value out of range.
    const auto from_site = site.number("sm_priority").value_or(0);
    return from_site > max_priority ? 0 : static_cast<int>(from_site);
}

}  // namespace rdmactl::sm
