// Splitting, parsing and escaping text.
#pragma once

#include <algorithm>
#include <charconv>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/error.hpp"

namespace rdmactl {

using Strings = std::vector<std::string>;

inline constexpr std::string_view white_space = " \t\r\n\v\f";

std::string_view trim(std::string_view text, std::string_view junk = white_space);
// The non-empty pieces between any of the separators.
Strings split(std::string_view text, std::string_view separators = white_space);
// Lines without their "\n". Empty ones are kept, so the index gives the line number.
std::vector<std::string_view> lines_of(std::string_view text);
std::string join(const Strings& pieces, std::string_view separator = ", ");
std::string replace_all(std::string_view text, std::string_view from, std::string_view to);
std::string to_lower(std::string_view text);
// "1 port", "2 ports".
std::string count_of(size_t count, std::string_view noun);
// Orders digit runs by value: mlx5_2 before mlx5_10.
bool natural_less(const std::string& a, const std::string& b);
// How many letters must be put in, taken out or replaced to make one of the other.
size_t edit_distance(std::string_view a, std::string_view b);
// The candidate with the fewest edits from `word`, ignoring case.
std::string nearest(std::string_view word, const Strings& candidates);

template <class Range, class Value>
bool contains(const Range& range, const Value& value) {
    for (const auto& element : range)
        if (element == value) return true;
    return false;
}

template <class T>
void append(std::vector<T>& to, std::vector<T> more) {
    for (auto& element : more) to.push_back(std::move(element));
}

// Appends the value unless it is there already, and says whether it did.
template <class T, class Value>
bool add_new(std::vector<T>& to, const Value& value) {
    if (contains(to, value)) return false;
    to.emplace_back(value);
    return true;
}

// Appends those of `more` whose key is not there yet.
template <class T, class KeyOf = std::identity>
void add_all_new(std::vector<T>& to, const std::vector<T>& more, KeyOf key_of = {}) {
    for (const auto& one : more)
        if (std::ranges::find(to, std::invoke(key_of, one), key_of) == to.end()) to.push_back(one);
}

// The elements that have the same key, in the order in which each key first comes.
template <class T, class KeyOf>
std::vector<std::vector<T>> grouped(const std::vector<T>& elements, KeyOf key_of) {
    std::vector<std::vector<T>> groups;
    std::map<decltype(key_of(elements[0])), size_t> indexes;
    for (const auto& element : elements) {
        const auto [entry, is_new] = indexes.emplace(key_of(element), groups.size());
        if (is_new) groups.emplace_back();
        groups[entry->second].push_back(element);
    }
    return groups;
}

inline bool mentions(std::string_view text, std::string_view part) {
    return text.find(part) != std::string_view::npos;
}

// The whole text as an integer. Base 16 allows a leading 0x.
template <class Integer>
std::optional<Integer> parse_int(std::string_view text, int base = 10) {
    if (base == 16 && (text.starts_with("0x") || text.starts_with("0X"))) text.remove_prefix(2);
    Integer value{};
    const char* const first = text.data();
    const auto [end, error] = std::from_chars(first, first + text.size(), value, base);
    if (error != std::errc{} || end != first + text.size()) return std::nullopt;
    return value;
}

// In decimal, or in hexadecimal after 0x.
template <class Integer>
std::optional<Integer> parse_number(std::string_view text) {
    return parse_int<Integer>(text, text.starts_with("0x") || text.starts_with("0X") ? 16 : 10);
}

// A finite, non-negative decimal number.
std::optional<double> parse_decimal(std::string_view text);

// Sizes are bytes, and -1 is no limit.
inline constexpr int64_t unlimited = -1;
// "unlimited", "64G", "512MiB", "1.5 TB", all in powers of 1024. A bare number is refused, because
// limits.conf would read it as KiB and systemd as bytes.
Result<int64_t> parse_size(std::string_view text);
std::string format_size(int64_t bytes);

// "10", "2.5s", "500ms", "5min", "1h"; a bare number is seconds.
Result<double> parse_seconds(std::string_view text);
// The same units; a bare number is microseconds.
Result<double> parse_microseconds(std::string_view text);

// Escapes control characters, direction overrides and invalid UTF-8 as \xNN, for a terminal or log.
std::string printable(std::string_view text);
// One word for any shell, with every byte as it is. For text that goes straight to a shell or a
// file.
std::string single_quote(std::string_view word);
// One shell word, for a command that is shown. Bytes that a terminal or JSON would get escaped are
// written as $'\ooo', so the command still works when it is copied.
std::string shell_quote(std::string_view word);
// Text for an element or a quoted attribute of a web page.
std::string html_text(std::string_view text);

}  // namespace rdmactl
