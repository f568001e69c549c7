// A port's counters: what each driver calls those that matter, and which rises are too high.
#pragma once

#include <map>

#include "finding/finding.hpp"
#include "host/devices.hpp"

namespace rdmactl::host {

using Counters = std::map<std::string, uint64_t>;

enum class CounterKind {
    link_error,    // the cable or its ends damaged something
    link_drop,     // the link went down
    member_drop,   // one link of a bond went down
    gap_seen,      // a packet before the one that arrived here was lost, anywhere on the path
    gap_reported,  // the other end saw such a gap in what this one sent
    transport_error,
    discard,      // congestion, which is no fault of the link
    pause_storm,  // the adapter could not hand packets to its host, and kept pausing the switch
    pcie_error,
};

// Our name for it, on Ethernet and on InfiniBand.
inline constexpr const char* uncorrectable_blocks = "fec_uncorrectable_blocks";
inline constexpr const char* frame_errors = "rx_crc_errors";
inline constexpr const char* lost_carriers = "carrier_down_count";

// The statistics of a port's interface have this before their names, unless they are known here.
inline constexpr std::string_view netdev_prefix = "netdev_";

// The unit of a threshold: the time over which a rise was measured.
enum class Per {
    second,        // `doctor`
    quarter_hour,  // the recorder
    hour,          // a scan of the fabric
    test,          // a probe or a burn-in, however long it lasts
};

struct CounterWindow {
    Per unit;
    double seconds = 0;             // beyond an hour, the hourly thresholds grow in proportion
    bool between_switches = false;  // the link has no host, whose reboots would drop it
};

struct CounterVerdict {
    Counters excessive;                     // the rises that reach a threshold
    Severity severity = Severity::warning;  // of the worst of them
};

CounterVerdict judge_counters(const Counters& rises, CounterWindow window);
// Whether any rise of this counter could be excessive in such a window.
bool has_threshold(std::string_view name, Per unit);
// The error counters that have stopped at their maximum, and so hide new errors.
Counters full_counters(Counters values);

// Absent for a counter that says nothing about health.
std::optional<CounterKind> kind_of(std::string_view name);
Counters of_kind(Counters counters, CounterKind kind);
// The sum of the counters of one kind.
uint64_t total_of(const Counters& counters, CounterKind kind);
// Whether bad CRCs are the only damage. A cut-through switch passes on the frames that another link
// has damaged, to every host, so they alone never prove this host's cable faulty.
bool may_be_passed_on(const Counters& rises);
inline constexpr const char* passed_on_remedy =
    "Look for the port that receives errors on the switch. If none does, replace this cable.";
// By whichever counters of sent packets the driver has.
uint64_t packets_sent(const Counters& counters);
// Whether packets_sent() goes by this one.
bool counts_sent_packets(std::string_view name);
// "symbol_error +3, link_downed +1", or `if_none`.
std::string describe_rises(const Counters& rises, std::string_view if_none = "none");

// counters/ and hw_counters/ together.
Counters read_counters(const Root& root, const Port& port);
// Only the known ones, as each read may go to the firmware, and those of the port's interface.
Counters read_health_counters(const Root& root, const Port& port);
using CounterFilter = bool (*)(std::string_view name);
// Those of sysfs and of ethtool that the filter takes. ethtool takes dozens of firmware commands.
Counters read_chosen_counters(const Root& root, const Port& port, CounterFilter is_wanted);
// All known ones, with those that only ethtool gives, and any others that `also` takes.
Counters read_all_health_counters(const Root& root, const Port& port, CounterFilter also = nullptr);
// Those that have grown, and by how much. One that went down was reset, and counts from zero.
// A link that is training has uncorrectable blocks, so those count only while it has stayed up.
Counters counter_rises(const Counters& before, const Counters& after);

}  // namespace rdmactl::host
