// How much of the daemon one caller may occupy.
#pragma once

#include <sys/types.h>

#include <algorithm>

#include "base/deadline.hpp"

namespace rdmactl::daemon {

inline constexpr size_t max_connections = 128;
inline constexpr size_t max_connections_per_user = 16;
inline constexpr size_t kept_for_root = 32;
// For a client to deliver a request, and to take a reply.
inline constexpr Duration client_timeout = 10s;

// Whether `uid` may have one more of `what`, given who holds the existing ones.
inline Result<> admit(uid_t uid, const std::vector<uid_t>& holders, std::string_view what) {
    const auto held_by = [&holders](uid_t one) {
        return static_cast<size_t>(std::count(holders.begin(), holders.end(), one));
    };
    const auto busy = [what](size_t bound, std::string_view whose) {
        return fail(Code::busy, strf("rdmactld is busy: it allows {} {} {}", bound, what, whose),
                    "Try again in a moment.");
    };
    if (holders.size() >= max_connections) return busy(max_connections, "in all");
    if (uid == 0) return {};
    if (held_by(uid) >= max_connections_per_user)
        return busy(max_connections_per_user, "for one user");
    if (holders.size() - held_by(0) >= max_connections - kept_for_root)
        return busy(max_connections - kept_for_root, "for users other than root");
    return {};
}

}  // namespace rdmactl::daemon
