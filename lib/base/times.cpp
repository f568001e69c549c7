#include "base/times.hpp"

#include <ctime>

namespace rdmactl {
namespace {

constexpr int64_t seconds_in_a_day = 86400;
// The end of the year 9999, which keeps all arithmetic on times far from overflow.
constexpr int64_t last_time = 253'402'300'799;

std::optional<double> parse_age(std::string_view text) {
    constexpr std::pair<std::string_view, double> units[] = {
        {"s sec secs second seconds", 1},
        {"m min mins minute minutes", 60},
        {"h hr hrs hour hours", 3600},
        {"d day days", seconds_in_a_day},
        {"w week weeks", 7 * seconds_in_a_day}};
    if (text.starts_with('-')) text.remove_prefix(1);
    if (text.ends_with("ago")) text.remove_suffix(3);
    const auto digits = std::min(text.find_first_not_of("0123456789."), text.size());
    const auto number = parse_decimal(text.substr(0, digits));
    const auto unit = trim(text.substr(digits));
    for (const auto& [names, seconds] : units)
        if (number && (unit.empty() || contains(split(names), unit))) return *number * seconds;
    return std::nullopt;
}

std::tm local_midnight(time_t when) {
    std::tm parts{};
    localtime_r(&when, &parts);
    return {
        .tm_mday = parts.tm_mday, .tm_mon = parts.tm_mon, .tm_year = parts.tm_year, .tm_isdst = -1};
}

std::optional<int64_t> parse_date(const std::string& text, int64_t now) {
    for (const auto* const format : {"%Y-%m-%d %H:%M:%S", "%Y-%m-%dt%H:%M:%S", "%Y-%m-%d %H:%M",
                                     "%Y-%m-%dt%H:%M", "%Y-%m-%d", "%H:%M:%S", "%H:%M"}) {
        auto parts = local_midnight(now);
        const char* const end = strptime(text.c_str(), format, &parts);
        if (end == nullptr) continue;
        // Both conversions would make March of the 30th of February.
        if (auto normal = parts; timegm(&normal), normal.tm_mday != parts.tm_mday) break;
        const std::string zone(trim(end));
        if (zone == "z" || zone == "utc") return timegm(&parts);
        if (std::tm offset{}; const char* const rest = strptime(zone.c_str(), "%z", &offset))
            if (*rest == '\0') return timegm(&parts) - offset.tm_gmtoff;
        // As local_time() prints it.
        if (const auto when = mktime(&parts); zone.empty() || zone == to_lower(parts.tm_zone))
            return when;
    }
    return std::nullopt;
}

std::optional<int64_t> parse_any_time(const std::string& text, int64_t now) {
    constexpr int64_t too_long_for_an_age = 1'000'000'000;
    if (text == "now") return now;
    if (text == "today" || text == "yesterday") {
        auto parts = local_midnight(now);
        if (text == "yesterday") --parts.tm_mday;
        return mktime(&parts);
    }
    if (text.starts_with('@')) return parse_int<int64_t>(text.substr(1, text.find('.') - 1));
    if (const auto number = parse_decimal(text); number >= too_long_for_an_age)
        return static_cast<int64_t>(std::min<double>(*number, last_time + 1));
    if (const auto age = parse_age(text))
        return static_cast<int64_t>(std::max(0.0, static_cast<double>(now) - *age));
    return parse_date(text, now);
}

}  // namespace

Result<int64_t> parse_time(std::string_view text, int64_t now) {
    if (const auto when = parse_any_time(to_lower(trim(text)), now); when >= 0 && when <= last_time)
        return *when;
    return fail(Code::usage, strf("'{}' is not a time", text),
                "Write one such as 2h, yesterday, 14:30 or '2026-01-31 14:30'.");
}

std::string format_duration(double seconds) {
    if (seconds < 120) return strf("{:.0f} s", seconds);
    if (seconds < 7200) return strf("{:.0f} minutes", seconds / 60);
    return seconds < 3 * seconds_in_a_day ? strf("{:.0f} hours", seconds / 3600)
                                          : strf("{:.0f} days", seconds / seconds_in_a_day);
}

}  // namespace rdmactl
