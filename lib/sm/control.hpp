// One change to our opensm instances. systemd runs opensm; this asks it to, and then checks the
// result on the fabric.
#pragma once

#include "sm/pkeys.hpp"
#include "sm/status.hpp"

namespace rdmactl::sm {

inline constexpr Duration poll_interval = 100ms;
// For a master to notice that it is outranked, or a new one to reach our port.
inline constexpr Duration election_limit = 30s;

class Control {
  public:
    static Result<Control> begin(const Call& call, bool dry_run = false);

    // starting.cpp
    Result<api::SmReply> start(const api::SmStartRequest& request, Occasion occasion,
                               Consent consent);
    Result<api::SmReply> restart(const api::SmStartRequest& request);
    // Starts a suspended instance again, with the same priority and role.
    Result<api::SmReply> resume(const std::string& name);
    // Fails if an instance that runs now could not be started again.
    Result<> check_restartable();

    // running.cpp
    Result<api::SmReply> stop(const api::SmStopRequest& request);
    // Stops one instance while the stack restarts.
    Result<api::SmReply> suspend(const std::string& name);
    Result<api::SmReply> sweep(const Strings& names);
    Result<api::SmReply> apply_priority(const std::string& name);
    PendingChanges pending_changes();

  private:
    Control(const Call& call, host::Systemd systemd, Units units, bool dry_run);

    Strings instances() const;
    const host::Port* port_of(const std::string& guid) const;
    bool is_up(const std::string& guid) const { return is_running(units_, guid); }
    Result<mad::Fabric*> open(const host::Port& port);
    std::optional<api::Manager> running_manager(const std::string& guid);
    bool is_master(const std::string& guid);
    SmOverrides overrides_for_return(const std::string& guid);
    // Also checks partitions.conf, and notes its warnings.
    Result<Settings> settings_for(const host::Port& port);
    Result<> clear(const Instance& instance);
    Result<> halt(const std::string& guid);
    // `done` is "Started", and `planned` "start".
    void note_change(std::string_view done, std::string_view planned, std::string_view what);
    api::SmReply reply(const std::vector<host::Port>& ports);

    Result<std::vector<host::Port>> choose(const Strings& names) const;
    void await_any_link();
    Result<> admit(const host::Port& port, const Settings& settings, const SmOverrides& overrides);
    // `consent` is absent if the partitions have been admitted already.
    Result<> launch(const host::Port& port, const Settings& settings, const SmOverrides& overrides,
                    Occasion occasion, std::optional<Consent> consent);
    Result<> admit_partitions(const host::Port& port, const Settings& settings, int priority,
                              Consent consent);
    Result<> restart_on(const host::Port& port, const api::SmStartRequest& request);
    Result<> confirm(const host::Port& port, std::optional<int> priority);
    Result<api::Manager> await_role(const host::Port& port, const Instance& instance);

    // Fails if ours is the master, and its heir is known to have other partitions.
    Result<> check_heir_of(const std::string& guid, const Strings& leaving);
    Result<api::SmReply> halt_all(Strings guids);
    void await_successor(const host::Port& port, const api::Manager& ours);
    std::optional<int> new_priority(const std::string& guid) const;
    Result<> reread(const host::Port& port, const Settings& settings, int priority);
    Result<> set_priority(const host::Port& port, const Settings& settings, int priority);
    Result<> sweep_from(const host::Port& port);

    const Call& call_;
    Deadline waits_;
    host::Systemd systemd_;
    Units units_;  // as the call found them, less those that it has stopped
    std::vector<host::Port> ports_;
    std::map<std::string, mad::Fabric> fabrics_;
    api::SmReply outcome_;
};

}  // namespace rdmactl::sm
