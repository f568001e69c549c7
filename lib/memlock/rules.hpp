// The memlock lines of limits.conf, read and weighed exactly as pam_limits does, quirks included.
#pragma once

#include "memlock/limit.hpp"
#include "memlock/users.hpp"

namespace rdmactl::memlock {

// The releases of Linux-PAM that changed what a limits file means.
//   1.5.2 and older: a missing file fails the session.
//   1.5.3: missing files are skipped.
//   1.6.0: lines have any length, only blanks separate, and the value is the rest of the line.
//   1.6.1 and newer: blanks after the value are dropped.
RDMACTL_ENUM(PamVersion, v1_5_2, v1_5_3, v1_6_0, v1_6_1)

struct Dialect {
    PamVersion version = PamVersion::v1_6_1;
    bool debian = false;  // its patch keeps * and groups from applying to root
    std::string vendor_directory;

    bool starts_from_pid1() const { return debian && version < PamVersion::v1_6_0; }
    std::string text() const;
};

// Whom a line is for.
struct Domain {
    enum class Kind { nobody, everyone, user, uids, group, gid, primary_gids };

    std::string text;
    Kind kind = Kind::nobody;
    uint32_t first = 0;
    uint32_t last = UINT32_MAX;
    // Of a group that was looked up. A directory may know it by several names and spellings.
    std::optional<gid_t> gid;

    static Domain parse(std::string_view text);
    bool covers(const User& user) const;
    // "ordinary users", "alice", "members of hpc", ...
    std::string label() const;
};

struct Rule {
    Place place;
    Domain domain;
    bool soft = false;
    bool hard = false;
    Bytes bytes = 0;

    // A line of just "DOMAIN -", which makes pam_limits set nothing at all.
    bool exempts() const { return !soft && !hard; }
};
using Rules = std::vector<Rule>;

struct LimitsFile {
    Rules rules;
    Rules open_files;  // for nofile, so `bytes` is a count
    std::vector<Misread> misreads;
};

void parse_limits(const std::string& path, std::string_view text, const Dialect& dialect,
                  LimitsFile& into);

struct Resolved {
    Limit limit;
    std::optional<Place> exemption;
    bool capped = false;  // a line sets the soft limit, and the hard one holds it down
    std::vector<const Rule*> overridden;
};

// `start` fills in what no line sets, and `inherited` is what an exempt user keeps.
Resolved resolve(const Rules& rules, const User& user, const Dialect& dialect, const Limit& start,
                 const Limit& inherited);

// A value as limits.conf wants it: KiB, rounded up, or "unlimited".
std::string limits_value(Bytes bytes);

}  // namespace rdmactl::memlock
