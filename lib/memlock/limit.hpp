// A limit together with what decided it, and the files that it is read from.
#pragma once

#include <map>

#include "base/files.hpp"
#include "finding/finding.hpp"

namespace rdmactl::memlock {

inline constexpr auto npos = std::string_view::npos;

// As in the kernel, no limit is the largest value, so limits compare as plain numbers.
using Bytes = uint64_t;
inline constexpr Bytes infinite = UINT64_MAX;
inline constexpr Bytes kib = 1024;
// The kernel's own limit before and since Linux 5.16.
inline constexpr Bytes old_default = 64 * kib;
inline constexpr Bytes new_default = 8 * kib * kib;

inline int64_t to_size(Bytes bytes) {
    return bytes > INT64_MAX ? unlimited : static_cast<int64_t>(bytes);
}

// A line of a file. Where no line is involved, `line` is 0 and `file` is a description.
struct Place {
    std::string file;
    int line = 0;

    std::string text() const { return line == 0 ? file : strf("{}:{}", file, line); }
    // The command that applies a sed action to this line.
    std::string sed(std::string_view action) const;
    std::string comment_out() const { return sed("s/^/#/"); }
    bool operator==(const Place&) const = default;
};

struct Bound {
    Bytes bytes = infinite;
    Place place;
    bool known = true;  // if not, `bytes` is only the most that it can be

    std::optional<int64_t> size() const {
        return known ? std::optional(to_size(bytes)) : std::nullopt;
    }
    std::string text() const;
};

struct Limit {
    Bound soft;
    Bound hard;

    static Limit of(Bytes soft, Bytes hard, const Place& place) {
        return {{soft, place}, {hard, place}};
    }
    // For a default that only a running host could tell. It is known only to be finite.
    static Limit unknown_default(const std::string& source) {
        const Bound bound{infinite - 1, {source}, false};
        return {bound, bound};
    }
    bool same_as(const Limit& other) const {
        return soft.bytes == other.soft.bytes && hard.bytes == other.hard.bytes;
    }
};

// A line that its reader skips, or takes to mean something else.
struct Misread {
    Place place;
    std::string problem;
    std::string mended;  // the line as it was meant, where that is clear

    Error error() const;
};

// The exact size as `memlock set` takes it: "unlimited", "64G".
std::string size_argument(Bytes bytes);
// `rdmactl memlock set`, with the option unless the name is empty.
Remedy set_limit_fix(Bytes size, const char* option = "", const std::string& name = {});

// `pid` is shell text that gives the process.
Remedy raise_live_limit(std::string_view pid, Bytes need);

// A root as it will be once some edits are made, so that a dry run resolves like a real one.
struct Tree {
    Root root;
    std::map<std::string, std::optional<std::string>> edits;  // no content is a removal

    Result<std::string> read(const std::string& path) const;
    // The paths of *.conf in all the directories, by name. The first of one name hides the rest.
    Strings drop_ins(const Strings& directories) const;
};

}  // namespace rdmactl::memlock
