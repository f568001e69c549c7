#include "memlock/rules.hpp"

#include <algorithm>
#include <cstdlib>

#include "base/text_file.hpp"

namespace rdmactl::memlock {
namespace {

using Kind = Domain::Kind;

// Before 1.6.0, whatever follows this many bytes is read as a new line.
constexpr size_t old_line_limit = 1023;
constexpr std::string_view blanks = " \t";

const Strings items = {"core",     "data",       "fsize",      "memlock",   "nofile",
                       "rss",      "stack",      "cpu",        "nproc",     "as",
                       "priority", "nonewprivs", "locks",      "maxlogins", "maxsyslogins",
                       "nice",     "msgqueue",   "sigpending", "rtprio",    "rttime"};

struct Number {
    uint64_t value;
    size_t length;  // 0 if the text does not start with one
    bool overflowed;
};

// strtoull itself, because its treatment of signs and overflow is part of the format.
Number leading_number(const std::string& text) {
    char* end = nullptr;
    errno = 0;
    const auto value = std::strtoull(text.c_str(), &end, 10);
    return {value, static_cast<size_t>(end - text.c_str()), errno != 0};
}

std::optional<uint32_t> parse_id(std::string_view text) {
    const auto number = leading_number(std::string(text));
    if (number.overflowed || text.empty() || number.length != text.size()) return std::nullopt;
    return static_cast<uint32_t>(number.value);
}

bool means_no_limit(std::string_view value) {
    return value == "unlimited" || value == "infinity" || value == "-1" || value == "-";
}

std::optional<Bytes> parse_value(const std::string& value, Bytes unit = kib) {
    if (means_no_limit(value)) return infinite;
    const auto number = leading_number(value);
    if (number.length == 0) return std::nullopt;
    return number.value >= infinite / unit ? infinite : number.value * unit;
}

bool is_type(std::string_view type) {
    return type == "soft" || type == "hard" || type == "-";
}

// The part of a line that pam_limits looks at.
std::string_view significant(std::string_view line) {
    line = line.substr(0, line.find_first_of(std::string_view("#\0", 2)));
    return line.substr(std::min(line.find_first_not_of(white_space), line.size()));
}

// All but the domain come in lower case.
Strings split_fields(std::string_view line, PamVersion version) {
    Strings fields;
    if (version < PamVersion::v1_6_0) {
        fields = split(line);
    } else {
        if (version > PamVersion::v1_6_0) line = trim(line, blanks);
        while (!line.empty()) {
            const auto end = fields.size() < 3 ? line.find_first_of(blanks) : npos;
            fields.emplace_back(line.substr(0, end));
            line.remove_prefix(std::min(line.find_first_not_of(blanks, end), line.size()));
        }
    }
    for (size_t i = 1; i < fields.size(); ++i) fields[i] = to_lower(fields[i]);
    return fields;
}

std::optional<Rule> to_rule(const Strings& fields, const Place& place, std::string_view item) {
    if (fields.size() == 2 && fields[1].starts_with('-') && fields[0] != "*")
        return Rule{place, Domain::parse(fields[0])};
    if (fields.size() < 4 || !is_type(fields[1]) || fields[2] != item) return std::nullopt;
    const auto bytes = parse_value(fields[3], item == "memlock" ? kib : 1);
    if (!bytes) return std::nullopt;
    return Rule{place, Domain::parse(fields[0]), fields[1] != "hard", fields[1] != "soft", *bytes};
}

bool meant_for_memlock(std::string_view line, const Strings& fields) {
    if (fields.size() >= 3 && contains(items, fields[2])) return fields[2] == "memlock";
    if (mentions(to_lower(line), "memlock")) return true;
    return fields.size() >= 4 && nearest(fields[2], items) == "memlock";
}

std::string domain_problem(const std::string& text) {
    if (text.starts_with('%')) return "a domain with % counts only for maxlogins";
    if (Domain::parse(text).kind == Kind::nobody) return strf("'{}' is not a range of ids", text);
    if (text != "*" && text.find_first_of("*?,") != npos)
        return strf("'{}' is taken as one name, as there are no patterns or lists", text);
    if (parse_int<uint32_t>(trim(text, "@")))
        return strf("'{}' is taken as a name; an id needs a colon before it", text);
    return "";
}

// Empty if the line means what it seems to.
std::string line_problem(std::string_view line, const Strings& fields) {
    const auto skipped = [](std::string_view why) {
        return "pam_limits skips it: " + printable(why);
    };
    if (line.starts_with(byte_order_mark)) return skipped("it starts with a byte order mark");
    if (mentions(line, no_break_space)) return skipped("it has a no-break space");
    if (fields.size() < 4) return skipped("it needs a domain, a type, an item and a value");
    if (const auto why = domain_problem(fields[0]); !why.empty()) return skipped(why);
    if (!is_type(fields[1])) return skipped(strf("'{}' is not soft, hard or -", fields[1]));
    if (fields[2] != "memlock") return skipped(strf("'{}' is not an item", fields[2]));

    const auto& value = fields[3];
    const auto bytes = parse_value(value);
    if (!bytes && value.ends_with('\r')) return skipped("it ends in a carriage return");
    if (!bytes) return skipped(strf("'{}' is neither a number of KiB nor unlimited", value));
    const auto written = split(line);
    if (written.size() == 4 && (means_no_limit(value) || parse_int<uint64_t>(trim(value))))
        return "";
    if (written.size() < 4) return skipped("one of its fields is only white space");
    return strf("pam_limits reads '{}' as {}", join({written.begin() + 3, written.end()}, " "),
                format_size(to_size(*bytes)));
}

std::optional<std::string> meant_value(std::string value) {
    std::erase_if(value, [](char letter) { return mentions("\"',_", {&letter, 1}); });
    if (parse_int<uint64_t>(value)) return value;
    if (const auto size = parse_size(value)) return limits_value(static_cast<Bytes>(*size));
    const bool one_word = value.find_first_not_of("abcdefghijklmnopqrstuvwxyz") == npos;
    if (one_word && (value.starts_with("un") || value.starts_with("inf"))) return "unlimited";
    return std::nullopt;
}

// The line as its author meant it, or nothing where that would be a guess.
std::string meant_line(std::string line) {
    for (const auto junk : {byte_order_mark, no_break_space})
        for (auto at = line.find(junk); at != npos; at = line.find(junk, at))
            line.replace(at, junk.size(), junk.size(), ' ');
    auto words = split_fields(line, PamVersion::v1_5_2);
    if (words.size() == 3 && words[1] == "memlock") words.insert(words.begin() + 1, "-");
    if (words.size() < 4 || !domain_problem(words[0]).empty()) return "";
    if (words[1] == "both") words[1] = "-";
    const auto value = meant_value(join({words.begin() + 3, words.end()}, " "));
    if (!value || !is_type(words[1])) return "";
    return strf("{} {} memlock {}", words[0], words[1], *value);
}

// pam_limits lets the line with the lowest rank win.
int rank(const Domain& domain, bool as_user) {
    if (as_user || domain.kind == Kind::user || domain.kind == Kind::uids) return 1;
    return domain.kind == Kind::everyone ? 3 : 2;
}

}  // namespace

std::string Dialect::text() const {
    constexpr const char* versions[] = {"1.5.2 or older", "1.5.3", "1.6.0", "1.6.1 or newer"};
    return strf("Linux-PAM {}{}", row_of(versions, version),
                debian ? ", as Debian patches it" : "");
}

Domain Domain::parse(std::string_view text) {
    Domain domain{std::string(text)};
    if (text.starts_with('%')) return domain;
    const bool is_group = text.starts_with('@');
    if (is_group) text.remove_prefix(1);
    const auto colon = text.find(':');
    if (colon == npos) {
        domain.kind = is_group ? Kind::group : Kind::user;
        if (domain.text == "*") domain.kind = Kind::everyone;
        return domain;
    }
    const auto tail = text.substr(colon + 1);
    const auto last = tail.empty() && colon > 0 ? UINT32_MAX : parse_id(tail);
    const auto first = colon == 0 ? last : parse_id(text.substr(0, colon));
    if (!first || !last) return domain;
    const auto group_kind = colon == 0 ? Kind::gid : Kind::primary_gids;
    return {domain.text, is_group ? group_kind : Kind::uids, *first, *last};
}

bool Domain::covers(const User& user) const {
    switch (kind) {
    case Kind::nobody: return false;
    case Kind::everyone: return true;
    case Kind::user: return text == user.name;
    case Kind::uids: return first <= user.uid && user.uid <= last;
    case Kind::group:
        return contains(user.group_names, std::string_view(text).substr(1)) ||
               (gid && contains(user.groups, *gid));
    case Kind::gid: return contains(user.groups, first);
    case Kind::primary_gids: return first <= user.gid && user.gid <= last;
    }
    return false;
}

std::string Domain::label() const {
    const auto ids = [this] {
        if (first == last) return std::to_string(first);
        return last == UINT32_MAX ? strf("{} and up", first) : strf("{} to {}", first, last);
    };
    switch (kind) {
    case Kind::everyone: return "ordinary users";
    case Kind::uids: return "uid " + ids();
    case Kind::group: return "members of " + text.substr(1);
    case Kind::gid: return "members of group " + ids();
    case Kind::primary_gids: return "users with the primary group " + ids();
    default: return text;
    }
}

std::string limits_value(Bytes bytes) {
    return to_size(bytes) == unlimited ? "unlimited" : std::to_string((bytes + kib - 1) / kib);
}

void parse_limits(const std::string& path, std::string_view text, const Dialect& dialect,
                  LimitsFile& into) {
    const size_t piece = dialect.version < PamVersion::v1_6_0 ? old_line_limit : text.size();
    Place place{path};
    for (const auto whole : lines_of(text)) {
        ++place.line;
        if (const auto rest = whole.substr(std::min(whole.find('\r'), whole.size()));
            mentions(rest, "memlock"))
            into.misreads.push_back({place, "a carriage return alone does not end a line"});
        for (size_t at = 0; at < whole.size(); at += piece) {
            const auto line = significant(whole.substr(at, piece));
            const auto fields = split_fields(line, dialect.version);
            if (auto rule = to_rule(fields, place, "memlock"))
                into.rules.push_back(std::move(*rule));
            if (auto rule = to_rule(fields, place, "nofile"))
                into.open_files.push_back(std::move(*rule));
            if (!meant_for_memlock(line, fields)) continue;
            if (at > 0 || trim(significant(whole)) != trim(line))
                into.misreads.push_back(
                    {place, strf("pam_limits reads each {} bytes of it as a line", piece)});
            else if (auto problem = line_problem(line, fields); !problem.empty())
                into.misreads.push_back({place, std::move(problem), meant_line(std::string(line))});
        }
    }
}

Resolved resolve(const Rules& rules, const User& user, const Dialect& dialect, const Limit& start,
                 const Limit& inherited) {
    struct Winner {
        const Rule* rule = nullptr;
        int rank = 4;
    } soft, hard;
    const bool shielded = dialect.debian && user.uid == 0;
    Resolved resolved{start};
    for (const auto& rule : rules) {
        if (rule.exempts()) {
            if (!resolved.exemption && rule.domain.covers(user)) resolved.exemption = rule.place;
            continue;
        }
        // Debian's patch lets a range of groups fall through to be matched as one of uids.
        const auto& domain = rule.domain;
        if (shielded && mentions(domain.text, ":")) {
            if (domain.kind == Kind::nobody || domain.first != 0) continue;
        } else if (!domain.covers(user) || (shielded && domain.kind != Kind::user)) {
            continue;
        }
        resolved.overridden.push_back(&rule);
        const Winner claim{&rule, rank(domain, shielded)};
        // A "-" line that loses on soft is dropped before it can set hard.
        if (rule.soft && soft.rank < claim.rank) continue;
        if (rule.soft) soft = claim;
        if (rule.hard && hard.rank >= claim.rank) hard = claim;
    }
    auto& limit = resolved.limit;
    if (resolved.exemption) {
        limit = inherited;
        limit.soft.place = limit.hard.place = *resolved.exemption;
        return resolved;
    }
    std::erase(resolved.overridden, soft.rule);
    std::erase(resolved.overridden, hard.rule);
    if (soft.rule != nullptr) limit.soft = {soft.rule->bytes, soft.rule->place};
    if (hard.rule != nullptr) limit.hard = {hard.rule->bytes, hard.rule->place};
    if (limit.soft.bytes > limit.hard.bytes) {
        const bool sure = limit.soft.known || limit.hard.bytes <= old_default;
        resolved.capped = soft.rule != nullptr;
        limit.soft = limit.hard;
        limit.soft.known = limit.hard.known && sure;
    } else if (!limit.hard.known && limit.soft.bytes > old_default) {
        limit.soft.known = false;
    }
    return resolved;
}

}  // namespace rdmactl::memlock
