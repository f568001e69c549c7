// The same bytes as a limits file in every dialect, as a profile script, and as LimitMEMLOCK=.

#include <cstdlib>

#include "memlock/profile.hpp"
#include "memlock/rules.hpp"
#include "memlock/units.hpp"

using namespace rdmactl;
using namespace rdmactl::memlock;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    const auto start = Limit::of(old_default, new_default, {"the parent"});
    const User users[] = {{{"root", 0, 0, {0}}, {"root"}}, {{"a", 1, 2, {2, 3}}, {"a", "b"}}};
    for (const auto version : {PamVersion::v1_5_2, PamVersion::v1_6_0, PamVersion::v1_6_1}) {
        const Dialect dialect{version, version != PamVersion::v1_6_0};
        LimitsFile file;
        parse_limits("/f", text, dialect, file);
        for (const auto& user : users) {
            const auto [soft, hard] = resolve(file.rules, user, dialect, start, start).limit;
            if (soft.bytes > hard.bytes) std::abort();
        }
        // The line that a remedy writes must itself be read as it seems.
        for (const auto& misread : file.misreads) {
            if (misread.mended.empty()) continue;
            LimitsFile mended;
            parse_limits("/f", misread.mended, {}, mended);
            if (mended.rules.size() != 1 || !mended.misreads.empty()) std::abort();
        }
    }
    if (const auto [soft, hard] = after_profile(start, parse_script("/f", text));
        soft.bytes > hard.bytes || hard.bytes > start.hard.bytes)
        std::abort();
    if (const auto limit = parse_unit_limit(text); limit && limit->soft.bytes > limit->hard.bytes)
        std::abort();
    return 0;
}
