#include "config/config.hpp"

#include <algorithm>

#include "base/nodeset.hpp"
#include "config/syntax.hpp"

namespace rdmactl::config {
namespace {

// Keeps a file of rubbish from flooding the reply.
constexpr size_t max_findings = 100;

Result<std::string> normalise(Key key, std::string_view value) {
    value = trim(value);
    if (value.empty()) return std::string(info(key).fallback);
    return info(key).normalise(value);
}

Result<std::string> read_for_edit(const Root& root, const std::string& path) {
    const auto text = root.read_text(path);
    if (!text && text.error().number != ENOENT && text.error().number != EISDIR)
        return fail(Code::bad_config, text.error().message, text.error().remedy);
    return text.value_or("");
}

std::optional<Assignment> last_assignment(std::string_view text, Key key) {
    std::optional<Assignment> last;
    const auto name = to_lower(info(key).name);
    for (auto& assignment : parse_assignments(text))
        if (to_lower(assignment.key) == name) last = std::move(assignment);
    return last;
}

// The keys that a line which is no assignment was meant to set. If it names none, it may be a
// stray part of RESPONDER_ALLOW, which then must not be trusted.
std::vector<Key> keys_named_in(std::string_view line) {
    std::vector<Key> keys;
    for (const auto& word : split(line, " \t\r=:;\"'"))
        if (const auto key = find_key(word)) keys.push_back(*key);
    if (keys.empty()) keys.push_back(Key::responder_allow);
    return keys;
}

std::string first_word(std::string_view line) {
    const auto words = split(line, " \t\r=:");
    return words.empty() ? "" : words[0];
}

// In the order in which they are read.
Result<Strings> config_files(const Root& root) {
    const auto names = root.entries(drop_in_directory);
    if (!names && names.error().number != ENOENT && names.error().number != ENOTDIR)
        return Failure(names.error());
    Strings files{main_file};
    for (const auto& name : names.value_or(Strings{}))
        if (name.ends_with(".conf") && name[0] != '.')
            files.push_back(strf("{}/{}", drop_in_directory, name));
    return files;
}

}  // namespace

Config::Config() {
    for (const auto& key : all_keys())
        settings_.push_back({std::string(key.name), std::string(key.fallback)});
}

Config Config::load(const Root& root, const Edits& edits) {
    Config config;
    const auto files = config_files(root);
    if (!files)
        config.reject(error_finding(Code::bad_config, files.error().message,
                                    files.error().number == EACCES
                                        ? persistent_fix(strf("chmod 755 {}", drop_in_directory))
                                        : files.error().remedy));
    const auto reject_broken_link = [&](const std::string& path) {
        if (root.link(path) && !root.exists(path))
            config.reject(warning_finding(Code::bad_config, path + " is a link to nothing",
                                          "Restore the link's target, or remove the link."));
    };
    reject_broken_link(drop_in_directory);
    for (const auto& path : files.value_or(Strings{main_file})) {
        const auto content = edits.contains(path) ? edits.at(path) : root.read_text(path);
        if (content || (content.error().number != ENOENT && content.error().number != EISDIR))
            config.add_file(path, content);
        else
            reject_broken_link(path);
    }
    return config;
}

// By name, because JSON from another release may have other keys, or another order.
const Setting& Config::setting(Key key) const {
    static const Config defaults;
    const auto found = std::ranges::find(settings_, info(key).name, &Setting::key);
    return found != settings_.end() ? *found : defaults.settings_[static_cast<size_t>(key)];
}

void Config::reject(Finding finding, const std::vector<Key>& keys) {
    for (const auto& each : all_keys())
        if (keys.empty() || contains(keys, each.key)) add_new(unreadable_keys_, each.key);
    if (keys.size() == 1) finding.key = info(keys[0]).name;
    report(std::move(finding));
}

void Config::report(Finding finding) {
    const bool first_error = finding.severity == Severity::error && !has_error(findings_);
    if (findings_.size() < max_findings || first_error) findings_.push_back(std::move(finding));
}

void Config::add_file(const std::string& path, const Result<std::string>& content) {
    if (!content)
        return reject(
            error_finding(Code::bad_config, content.error().message, content.error().remedy));

    const auto lines = lines_of(*content);
    for (const auto& assignment : parse_assignments(*content)) {
        const auto place = strf("{}:{}", path, assignment.line);
        const auto key = find_key(assignment.key);
        const auto line =
            lines.at(std::min<size_t>(assignment.line, lines.size()) - 1).substr(0, 200);
        const auto bad = [&](std::string_view problem, Remedy remedy) {
            reject(
                error_finding(Code::bad_config,
                              strf("{}: {}{}{}", place, assignment.key.substr(0, 60),
                                   assignment.key.empty() ? "" : ": ", problem),
                              remedy.empty() ? strf("Correct line {} of {}.", assignment.line, path)
                                             : std::move(remedy)),
                key ? std::vector{*key} : keys_named_in(line));
        };
        const auto written = assignment.key.empty() ? first_word(line) : assignment.key;
        if (const auto meant = key ? std::nullopt : find_misspelt_key(written))
            add_new(misspelt_keys_, *meant);
        if (!assignment.problem.empty()) {
            bad(assignment.problem, "");
        } else if (!key) {
            report(warning_finding(Code::unknown_key, strf("{}: {}", place, key.error().message),
                                   key.error().remedy));
        } else if (auto value = normalise(*key, assignment.value); !value) {
            bad(value.error().message, value.error().remedy);
        } else {
            const std::string name(info(*key).name);
            auto setting = std::ranges::find(settings_, name, &Setting::key);
            if (setting == settings_.end()) setting = settings_.emplace(setting);
            *setting = {.key = name, .value = std::move(*value), .source = place};
            if (info(*key).obsolete)
                report(warning_finding(Code::obsolete_key,
                                       strf("{}: {} is obsolete and has no effect", place, name)));
        }
    }
}

Strings Config::hosts(Key key) const {
    return expand_nodeset(text(key), max_list_items).value_or(Strings{});
}

Result<> Config::valid(const std::vector<Key>& keys) const {
    if (std::ranges::all_of(keys, [this](Key key) { return is_certain(key); })) return {};
    std::optional<Error> error;
    for (const auto& finding : findings_) {
        const auto is_about = [&finding](Key key) { return finding.key == info(key).name; };
        if (finding.code != Code::bad_config ||
            (finding.key && std::ranges::none_of(keys, is_about)))
            continue;
        if (error)
            error->details.push_back(finding.message);
        else
            error = to_error(finding);
    }
    return Failure(error.value_or(
        Error{Code::bad_config, "rdma.conf has too many errors", "rdmactl config check"}));
}

bool is_public(const Root& root) {
    return root.is_public(drop_in_directory) &&
           std::ranges::all_of(config_files(root).value_or(Strings{}),
                               [&root](const std::string& path) { return root.is_public(path); });
}

std::string with_value(std::string_view text, Key key, std::string_view value) {
    const auto word = value.empty() ? "\"\"" : single_quote(value);
    if (const auto last = last_assignment(text, key)) {
        const auto* const gap = text.substr(last->end).starts_with('#') ? " " : "";
        auto replaced = std::string(text).replace(last->begin, last->end - last->begin, word + gap);
        // Mending this line can make it the continuation of a broken one before it.
        const auto now = last_assignment(replaced, key);
        if (now && now->begin == last->begin) return replaced;
    }
    std::string edited(text);
    const std::string line_end = mentions(text, "\r\n") ? "\r\n" : "\n";
    if (!text.empty() && !text.ends_with('\n')) edited += line_end;
    // A backslash at the very end would join our line to the last one.
    if (trim(text, "\r\n").ends_with('\\')) edited += line_end;
    return edited + strf("{}={}{}", info(key).name, word, line_end);
}

std::string without_key(std::string_view text, Key key) {
    std::string edited(text);
    while (const auto last = last_assignment(edited, key)) {
        const auto start = edited.find_last_of("\n;", last->begin - 1) + 1;
        auto end = std::min(edited.find_first_not_of(" \t\r;", last->end), edited.size());
        // A comment or another assignment on the line stays.
        if (end < edited.size() && edited[end] == '\n' && (start == 0 || edited[start - 1] == '\n'))
            ++end;
        edited.erase(start, end - start);
    }
    return edited;
}

Result<Edits> plan_unset(const Root& root, Key key) {
    Edits edits;
    for (const auto& path : TRY(config_files(root))) {
        const auto text = TRY(read_for_edit(root, path));
        if (auto edited = without_key(text, key); edited != text) edits[path] = std::move(edited);
    }
    return edits;
}

Result<> write_edits(const Root& root, const Edits& edits) {
    for (const auto& [path, text] : edits) TRY(root.replace(path, text));
    return {};
}

Result<Edits> plan_set(const Root& root, Key key, std::string_view value, Edits earlier) {
    std::string normal;
    if (!trim(value).empty()) {
        auto checked = normalise(key, value);
        if (!checked)
            return fail(Code::bad_config, strf("{}: {}", info(key).name, checked.error().message),
                        checked.error().remedy);
        normal = std::move(*checked);
    }

    std::string deciding = main_file;
    for (const auto& path : TRY(config_files(root)))
        if (last_assignment(root.read(path).value_or(""), key)) deciding = path;
    const auto stored = TRY(read_for_edit(root, deciding));
    auto& text = earlier.try_emplace(deciding, stored).first->second;
    text = with_value(text, key, normal);
    if (text == stored) earlier.erase(deciding);
    return earlier;
}

}  // namespace rdmactl::config
