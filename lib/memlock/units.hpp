// LimitMEMLOCK= as systemd reads it from its files. systemd itself tells the value but not the
// line, and cannot be asked about an image or about an edit that it has not loaded.
#pragma once

#include "memlock/limit.hpp"

namespace rdmactl::memlock {

struct UnitConfig {
    std::string name;    // with any alias resolved
    bool found = false;  // it has a unit file, and is not masked
    Limit limit;
    bool is_default = true;  // no line of its own sets the limit
    Strings overrides;
    std::vector<Misread> misreads;
    std::string pam_name;
    std::string user;
    std::optional<Place> privileged;  // an ExecStart=+, for which systemd sets no limit
};

// "infinity", "64M", "1G 512M" or "SOFT:HARD". Nothing for what systemd would ignore.
std::optional<Limit> parse_unit_limit(std::string_view value, const Place& place = {});

// What a service gets when no file says otherwise, as far as files can tell.
Limit built_in_default(const Root& root);
UnitConfig read_manager(const Tree& tree, const Limit& built_in);
UnitConfig read_unit(const Tree& tree, const std::string& name, const Limit& fallback);

// A value as a unit file wants it.
std::string unit_value(Bytes bytes);

}  // namespace rdmactl::memlock
