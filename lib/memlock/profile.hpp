// The `ulimit` commands in the scripts that a login shell runs after PAM. They are read, never run.
#pragma once

#include "base/account.hpp"
#include "memlock/limit.hpp"

namespace rdmactl::memlock {

struct Ulimit {
    Place place;
    char resource = 'l';  // or 'n', for open files
    Bytes value = 0;
    bool soft = true;
    bool hard = true;
    bool conditional = false;  // it may not run for this user
};
using Ulimits = std::vector<Ulimit>;

Ulimits parse_script(const std::string& path, std::string_view text);
// The system's scripts, in the order in which they run.
Ulimits read_profile(const Root& root);
// The user's own scripts, which run after those.
Ulimits read_home_profile(const Root& root, const Account& user, Deadline deadline);

// The limit once the commands that are sure to run have run.
Limit after_profile(Limit limit, const Ulimits& commands, char resource = 'l');

}  // namespace rdmactl::memlock
