// The limit of a service: as its files say, as systemd has loaded it, and as its process has it.
#pragma once

#include "host/systemd.hpp"
#include "memlock/logins.hpp"
#include "memlock/process.hpp"
#include "memlock/units.hpp"
#include "varlink/call.hpp"

namespace rdmactl::memlock {

// In a unit's drop-in directory, and in system.conf.d.
inline constexpr const char* our_drop_in = "zz-rdmactl-memlock.conf";

struct Service : UnitConfig {
    api::ServiceRole role = api::ServiceRole::launcher;
    bool by_pam = false;           // PAMName= lets pam_limits have the last word
    bool jobs_use_pam = false;     // and so does Slurm's UsePAM, but for its jobs alone
    bool others_get_more = false;  // through PAM: a user or group that a line names
    std::optional<Limit> loaded;   // only where systemd has yet to load a change
    std::optional<Process> live;
};

class Services {
  public:
    // On a running host it also asks systemd, but makes do with the files if that fails.
    Services(const Tree& tree, const Call& call);

    const Service& defaults() const { return defaults_; }
    // `user` is whose jobs it starts.
    Result<Service> named(const std::string& unit, Logins& logins, const User& user);
    std::optional<Service> user_manager(const User& user, Logins& logins);
    // The programs on this host that start other people's jobs.
    std::vector<Service> launchers(Logins& logins, const User& user);

  private:
    Service read(const std::string& unit, api::ServiceRole role);
    std::optional<Limit> ask(const std::string& unit, const std::string& property);
    std::optional<Process> visible_process(pid_t pid) const;

    Tree tree_;
    uid_t caller_;
    std::optional<host::Systemd> systemd_;
    Service defaults_;
};

// The real name of the service that a user means.
Result<std::string> find_service(const Tree& tree, const std::string& unit);

api::ServiceLimit describe(const Service& service);
// What to do so that the service, and what it starts from then on, gets at least `need`.
Remedy remedy_for(const Service& service, Bytes need);

std::optional<api::SlurmLimit> read_slurm(const Root& root);

}  // namespace rdmactl::memlock
