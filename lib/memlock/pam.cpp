#include "memlock/pam.hpp"

#include <fnmatch.h>
#include <unistd.h>

#include "host/distribution.hpp"

namespace rdmactl::memlock {
namespace {

constexpr const char* main_file = "/etc/security/limits.conf";
// Bounds the files that one chain of includes may read, so that a loop ends.
constexpr int max_includes = 64;

// The first release of each distribution that is known to have a newer Linux-PAM than 1.5.2.
struct Release {
    std::string_view id;
    int since;
    PamVersion version;
};
constexpr Release releases[] = {{"ubuntu", 26, PamVersion::v1_6_1},
                                {"ubuntu", 24, PamVersion::v1_5_3},
                                {"debian", 13, PamVersion::v1_6_1},
                                {"rhel", 10, PamVersion::v1_6_1},
                                {"fedora", 40, PamVersion::v1_6_1}};

PamVersion version_by_release(const Strings& ids, int major) {
    if (major == 0) return PamVersion::v1_6_1;  // a rolling release
    for (const auto& id : ids) {
        bool listed = false;
        for (const auto& release : releases) {
            if (release.id != id) continue;
            if (major >= release.since) return release.version;
            listed = true;
        }
        if (listed) break;
    }
    return PamVersion::v1_5_2;
}

// The module holds no version number, but each rewrite changed its format strings.
void inspect_module(std::string_view module, Dialect& dialect) {
    if (!mentions(module, "%s%s%s%s"))
        dialect.version = PamVersion::v1_6_1;
    else
        dialect.version =
            mentions(module, "for file list") ? PamVersion::v1_5_3 : PamVersion::v1_5_2;
    constexpr std::string_view pattern = "/security/limits.d/*.conf";
    for (auto at = module.find(pattern); at != npos; at = module.find(pattern, at + 1)) {
        const auto start = module.rfind('\0', at) + 1;
        const auto prefix = module.substr(start, at - start);
        if (prefix.starts_with("/usr/")) dialect.vendor_directory = strf("{}/security", prefix);
    }
}

std::string stack_file(const Root& root, const std::string& service) {
    if (service.starts_with('/')) return service;
    for (const auto* directory : {"/etc/pam.d", "/usr/lib/pam.d", "/usr/etc/pam.d"})
        if (auto path = strf("{}/{}", directory, service); root.exists(path)) return path;
    return "";
}

// A line's words, with a control such as "[success=1 default=ignore]" as one.
Strings stack_words(std::string_view line) {
    auto words = split(line);
    while (words.size() > 2 && words[1].starts_with('[') && !words[1].ends_with(']')) {
        words[1] += " " + words[2];
        words.erase(words.begin() + 2);
    }
    return words;
}

void walk_stack(const Root& root, const std::string& file, int& budget, PamStack& stack) {
    if (file.empty() || --budget < 0) return;
    const auto text = root.read(file).value_or("");
    std::string joined;
    for (const auto line : lines_of(text)) {
        joined += trim(line.substr(0, line.find('#')));
        if (joined.ends_with('\\')) {
            joined.back() = ' ';
            continue;
        }
        const auto words = stack_words(std::exchange(joined, ""));
        if (stack.ends_early) return;
        if (words.size() >= 2 && words[0] == "@include")
            walk_stack(root, stack_file(root, words[1]), budget, stack);
        if (words.size() < 3 || to_lower(trim(words[0], "-")) != "session") continue;
        const auto control = to_lower(words[1]);
        const auto module = base_name(words[2]);
        if (control == "include" || control == "substack") {
            walk_stack(root, stack_file(root, words[2]), budget, stack);
            if (control == "substack") stack.ends_early = false;
        } else if (module == "pam_limits.so") {
            auto& options = stack.calls.emplace_back();
            for (const auto& word : words) {
                if (word.starts_with("conf=")) options.conf = word.substr(5);
                if (word == "set_all") options.set_all = true;
            }
        } else if (module == "pam_unix.so" || module == "pam_permit.so") {
            stack.ends_early = control == "sufficient" || mentions(control, "success=done");
        }
    }
}

// sshd keeps the first value that it reads. A file that we cannot read may hold it.
std::optional<bool> find_use_pam(const Root& root, const std::string& file, int& budget) {
    const auto text = root.read(file);
    if (!text || --budget < 0) return true;
    for (const auto line : lines_of(*text)) {
        const auto words = split(line, " \t\r=\"");
        const auto key = words.size() < 2 ? "" : to_lower(words[0]);
        if (key == "usepam") return to_lower(words[1]) == "yes";
        for (size_t i = 1; key == "include" && i < words.size(); ++i) {
            const auto pattern = words[i].starts_with('/') ? words[i] : "/etc/ssh/" + words[i];
            const auto directory = parent_of(pattern);
            if (root.exists(directory) && access(root.path(directory).c_str(), R_OK) < 0)
                return true;
            for (const auto& name : root.list(directory)) {
                const auto path = strf("{}/{}", directory, name);
                if (fnmatch(pattern.c_str(), path.c_str(), FNM_PATHNAME | FNM_PERIOD) != 0)
                    continue;
                if (const auto found = find_use_pam(root, path, budget)) return found;
            }
        }
    }
    return std::nullopt;
}

}  // namespace

Dialect detect_dialect(const Root& root) {
    const auto [ids, major, name] = host::read_distribution(root);
    Dialect dialect{version_by_release(ids, major),
                    contains(ids, "debian") || root.exists("/etc/debian_version")};
    for (const auto& directory : host::library_directories(root)) {
        const auto module = root.read(directory + "/security/pam_limits.so");
        if (!module || !mentions(*module, "memlock")) continue;
        inspect_module(*module, dialect);
        // Only its development files tell 1.6.0 from the release that mended it.
        if (mentions(root.attribute(directory + "/pkgconfig/pam.pc"), "Version: 1.6.0"))
            dialect.version = PamVersion::v1_6_0;
        break;
    }
    return dialect;
}

PamStack read_stack(const Root& root, const std::string& service) {
    PamStack stack{stack_file(root, service)};
    int budget = max_includes;
    walk_stack(root, stack.file, budget, stack);
    return stack;
}

bool sshd_uses_pam(const Root& root) {
    int budget = max_includes;
    return find_use_pam(root, "/etc/ssh/sshd_config", budget).value_or(false);
}

Result<LimitsFiles> read_limits(const Tree& tree, const Dialect& dialect, const std::string& conf) {
    Strings paths{conf};
    if (conf.empty()) {
        const auto& vendor = dialect.vendor_directory;
        paths = tree.drop_ins(vendor.empty() ? Strings{limits_directory}
                                             : Strings{limits_directory, vendor + "/limits.d"});
        const bool use_vendor = !vendor.empty() && !tree.root.exists(main_file);
        paths.insert(paths.begin(), use_vendor ? vendor + "/limits.conf" : main_file);
    }
    LimitsFiles files;
    for (const auto& path : paths) {
        const auto text = tree.read(path);
        if (text) {
            parse_limits(path, *text, dialect, files);
            continue;
        }
        const auto& error = text.error();
        if (error.code == Code::too_large) return Failure(error);
        const bool skips_missing = conf.empty() && dialect.version > PamVersion::v1_5_2;
        if (error.number == EISDIR || (error.number == ENOENT && skips_missing)) continue;
        if (error.number == EACCES) {
            files.hidden = error;
        } else if (!files.refusal) {
            const bool is_drop_in = path != paths[0];
            files.refusal = Error{
                Code::memlock_line_misread, "pam_limits fails every login: " + error.message,
                persistent_fix(strf("{} {}", is_drop_in ? "rm" : "touch", shell_quote(path)))};
        }
    }
    return files;
}

std::vector<Error> find_misnamed_files(const Root& root) {
    std::vector<Error> found;
    for (const auto& name : root.list(limits_directory)) {
        // Other endings, such as .bak and .dpkg-old, are how a file is put aside on purpose.
        const auto dot = name.rfind('.');
        const auto ending = dot == npos ? "" : to_lower(name.substr(dot));
        if (name.ends_with(".conf") || name.starts_with('.') ||
            !contains(Strings{"", ".conf", ".cfg", ".cnf", ".config", ".txt"}, ending))
            continue;
        const auto path = strf("{}/{}", limits_directory, name);
        LimitsFile file;
        parse_limits(path, root.read(path).value_or(""), {}, file);
        if (file.rules.empty()) continue;
        found.push_back(
            {Code::memlock_line_misread,
             strf("{}: pam_limits never reads it, because its name does not end in .conf", path),
             persistent_fix(strf("mv -n {} {}", shell_quote(path), shell_quote(path + ".conf")))});
    }
    return found;
}

}  // namespace rdmactl::memlock
