#include "memlock/units.hpp"

#include <algorithm>
#include <cmath>

#include "base/text_file.hpp"
#include "host/distribution.hpp"

namespace rdmactl::memlock {
namespace {

// The first release of systemd to give services 8 MiB on any kernel.
constexpr int generous_systemd = 251;

// In the order of systemd.unit(5).
const Strings unit_directories = {
    "/etc/systemd/system.control",   "/run/systemd/system.control",  "/run/systemd/transient",
    "/run/systemd/generator.early",  "/etc/systemd/system",          "/etc/systemd/system.attached",
    "/run/systemd/system",           "/run/systemd/system.attached", "/run/systemd/generator",
    "/usr/local/lib/systemd/system", "/usr/lib/systemd/system",      "/lib/systemd/system",
    "/run/systemd/generator.late"};
const Strings manager_directories = {"/etc/systemd", "/run/systemd", "/usr/local/lib/systemd",
                                     "/usr/lib/systemd"};

std::optional<Bytes> parse_bytes(std::string_view text) {
    if (text == "infinity") return infinite;
    constexpr std::string_view units = "BKMGTPE";
    long double total = 0;
    size_t previous = units.size();
    do {
        text = trim(text);
        if (text.starts_with('+')) text.remove_prefix(1);
        const auto end = std::min(text.find_first_not_of("0123456789."), text.size());
        const auto number = parse_decimal(text.substr(0, end));
        if (!number || text[0] == '.') return std::nullopt;
        text = trim(text.substr(end));
        const auto unit = text.empty() ? npos : units.find(text[0]);
        const size_t power = unit == npos ? 0 : unit;
        if (power >= previous) return std::nullopt;  // the parts of a sum go from large to small
        if (unit != npos) text.remove_prefix(1);
        total += std::ldexp(static_cast<long double>(*number), static_cast<int>(10 * power));
        previous = power;
    } while (!text.empty());
    if (total >= 0x1p64L) return std::nullopt;
    return static_cast<Bytes>(total);
}

struct Setting {
    Place place;
    std::string section;
    std::string key;
    std::string value;
};

std::vector<Setting> read_settings(const Tree& tree, const Strings& paths) {
    std::vector<Setting> settings;
    for (const auto& path : paths) {
        auto text = tree.read(path).value_or("");
        if (text.starts_with(byte_order_mark)) text.erase(0, byte_order_mark.size());
        std::string section;
        std::string joined;
        int number = 0;
        for (const auto raw : lines_of(text)) {
            ++number;
            const auto line = trim(raw);
            if (line.starts_with('#') || line.starts_with(';')) continue;
            joined += line;
            if (joined.ends_with('\\')) {
                joined.back() = ' ';
                continue;
            }
            const std::string_view whole = joined;
            if (whole.starts_with('['))
                section = trim(whole, "[]");
            else if (const auto equals = whole.find('='); equals != npos)
                settings.push_back({{path, number},
                                    section,
                                    std::string(trim(whole.substr(0, equals))),
                                    std::string(trim(whole.substr(equals + 1)))});
            joined.clear();
        }
    }
    return settings;
}

void take_limit(const Setting& setting, std::string_view section, std::string_view key,
                UnitConfig& config) {
    if (!mentions(to_lower(setting.key), "limitmemlock")) return;
    const auto limit = parse_unit_limit(setting.value, setting.place);
    if (setting.section != section) {
        config.misreads.push_back(
            {setting.place, strf("systemd ignores {} outside [{}]", setting.key, section)});
    } else if (setting.key != key || !limit) {
        const auto size = parse_size(setting.value.substr(0, setting.value.find('#')));
        auto meant = size ? unit_value(static_cast<Bytes>(*size)) : "";
        if (limit) meant = setting.value;
        config.misreads.push_back(
            {setting.place,
             strf("systemd ignores '{}={}'; it takes {}= with infinity or a size such as 64G",
                  setting.key, setting.value, key),
             meant.empty() ? "" : strf("{}={}", key, meant)});
    } else {
        if (const auto& old = config.limit.soft; old.place.line != 0)
            config.overrides.push_back(strf("{} ({})", old.place.text(), old.text()));
        config.limit = *limit;
        config.is_default = false;
    }
}

// "a@.service" for "a@b.service", and any other name as it is.
std::string template_of(const std::string& name) {
    const auto at = name.find('@');
    return at == npos ? name : name.substr(0, at + 1) + name.substr(name.rfind('.'));
}

std::string find_fragment(const Root& root, const std::string& name) {
    for (const auto& candidate : {name, template_of(name)}) {
        for (const auto& directory : unit_directories) {
            auto path = strf("{}/{}", directory, candidate);
            if (root.link(path)) return root.canonical(path);
            if (root.exists(path)) return path;
        }
    }
    return "";
}

// For a-b@c.service: its own, then those of a-b@.service, a-.service and every service.
Strings drop_in_directories(const Strings& names) {
    Strings directories;
    const auto suffix = names[0].substr(names[0].rfind('.'));
    for (const auto& name : names) {
        Strings stems{name};
        if (template_of(name) != name) stems.push_back(template_of(name));
        for (auto dash = name.rfind('-', name.find('@')); dash != npos && dash > 0;
             dash = name.rfind('-', dash - 1))
            stems.push_back(name.substr(0, dash + 1) + suffix);
        for (const auto& directory : unit_directories)
            for (const auto& stem : stems) directories.push_back(strf("{}/{}.d", directory, stem));
    }
    for (const auto& directory : unit_directories)
        directories.push_back(strf("{}/{}.d", directory, suffix.substr(1)));
    return directories;
}

int systemd_version(const Root& root) {
    constexpr std::string_view prefix = "libsystemd-shared-";
    for (const auto& directory : host::library_directories(root))
        for (const auto& name : root.list(directory + "/systemd"))
            if (name.starts_with(prefix))
                return parse_int<int>(name.substr(prefix.size(), 3)).value_or(0);
    return 0;
}

}  // namespace

std::optional<Limit> parse_unit_limit(std::string_view value, const Place& place) {
    const auto colon = value.find(':');
    const auto soft = parse_bytes(value.substr(0, colon));
    const auto hard = colon == npos ? soft : parse_bytes(value.substr(colon + 1));
    if (!soft || !hard || *soft > *hard) return std::nullopt;
    return Limit::of(*soft, *hard, place);
}

std::string unit_value(Bytes bytes) {
    return to_size(bytes) == unlimited ? "infinity" : size_argument(bytes);
}

Limit built_in_default(const Root& root) {
    const Place source{"systemd's default"};
    const auto release = root.attribute("/proc/sys/kernel/osrelease");
    if (root.is_live() && !natural_less(release, "5.16"))
        return Limit::of(new_default, new_default, source);
    if (systemd_version(root) >= generous_systemd)
        return Limit::of(new_default, new_default, source);
    return root.is_live() ? Limit::of(old_default, old_default, source)
                          : Limit::unknown_default(source.file);
}

UnitConfig read_manager(const Tree& tree, const Limit& built_in) {
    Strings directories;
    Strings paths;
    for (const auto& directory : manager_directories) {
        directories.push_back(directory + "/system.conf.d");
        if (const auto main = directory + "/system.conf"; paths.empty() && tree.root.exists(main))
            paths.push_back(main);
    }
    for (auto& path : tree.drop_ins(directories)) paths.push_back(std::move(path));
    UnitConfig config{"default", true, built_in};
    for (const auto& setting : read_settings(tree, paths))
        take_limit(setting, "Manager", "DefaultLimitMEMLOCK", config);
    return config;
}

UnitConfig read_unit(const Tree& tree, const std::string& name, const Limit& fallback) {
    const auto fragment = find_fragment(tree.root, name);
    UnitConfig config{name, !fragment.empty() && fragment != "/dev/null", fallback};
    if (!config.found) return config;
    Strings names{name};
    if (contains(unit_directories, parent_of(fragment)) && !mentions(name, "@") &&
        base_name(fragment) != name && fragment.ends_with(".service"))
        names.insert(names.begin(), config.name = base_name(fragment));

    auto paths = tree.drop_ins(drop_in_directories(names));
    paths.insert(paths.begin(), fragment);
    for (const auto& setting : read_settings(tree, paths)) {
        take_limit(setting, "Service", "LimitMEMLOCK", config);
        if (setting.section != "Service") continue;
        if (setting.key == "PAMName") config.pam_name = setting.value;
        if (setting.key == "User") config.user = setting.value;
        if (setting.key != "ExecStart") continue;
        const auto prefixes = setting.value.substr(0, setting.value.find_first_not_of("@-:+!|"));
        config.privileged = mentions(prefixes, "+") ? std::optional(setting.place) : std::nullopt;
    }
    return config;
}

}  // namespace rdmactl::memlock
