// Users as pam_limits sees them: from NSS on a running host, from its own files in an image.
#pragma once

#include "base/account.hpp"
#include "base/files.hpp"

namespace rdmactl::memlock {

// Without a name, it stands for a kind of user rather than for one account.
struct User : Account {
    Strings group_names;

    std::string label() const { return name.empty() ? "an ordinary user" : name; }
};

class Users {
  public:
    explicit Users(const Root& root) : live_(root.is_live()), files_(root) {}

    // By name, or else by number.
    Result<User> find(const std::string& name) const;
    Result<Group> find_group(const std::string& name) const;
    // Those that exist, by what was asked.
    std::map<std::string, Group> find_groups(const Strings& names) const;
    // The next account that useradd would make, in no group that a line could name.
    User ordinary() const;
    // The people in /etc/passwd. A directory service is never enumerated.
    Strings local_people() const;

  private:
    bool live_;
    AccountFiles files_;
};

}  // namespace rdmactl::memlock
