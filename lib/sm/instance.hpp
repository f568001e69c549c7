// One opensm of ours: its unit, its files and its log.
#pragma once

#include "base/files.hpp"
#include "base/json.hpp"
#include "host/systemd.hpp"
#include "sm/settings.hpp"

namespace rdmactl::sm {

// What the command line asked for. It holds for restarts after a crash, until `sm stop`.
// Its stored name is that of the first release, as an upgrade leaves opensm running.
struct SmOverrides {
    std::optional<int> priority;
    bool force = false;
    std::optional<std::string> configured;  // SM_PRIORITY at that time; a later change of it wins
    RDMACTL_FIELDS(Wishes, priority, force, configured)

    std::optional<int> priority_under(const config::Config& config) const {
        const auto& now = config.text(config::Key::sm_priority);
        return now.empty() || configured.value_or(now) == now ? priority : std::nullopt;
    }
};

// `sm stop` was asked for, so the arrival of a device must not start it again.
struct Stopped {
    RDMACTL_FIELDS(Stopped, )
};

// How to start it again when the stack restarts.
struct Suspended {
    SmOverrides wishes;  // the stored name
    RDMACTL_FIELDS(Suspended, wishes)
};

// The unit need not compare the partitions with the ports: the daemon has just done so, or opensm
// ran a moment ago and only comes back.
struct Admitted {
    int64_t until_s = 0;  // since the boot
    RDMACTL_FIELDS(Admitted, until_s)

    static Admitted from_now();
    bool holds() const;
};

// What the unit's stop has found out about the heir's partitions.
struct HandedOver {
    Findings findings;
    RDMACTL_FIELDS(HandedOver, findings)
};

// The run of opensm that the unit has prepared.
struct Run {
    std::string binary;
    int priority = 0;
    uint64_t log_start = 0;
    RDMACTL_FIELDS(Run, binary, priority, log_start)
};

class Instance {
  public:
    Instance(Root root, std::string guid) : root_(std::move(root)), guid_(std::move(guid)) {}

    const std::string& guid() const { return guid_; }
    std::string unit() const { return strf("rdmactl-opensm@{}.service", guid_); }
    std::string conf_file() const { return runtime_file("opensm.conf"); }
    std::string log_file() const;
    std::string cache_directory() const { return config::opensm_cache(guid_); }

    // Notes in /run, one of each type, through which the unit and the daemon talk. They are
    // root's alone, for they hold values of rdma.conf.
    template <class Note>
    Result<> leave(const Note& note) const {
        return root_.replace(runtime_file(Note::type_name), to_json(note), private_mode);
    }
    template <class Note>
    std::optional<Note> find() const {
        const auto note = from_json<Note>(root_.read(runtime_file(Note::type_name)).value_or(""));
        return note ? std::optional(*note) : std::nullopt;
    }
    template <class Note>
    Result<> discard() const {
        return root_.remove(runtime_file(Note::type_name));
    }
    Result<> forget() const;  // all but Suspended, which a stop that is killed must not lose

    // Keeps why opensm ended, or did not start. Anyone may read the note Error, so that has the
    // cause only if anyone may read the files that it can quote.
    Result<> record_failure(const Error& error) const;
    // With its cause, for root.
    std::optional<Error> failure() const;

    Result<> write_conf(const Settings& settings, int priority) const;
    // What the last opensm was given, unless it was stopped.
    std::optional<config::OpensmConf> last_conf() const;
    // What that opensm would apply at its next sweep.
    Result<config::Partitions> partitions() const;
    bool key_has_changed(const Settings& settings) const;
    // Takes over the LIDs and keys of the distribution's opensm, if it ran here after ours did.
    Result<> adopt_cache() const;

    uint64_t log_size() const;
    // The lines of the run that the unit last prepared.
    Strings log_of_run() const { return log_since(find<Run>().value_or(Run{}).log_start); }
    // The lines written since the log was `offset` long; of very many, the last.
    Strings log_since(uint64_t offset) const;

  private:
    std::string runtime_file(std::string_view name) const;

    Root root_;
    std::string guid_;
};

using Units = host::OpensmUnits;

// Whether opensm itself runs, and not only its unit.
inline bool is_running(const Units& units, const std::string& guid) {
    return units.contains(guid) && units.at(guid).sub_state == "running";
}

inline bool has_failed(const Units& units, const std::string& guid) {
    return units.contains(guid) && units.at(guid).active_state == "failed";
}

inline Remedy restart_command(const std::string& guid, std::string_view options = {}) {
    return fix_until_reboot(strf("rdmactl sm restart --port {}{}", guid, options), Jobs::disturbed);
}

// The GUIDs that have a log.
Strings logged_guids(const Root& root);

// Whether the last sweep in the log rejected partitions.conf, and so dropped every partition.
bool dropped_partitions(const Strings& log);

// Why opensm ended, from its log, since its exit status is 0 even when it fails.
// `how` is a phrase such as "exited with status 0".
Error explain_end(const std::string& guid, std::string_view how, const Strings& log);

}  // namespace rdmactl::sm
