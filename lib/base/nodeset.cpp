#include "base/nodeset.hpp"

#include <algorithm>
#include <set>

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

bool is_host_name(std::string_view name) {
    const auto allowed = [](unsigned char c) {
        return isalnum(c) != 0 || contains(std::string_view("_-.:"), static_cast<char>(c));
    };
    return !name.empty() && name.size() <= 255 && name[0] != '-' &&
           std::ranges::all_of(name, allowed);
}

}  // namespace rdmactl
