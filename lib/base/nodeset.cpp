#include "base/nodeset.hpp"

#include <algorithm>
#include <cmath>
#include <set>
#include <utility>

namespace rdmactl {
namespace {

constexpr std::string_view digits = "0123456789";
constexpr size_t max_digits = 9;

// Shorter first, so that "9" comes before "10", and "09" before "10" too.
using Numbers = std::set<std::pair<size_t, std::string>>;

bool follows(const std::string& first, const std::string& last, const std::string& next) {
    const size_t width = first[0] == '0' ? first.size() : 0;
    return next == strf("{:0>{}}", parse_int<int>(last).value_or(0) + 1, width);
}

std::string ranges_of(const Numbers& numbers) {
    Strings ranges;
    for (auto at = numbers.begin(); at != numbers.end();) {
        const auto first = at->second;
        auto last = first;
        for (++at; at != numbers.end() && follows(first, last, at->second); ++at) last = at->second;
        ranges.push_back(first == last ? first : strf("{}-{}", first, last));
    }
    return numbers.size() == 1 ? ranges[0] : strf("[{}]", join(ranges, ","));
}

// "001-064/2,70"
Result<Strings> expand_ranges(std::string_view ranges, size_t most) {
    Strings numbers;
    for (const auto& range : split(ranges, ", ")) {
        const auto slash = range.find('/');
        const auto ends = range.substr(0, slash);
        const auto first_text = ends.substr(0, ends.find('-'));
        const auto first = parse_int<uint32_t>(first_text);
        const auto last = parse_int<uint32_t>(ends.substr(ends.find('-') + 1));
        const auto step =
            slash == std::string::npos ? 1U : parse_int<uint32_t>(range.substr(slash + 1));
        if (!first || !last || *last < *first || step.value_or(0) == 0 ||
            first_text.size() > max_digits)
            return fail(Code::usage,
                        strf("'{}' is not a range such as 01-64", range.substr(0, 60)));
        for (uint64_t number = *first; number <= *last && numbers.size() <= most; number += *step)
            numbers.push_back(strf("{:0>{}}", number, first_text.size()));
    }
    if (numbers.empty()) return fail(Code::usage, "there is nothing between the brackets");
    return numbers;
}

double count_numbers(std::string_view ranges) {
    double count = 0;
    for (const auto& range : split(ranges, ",")) {
        const auto parts = split(range, "-/ ");
        const auto part = [&parts](size_t index) {
            return index < parts.size() ? parse_decimal(parts[index]).value_or(0) : 0;
        };
        count += 1 + std::floor(std::max(part(1) - part(0), 0.0) / std::max(part(2), 1.0));
    }
    return std::max(count, 1.0);
}

}  // namespace

std::string fold_nodeset(const Strings& hosts) {
    // Only a number at the end is folded: Slurm before 23.11 takes nothing after a bracket.
    std::map<std::string, Numbers> numbered;
    std::set<std::string> plain;
    for (const auto& host : hosts) {
        const size_t start = host.find_last_not_of(digits) + 1;
        const size_t length = host.size() - start;
        if (start == 0 || length == 0 || length > max_digits || mentions(host, ":"))
            plain.insert(host);
        else
            numbered[host.substr(0, start)].emplace(length, host.substr(start));
    }
    Strings parts(plain.begin(), plain.end());
    for (const auto& [prefix, numbers] : numbered) parts.push_back(prefix + ranges_of(numbers));
    std::ranges::sort(parts, natural_less);
    return join(parts, ",");
}

Result<Strings> expand_nodeset(std::string_view text, size_t most) {
    constexpr size_t max_name = 255;
    Strings names;
    while (!(text = trim(text, " \t\n,")).empty()) {
        Strings partial{""};
        while (!text.empty() && !contains(std::string_view(" \t\n,"), text[0])) {
            auto end = text.find_first_of(text[0] == '[' ? "]" : "[ \t\n,");
            if (text[0] == '[' && end == std::string_view::npos)
                return fail(Code::usage, "a bracket is never closed");
            const auto endings = text[0] == '['
                                     ? TRY(expand_ranges(text.substr(1, end++ - 1), most))
                                     : Strings{std::string(text.substr(0, end))};
            text.remove_prefix(std::min(end, text.size()));
            if (names.size() + partial.size() * endings.size() > most)
                return fail(Code::usage, strf("there may be at most {} names", most));
            if (partial[0].size() + endings[0].size() > max_name)
                return fail(Code::usage, strf("a name has at most {} characters", max_name));
            for (const auto& start : std::exchange(partial, {}))
                for (const auto& ending : endings) partial.push_back(start + ending);
        }
        append(names, std::move(partial));
    }
    return names;
}

double count_spelled_names(std::string_view text) {
    constexpr std::string_view separators = " \t\n,!&^";
    double total = 0;
    while (!(text = trim(text, separators)).empty()) {
        double product = 1;
        while (!text.empty() && !contains(separators, text[0])) {
            const size_t end = text[0] == '[' ? std::min(text.find(']'), text.size()) : 1;
            if (text[0] == '[') product *= count_numbers(text.substr(1, end - 1));
            text.remove_prefix(end);
        }
        total += product;
    }
    return total;
}

bool is_host_name(std::string_view name) {
    const auto allowed = [](unsigned char c) {
        return isalnum(c) != 0 || contains(std::string_view("_-.:"), static_cast<char>(c));
    };
    return !name.empty() && name.size() <= 255 && name[0] != '-' &&
           std::ranges::all_of(name, allowed);
}

}  // namespace rdmactl
