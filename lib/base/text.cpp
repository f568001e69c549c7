#include "base/text.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/text_file.hpp"

namespace rdmactl {
namespace {

constexpr auto npos = std::string_view::npos;

struct Quantity {
    std::optional<double> number;
    std::string unit;
};

Quantity split_quantity(std::string_view text) {
    text = trim(text);
    const auto end = std::min(text.find_first_not_of("0123456789."), text.size());
    return {parse_decimal(text.substr(0, end)), to_lower(trim(text.substr(end)))};
}

// The length of the harmless character at the start of `text`, or 0 if there is none.
size_t harmless_prefix(std::string_view text) {
    const auto first = first_character(text);
    const auto in = [&first](char32_t low, char32_t high) {
        return first.point >= low && first.point <= high;
    };
    const bool is_control = in(0, 0x1f) || in(0x7f, 0x9f);
    const bool is_invisible =
        in(0x200b, 0x200f) || in(0x2028, 0x202e) || in(0x2066, 0x2069) || first.point == 0xfeff;
    return is_control || is_invisible ? 0 : first.size;
}

}  // namespace

std::string_view trim(std::string_view text, std::string_view junk) {
    const auto first = text.find_first_not_of(junk);
    if (first == npos) return {};
    return text.substr(first, text.find_last_not_of(junk) - first + 1);
}

Strings split(std::string_view text, std::string_view separators) {
    Strings pieces;
    for (auto start = text.find_first_not_of(separators); start != npos;) {
        const auto end = text.find_first_of(separators, start);
        pieces.emplace_back(text.substr(start, end - start));
        start = text.find_first_not_of(separators, end);
    }
    return pieces;
}

std::vector<std::string_view> lines_of(std::string_view text) {
    std::vector<std::string_view> lines;
    while (!text.empty()) {
        const auto end = text.find('\n');
        lines.push_back(text.substr(0, end));
        text.remove_prefix(end == npos ? text.size() : end + 1);
    }
    return lines;
}

std::string join(const Strings& pieces, std::string_view separator) {
    std::string joined;
    for (const auto& piece : pieces) {
        if (&piece != &pieces.front()) joined += separator;
        joined += piece;
    }
    return joined;
}

std::string replace_all(std::string_view text, std::string_view from, std::string_view to) {
    std::string replaced;
    for (size_t at; !from.empty() && (at = text.find(from)) != std::string_view::npos;
         text.remove_prefix(at + from.size()))
        replaced.append(text.substr(0, at)).append(to);
    return replaced.append(text);
}

std::string to_lower(std::string_view text) {
    std::string lower(text);
    for (char& letter : lower)
        if (letter >= 'A' && letter <= 'Z') letter += 'a' - 'A';
    return lower;
}

std::string count_of(size_t count, std::string_view noun) {
    return strf("{} {}{}", count, noun, count == 1 ? "" : "s");
}

bool natural_less(const std::string& a, const std::string& b) {
    return strverscmp(a.c_str(), b.c_str()) < 0;
}

size_t edit_distance(std::string_view a, std::string_view b) {
    std::vector<std::vector<size_t>> edits(a.size() + 1, std::vector<size_t>(b.size() + 1));
    for (size_t i = 0; i <= a.size(); ++i)
        for (size_t j = 0; j <= b.size(); ++j) {
            auto& least = edits[i][j] = std::max(i, j);
            if (i == 0 || j == 0) continue;
            least = std::min({edits[i - 1][j - 1] + (a[i - 1] == b[j - 1] ? 0 : 1),
                              edits[i - 1][j] + 1, edits[i][j - 1] + 1});
            if (i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1])
                least = std::min(least, edits[i - 2][j - 2] + 1);  // two letters swapped
        }
    return edits.back().back();
}

std::string nearest(std::string_view word, const Strings& candidates) {
    const auto lower = to_lower(word.substr(0, 64));
    std::string best;
    size_t least = SIZE_MAX;
    for (const auto& candidate : candidates) {
        const auto distance = edit_distance(lower, to_lower(candidate));
        if (distance < least) {
            least = distance;
            best = candidate;
        }
    }
    return best;
}

std::optional<double> parse_decimal(std::string_view text) {
    double value = 0;
    const char* const first = text.data();
    const char* const last = first + text.size();
    const auto [end, error] = std::from_chars(first, last, value, std::chars_format::fixed);
    if (error != std::errc{} || end != last || !std::isfinite(value) || value < 0) return {};
    return value;
}

Result<int64_t> parse_size(std::string_view text) {
    const auto [number, unit] = split_quantity(text);
    if (contains(Strings{"unlimited", "infinity", "-1"}, to_lower(trim(text)))) return unlimited;
    if (number && unit.empty()) {
        if (*number == 0) return 0;
        return fail(
            Code::usage,
            strf("the size {} is ambiguous: limits.conf counts KiB and systemd bytes", text),
            strf("Add a unit, as in {0}K, {0}M or {0}G.", trim(text)));
    }
    const auto power = number ? std::string_view("bkmgtp").find(unit[0]) : npos;
    const auto rest = number ? unit.substr(1) : "";
    const bool known_suffix = rest.empty() || (power > 0 && (rest == "b" || rest == "ib"));
    if (power == npos || !known_suffix)
        return fail(Code::usage, strf("'{}' is not a size", text),
                    "Write unlimited, or a number with a unit, as in 64G or 512MiB.");
    const double bytes = std::ldexp(*number, static_cast<int>(10 * power));
    if (bytes >= 0x1p63)
        return fail(Code::usage, strf("the size {} is too large", text), "Write unlimited.");
    return static_cast<int64_t>(std::ceil(bytes));
}

std::string format_size(int64_t bytes) {
    if (bytes < 0) return "unlimited";
    constexpr const char* units[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"};
    int power = 0;
    while (power < 6 && bytes >> (10 * (power + 1)) != 0) ++power;
    const int64_t unit = int64_t{1} << (10 * power);
    if (bytes % unit == 0) return strf("{} {}", bytes / unit, units[power]);
    return strf("{:.1f} {}", static_cast<double>(bytes) / static_cast<double>(unit), units[power]);
}

Result<double> parse_seconds(std::string_view text) {
    constexpr std::pair<std::string_view, double> units[] = {
        {"", 1},      {"s", 1},  {"sec", 1},  {"ns", 1e-9}, {"us", 1e-6}, {"µs", 1e-6},
        {"ms", 1e-3}, {"m", 60}, {"min", 60}, {"h", 3600},  {"d", 86400}};
    const auto [number, unit] = split_quantity(text);
    for (const auto& [name, seconds] : units)
        if (number && unit == name) return *number * seconds;
    return fail(Code::usage, strf("'{}' is not a length of time", text),
                "Write seconds, or a number with a unit, as in 500ms or 5min.");
}

Result<double> parse_microseconds(std::string_view text) {
    if (const auto bare = parse_decimal(trim(text))) return *bare;
    const auto seconds = parse_seconds(text);
    if (!seconds) return fail(Code::usage, strf("'{}' is not a time such as 50us or 2ms", text));
    return *seconds * 1e6;
}

std::string printable(std::string_view text) {
    std::string safe;
    while (!text.empty()) {
        const auto length = harmless_prefix(text);
        if (length > 0)
            safe += text.substr(0, length);
        else if (text[0] == '\t')
            safe += ' ';
        else
            safe += strf("\\x{:02x}", static_cast<unsigned char>(text[0]));
        text.remove_prefix(std::max<size_t>(length, 1));
    }
    return safe;
}

std::string html_text(std::string_view text) {
    std::string safe;
    for (const char c : printable(text))
        safe += contains(std::string_view("<>&\"'"), c) ? strf("&#{};", int{c}) : std::string{c};
    return safe;
}

std::string single_quote(std::string_view word) {
    constexpr std::string_view plain =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+=.,:/@%";
    if (!word.empty() && word.find_first_not_of(plain) == npos) return std::string(word);
    return strf("'{}'", replace_all(word, "'", R"('\'')"));
}

std::string shell_quote(std::string_view word) {
    constexpr char private_use_lead = '\xee';  // of the characters that our JSON uses as escapes
    if (printable(word) == word && !contains(word, private_use_lead)) return single_quote(word);
    std::string quoted = "$'";
    for (const unsigned char byte : word)
        quoted += byte < ' ' || byte > '~' || byte == '\'' || byte == '\\'
                      ? strf("\\{:03o}", byte)
                      : std::string(1, static_cast<char>(byte));
    return quoted + "'";
}

}  // namespace rdmactl
