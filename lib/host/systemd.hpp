// The service manager, over sd-bus.
#pragma once

#include <sys/types.h>

#include "base/files.hpp"

struct sd_bus;
struct sd_bus_message;

namespace rdmactl::host {

struct Unit {
    std::string name;
    std::string load_state;    // "loaded", "not-found", "masked", ...
    std::string active_state;  // "active", "inactive", "failed", "activating", ...
    std::string sub_state;
    std::string job;  // "start", "stop", ..., or empty

    RDMACTL_FIELDS(Unit, name, load_state, active_state, sub_state, job)

    bool exists() const { return load_state != "not-found"; }
    bool running() const { return active_state != "inactive" && active_state != "failed"; }
};

// A setting such as SystemCallFilter=, with its groups spelt out.
struct NameFilter {
    bool is_allow_list = false;
    Strings names;

    bool denies(std::string_view name) const { return contains(names, name) != is_allow_list; }
};

RDMACTL_ENUM(Job, start, stop, reload)

// Refuses what cannot be a unit's name, and adds ".service" where there is no suffix.
Result<std::string> unit_name(std::string_view name);

class Systemd {
  public:
    // Every later call ends by this deadline too.
    static Result<Systemd> connect(Deadline deadline);

    Result<Unit> unit(const std::string& name);
    // The units in memory that match any of the shell patterns.
    Result<std::vector<Unit>> units(const Strings& patterns);
    bool shutting_down();
    bool is_booting();

    // Properties of a unit, whichever of its interfaces has them; an empty name is the manager.
    Result<std::string> text(const std::string& unit, const char* property);
    Result<Strings> texts(const std::string& unit, const char* property);
    Result<int64_t> number(const std::string& unit, const char* property);  // infinity is -1
    Result<NameFilter> filter(const std::string& unit, const char* property);
    Result<bool> has_entries(const std::string& unit, const char* property);  // of any array

    // Queues a job and waits for its end.
    Result<> run(Job job, const std::string& unit);
    Result<> enqueue(Job job, const std::string& unit);
    Result<> signal(const std::string& unit, int number);  // to its main process
    void reset_failed(const std::string& unit);
    Result<> set_enabled(const std::string& unit, bool enabled);
    Result<> reload();

  private:
    static void close_bus(sd_bus* bus);
    static void unref(sd_bus_message* message);
    using Message = Owned<sd_bus_message, unref>;

    explicit Systemd(Deadline deadline) : deadline_(deadline) {}
    Result<Message> manager_call(const char* method);
    Result<Message> send(const Message& call);
    // Calls a method of the manager, with arguments as sd_bus_message_append() takes them.
    template <class... Args>
    Result<Message> ask(const char* method, const char* signature, Args... args);
    // False if the deadline came first.
    Result<bool> process_until(const std::function<bool()>& holds);
    Result<Message> property(const std::string& unit, const char* name);
    Result<std::vector<Unit>> list(const char* method, bool with_states, const Strings& names);
    Result<std::string> queue(Job job, const std::string& unit);

    Owned<sd_bus, close_bus> bus_;
    Deadline deadline_;
};

// Our opensm units that are running or have failed, by port GUID.
using OpensmUnits = std::map<std::string, Unit>;
Result<OpensmUnits> opensm_units(Systemd& systemd);

// Fails if one of these units, or of the daemon's, is masked and so would not start at boot.
Result<> require_unmasked(const Root& root, Strings units);

}  // namespace rdmactl::host
