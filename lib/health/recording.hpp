// What the recorder has seen since the stack started. lib/monitor writes it, and the rules read it.
#pragma once

#include "health/moment.hpp"
#include "host/counters.hpp"

namespace rdmactl::health {

inline constexpr const char* recorder_directory = "/run/rdmactl/recorder";
inline constexpr uint64_t drops_that_flap = 3;
// For how long `doctor` mentions trouble that has ended.
inline constexpr int64_t recent_s = 3600;

struct PortHistory {
    std::string device;
    int port = 0;
    bool active = false;
    bool dropped = false;     // it has been active, and is not now
    bool has_worked = false;  // it has had all that it needs, an address too
    uint64_t drops = 0;
    Recent recent_drops;  // only those that count towards a flap
    std::map<std::string, Recent> recent_errors;
    bool counts_fec = false;
    RDMACTL_FIELDS(PortHistory, device, port, active, dropped, has_worked, drops, recent_drops,
                   recent_errors, counts_fec)

    // Forgets the drops and errors that are too old to count.
    void expire(Moment now);
    bool is_flapping() const { return recent_drops.total() >= drops_that_flap; }
    // The counters that have risen within the window, and by how much.
    host::Counters recent_rises() const;
    // Those that have risen too much.
    host::Counters excessive_errors() const;
};

struct EndedTrouble {
    std::string message;
    int64_t began = 0;
    int64_t ended = 0;
    RDMACTL_FIELDS(EndedTrouble, message, began, ended)
};

struct Recording {
    double stopped_s = 0;  // as the stack's marker had it when this recording began
    std::string network_namespace;
    std::map<std::string, PortHistory> ports;  // by DEVICE/N
    std::optional<EndedTrouble> last_trouble;
    RDMACTL_FIELDS(Recording, stopped_s, network_namespace, ports, last_trouble)
};

// Nothing if there is none since the stack last started. Anyone may read it.
std::optional<Recording> load_recording(const Root& root);
Result<> save_recording(const Root& root, const Recording& recording);

}  // namespace rdmactl::health
