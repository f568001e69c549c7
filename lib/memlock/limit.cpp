#include "memlock/limit.hpp"

#include "memlock/memlock.hpp"

namespace rdmactl::memlock {

std::string format_limit(std::optional<int64_t> bytes) {
    return bytes ? format_size(*bytes) : "unknown";
}

std::string Place::sed(std::string_view action) const {
    return strf("sed -i --follow-symlinks {} {}", shell_quote(strf("{}{}", line, action)),
                shell_quote(file));
}

std::string Bound::text() const {
    return known ? format_size(to_size(bytes)) : "an unknown limit";
}

Error Misread::error() const {
    const bool sed_takes_it = !mended.empty() && !mentions(mended, "\\");
    return {Code::memlock_line_misread, strf("{}: {}", place.text(), problem),
            sed_takes_it ? persistent_fix(place.sed("c " + mended))
                         : strf("Correct or remove {}.", place.text())};
}

Remedy raise_live_limit(std::string_view pid, Bytes need) {
    return fix_until_reboot(strf("prlimit --memlock={} --pid {}",
                                 need == infinite ? "unlimited" : std::to_string(need), pid));
}

Remedy set_limit_fix(Bytes size, const char* option, const std::string& name) {
    Strings words{"rdmactl", "memlock", "set", size_argument(size)};
    if (!name.empty()) append(words, {option, name});
    return own_fix({words});
}

std::string size_argument(Bytes bytes) {
    if (to_size(bytes) == unlimited) return "unlimited";
    std::string_view units = "BKMGT";
    for (; bytes != 0 && bytes % kib == 0 && units.size() > 1; units.remove_prefix(1)) bytes /= kib;
    return strf("{}{}", bytes, units[0]);
}

Result<std::string> Tree::read(const std::string& path) const {
    const auto edit = edits.find(path);
    if (edit == edits.end()) return root.read(path);
    if (edit->second) return *edit->second;
    return fail_errno(path, ENOENT);
}

Strings Tree::drop_ins(const Strings& directories) const {
    std::map<std::string, std::string> by_name;
    for (const auto& directory : directories) {
        auto names = root.list(directory);
        for (const auto& [path, content] : edits) {
            if (parent_of(path) != directory) continue;
            std::erase(names, base_name(path));
            if (content) names.push_back(base_name(path));
        }
        for (const auto& name : names)
            if (name.ends_with(".conf") && !name.starts_with('.'))
                by_name.emplace(name, strf("{}/{}", directory, name));
    }
    Strings paths;
    for (const auto& entry : by_name) paths.push_back(entry.second);
    return paths;
}

}  // namespace rdmactl::memlock
