// Points and lengths of time, as people type and read them.
#pragma once

#include "base/text.hpp"

namespace rdmactl {

// Gives seconds since 1970. It takes "2h", "-2h" and "2 hours ago"; "now", "today" and
// "yesterday"; "2026-01-31", "14:30" and "2026-01-31T14:30:05", in local time unless "Z", "UTC" or
// an offset follows; and "@1769869805".
Result<int64_t> parse_time(std::string_view text, int64_t now);

// "4 s", "12 minutes", "3 hours", "9 days".
std::string format_duration(double seconds);

}  // namespace rdmactl
