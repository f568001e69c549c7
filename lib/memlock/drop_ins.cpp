#include "memlock/drop_ins.hpp"

namespace rdmactl::memlock {
namespace {

constexpr std::string_view header =
    "# Written by 'rdmactl memlock set', and removed by 'rdmactl memlock reset'.";
constexpr const char* manager_directory = "/etc/systemd/system.conf.d";

// The domain of a line in the form that we write, or nothing.
std::string our_domain(std::string_view line) {
    const auto words = split(line, "\t");
    const bool ours = words.size() == 4 && (words[1] == "soft" || words[1] == "hard") &&
                      words[2] == "memlock" && !line.starts_with('#');
    return ours ? words[0] : "";
}

// One hunk, with all of the file as its context.
Strings unified_diff(const std::string& path, const std::optional<std::string>& before,
                     const std::optional<std::string>& after) {
    const auto old_lines = lines_of(before ? std::string_view(*before) : "");
    const auto new_lines = lines_of(after ? std::string_view(*after) : "");
    const auto range = [](size_t count) { return strf("{},{}", count == 0 ? 0 : 1, count); };
    Strings diff{"--- " + (before ? path : "/dev/null"), "+++ " + (after ? path : "/dev/null"),
                 strf("@@ -{} +{} @@", range(old_lines.size()), range(new_lines.size()))};
    // An edit only drops lines and appends others, so one pass finds those that stay.
    size_t next = 0;
    for (const auto line : old_lines) {
        const bool stays = next < new_lines.size() && new_lines[next] == line;
        diff.push_back(strf("{}{}", stays ? ' ' : '-', line));
        if (stays) ++next;
    }
    for (; next < new_lines.size(); ++next) diff.push_back(strf("+{}", new_lines[next]));
    return diff;
}

}  // namespace

std::string drop_in_of(const std::string& unit) {
    return strf("{}/{}.d/{}", unit_directory, unit, our_drop_in);
}

// Lines that somebody else added are kept, so the file is removed only if it has none.
Result<> Plan::edit(const std::string& path, const Strings& preamble,
                    const std::function<bool(std::string_view)>& replaces, const Strings& added) {
    const auto old = tree_.root.read(path);
    if (!old && old.error().code != Code::not_found) return Failure(old.error());
    if (old && !mentions(*old, header)) {
        if (added.empty()) return {};
        return fail(Code::refused, strf("{} was not written by rdmactl", path),
                    "Give that file another name.");
    }
    Strings lines = old ? Strings{} : preamble;
    for (const auto line : lines_of(old ? std::string_view(*old) : ""))
        if (!replaces(line)) lines.emplace_back(line);
    lines.insert(lines.end(), added.begin(), added.end());

    const auto before = old ? std::optional(*old) : std::nullopt;
    const auto after = lines == preamble ? std::nullopt : std::optional(join(lines, "\n") + "\n");
    if (after == before) return {};
    before_[path] = before;
    tree_.edits[path] = after;
    return {};
}

Result<> Plan::edit_limits(const Strings& domains, Size size) {
    // Two lines rather than one with "-", which pam_limits drops whole if it loses on soft.
    Strings added;
    for (const auto& domain : size ? domains : Strings{})
        for (const auto* type : {"soft", "hard"})
            added.push_back(strf("{}\t{}\tmemlock\t{}", domain, type, limits_value(*size)));
    const auto replaces = [&domains](std::string_view line) {
        const auto domain = our_domain(line);
        return !domain.empty() && (domains.empty() || contains(domains, domain));
    };
    return edit(our_limits_file, {std::string(header)}, replaces, added);
}

Result<> Plan::edit_unit(const std::string& unit, Size size) {
    return edit_ini(drop_in_of(unit), "[Service]", "LimitMEMLOCK=", size);
}

Result<> Plan::edit_manager(Size size) {
    return edit_ini(strf("{}/{}", manager_directory, our_drop_in), "[Manager]",
                    "DefaultLimitMEMLOCK=", size);
}

Result<> Plan::edit_ini(const std::string& path, const std::string& section, const std::string& key,
                        Size size) {
    TRY(edit(
        path, {std::string(header), section},
        [&key](std::string_view line) { return line.starts_with(key); },
        size ? Strings{key + unit_value(*size)} : Strings{}));
    // Even with nothing to write: an earlier run may have been killed before its reload.
    if (size || before_.contains(path)) touches_systemd_ = true;
    return {};
}

std::vector<api::FileChange> Plan::changes() const {
    std::vector<api::FileChange> changes;
    for (const auto& [path, after] : tree_.edits) {
        const auto& before = before_.at(path);
        auto action = before ? api::FileAction::change : api::FileAction::create;
        if (!after) action = api::FileAction::remove;
        changes.push_back({path, action, unified_diff(path, before, after)});
    }
    return changes;
}

Result<> Plan::put(const std::string& path, const std::optional<std::string>& content) const {
    const auto& root = tree_.root;
    auto done = content ? root.replace(path, *content) : root.remove(path);
    // Also remove the temporary file that a killed writer may have left.
    if (!content) (void)root.remove(parent_of(path) + "/" + temporary_name(base_name(path)));
    // This fails, as it should, unless the directory is empty.
    if (const auto directory = parent_of(path); path != our_limits_file && !root.link(directory))
        (void)root.remove(directory);
    return done;
}

Result<> Plan::apply(const Call& call, Findings& findings) const {
    Strings written;
    for (const auto& [path, content] : tree_.edits) {
        auto done = put(path, content);
        if (!done) {
            for (const auto& earlier : written)
                if (!put(earlier, before_.at(earlier)))
                    done.error().details.push_back(earlier + " has been changed all the same");
            return done;
        }
        written.push_back(path);
    }
    if (!touches_systemd_ || !tree_.root.is_live()) return {};
    auto systemd = host::Systemd::connect(call.deadline);
    if (const auto loaded = systemd ? systemd->reload() : Failure(systemd.error()); !loaded)
        findings.push_back(warning_finding(
            Code::restart_needed, "systemd has not loaded the change: " + loaded.error().message,
            persistent_fix("systemctl daemon-reload")));
    return {};
}

}  // namespace rdmactl::memlock
