// The limit that a login gets: PAM stacks, limits files and starting values, put together.
#pragma once

#include "api/memlock.hpp"
#include "memlock/pam.hpp"

namespace rdmactl::memlock {

// Named to come after the files of any package, even those with no number, such as audio.conf.
inline constexpr const char* our_limits_file = "/etc/security/limits.d/zz-rdmactl.conf";

// A way of logging in.
struct LoginPath {
    std::string service;
    PamStack stack;
    Limit inherited;            // before PAM runs
    bool bypasses_pam = false;  // sshd without UsePAM

    bool applies_limits() const { return !stack.calls.empty() && !bypasses_pam; }
};

// Users for whom a line decides the limit.
struct AffectedUsers {
    std::string label;
    Domain domain;
    Resolved resolved;
};

class Logins {
  public:
    enum class Extent { all, up_to_main };

    // `service_default` is what systemd gives sshd and getty unless their units say otherwise.
    static Result<Logins> read(const Tree& tree, const Limit& service_default,
                               Extent extent = Extent::all);

    const Dialect& dialect() const { return dialect_; }
    const Users& users() const { return users_; }
    // Those of sshd, login and su that this host has.
    const std::vector<LoginPath>& login_paths() const { return login_paths_; }
    // The first that applies limits, or else one that would.
    const LoginPath& main() const { return main_; }
    const LimitsFiles& files() const { return files_.at(main_.stack.calls.back().conf); }

    // The user to check for a caller who names none.
    User subject(uid_t caller) const;
    Resolved resolve(const User& user) const { return resolve(main_, user); }
    // The path must be one of ours, or have been through prepare().
    Resolved resolve(const LoginPath& login_path, const User& user) const;
    Result<> prepare(const LoginPath& login_path);

    // Who, among the users in `within`, is named by a line that does not give [least, most].
    std::vector<AffectedUsers> exceptions(const Domain& within, Bytes least, Bytes most) const;
    // A user who stands for all those of a domain.
    std::optional<User> example_of(const Domain& domain) const;
    // What to do so that a login of the user gets at least `need`.
    Remedy remedy(const User& user, Bytes need) const;

  private:
    explicit Logins(const Tree& tree)
        : tree_(tree), dialect_(detect_dialect(tree.root)), users_(tree.root) {}

    const Limit& start(const PamOptions& options, const Limit& inherited) const;

    Tree tree_;
    Dialect dialect_;
    Users users_;
    Limit pid1_;
    std::vector<LoginPath> login_paths_;
    LoginPath main_;
    std::map<std::string, LimitsFiles> files_;  // by the value of conf=
};

api::LoginLimit describe(const User& user, const Resolved& resolved);
// Why that way of logging in ignores limits.conf.
Error missing_pam_limits(const LoginPath& login_path, const Root& root);

}  // namespace rdmactl::memlock
