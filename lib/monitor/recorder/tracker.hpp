// Turns what has been read of the ports into events. It reads nothing itself.
#pragma once

#include "health/drops.hpp"
#include "health/facts.hpp"
#include "monitor/recorder/timeline.hpp"

namespace rdmactl::monitor {

// After a link has come up, its addresses and IPoIB's carrier may take this long.
inline constexpr double settling_s = 10;

// A device that is being removed looks, for up to this long, like one that has been lent.
inline constexpr double leaving_s = 3;

// What the subnet manager has given an InfiniBand port.
struct Membership {
    int lid = 0;
    int sm_lid = 0;
    std::vector<uint16_t> pkeys;  // without the zeros at the end
    RDMACTL_FIELDS(Membership, lid, sm_lid, pkeys)

    bool operator==(const Membership&) const = default;
};

// A rise of counters that goes on.
struct Episode {
    host::Counters rises;
    Moment last;
    RDMACTL_FIELDS(Episode, rises, last)
};

struct TrackedPort {
    health::PortHistory history;
    std::string identity;  // it outlasts a rename
    std::string netdev;
    std::string pci;
    bool is_present = false;
    bool is_expected = false;  // it has worked, at some time
    bool is_overdue = false;   // it is expected, and has not come up since the recording began
    double up_s = 0;           // the uptime at which its link last came up
    double changed_s = 0;      // and at which it last came up or went down
    int64_t last_drop = 0;
    bool confirms_drops = false;  // its carrier may go without its link; see confirm_drops()
    uint64_t unconfirmed_drops = 0;
    uint64_t physical_drops = 0;  // that the driver has counted meanwhile
    double physical_drop_s = 0;
    std::optional<uint64_t> lost_carriers;
    uint64_t uncounted_drops = 0;  // that were seen since a counter of drops was last read
    bool has_bounced = false;      // up or down, in that time
    host::Counters counters;
    Moment sampled;
    std::map<std::string, Episode> episodes;   // by subject
    std::map<std::string, Strings> addresses;  // by interface
    Strings carriers;                          // the IPoIB interfaces that have had one
    std::optional<Membership> membership;
    RDMACTL_FIELDS(TrackedPort, history, identity, netdev, pci, is_present, is_expected, is_overdue,
                   up_s, changed_s, last_drop, confirms_drops, unconfirmed_drops, physical_drops,
                   physical_drop_s, lost_carriers, uncounted_drops, has_bounced, counters, sampled,
                   episodes, addresses, carriers, membership)

    std::string label() const { return strf("{}/{}", history.device, history.port); }
    // For the timeline. A port may have several events of one code, each about a part of it.
    std::string subject(Code code, std::string_view part = {}) const {
        return strf("{} {} {}", label(), name_of(code), part);
    }
};

// It is stored in memory, so that a recorder which is started again goes on where the last was.
struct Tracking {
    int format = 1;
    std::optional<Moment> began;  // absent while nothing is recorded
    double stopped_s = 0;         // of the stack's marker at that time
    bool has_looked = false;
    Strings were_down;         // the ports whose links were down when the last recording ended
    double kernel_log_s = -1;  // the uptime of the last message that was taken
    health::ByPort<TrackedPort> ports;
    Timeline timeline;
    RDMACTL_FIELDS(Tracking, format, began, stopped_s, has_looked, were_down, kernel_log_s, ports,
                   timeline)
};

// Beyond the known ones.
bool is_recorded_counter(std::string_view name);

class Tracker {
  public:
    struct Surroundings {
        // Those who have used the port since that uptime.
        std::function<PortUsers(const std::string& port, double since_s)> users;
        // Network managers bounce links while a host boots or shuts down.
        std::function<bool()> is_in_transit;
    };

    Tracker(Tracking& state, Surroundings surroundings)
        : state_(state), around_(std::move(surroundings)) {}

    // The whole host, as it was at that time. Later news of a link stands.
    void see_host(const health::Facts& facts, Moment now);
    // An Ethernet port comes with its interface's count of lost carriers.
    void see_link(const std::string& label, bool up, std::optional<uint64_t> lost_carriers,
                  Moment now);
    // The port's interface has moved to another network namespace, which takes its link down.
    void see_interface_leave(const std::string& label) {
        state_.ports.at(label).unconfirmed_drops = 0;
    }
    // `quiet` is the last time at which the port was known to carry no traffic.
    void see_counters(const std::string& label, const host::Counters& counters, Moment quiet,
                      Moment now);
    void see_membership(const std::string& label, const Membership& membership, Moment now);
    void see_kernel_event(const host::AdapterEvent& event, int64_t when, Moment now);
    void take_note(const health::Note& note, Moment now);
    // Ends and begins what the mere passing of time decides.
    void advance(Moment now);

    // The drops that count towards a flap, since the last call.
    health::DropCounts take_drops() { return std::exchange(drops_, {}); }

  private:
    StoredEvent event_of(const TrackedPort& port, Code code, const std::string& what,
                         double since_s) const;
    void add_instant(const TrackedPort& port, Code code, const std::string& what, Moment now);
    void set(const TrackedPort& port, Code code, std::string_view part,
             const std::optional<std::string>& what, Moment now);
    void count_drops(TrackedPort& port, uint64_t count, Moment since, Moment now);
    void confirm_drops(TrackedPort& port, Moment now);
    void count_towards_a_flap(TrackedPort& port, uint64_t count, Moment now);
    void add_missed_drops(TrackedPort& port, uint64_t count, Moment since, Moment now);

    // tracker_host.cpp
    void see_arrival(const health::Facts& facts, const host::Port& seen, Moment now);
    void see_departure(TrackedPort& port, const health::Facts& facts, Moment now);
    void see_port(const health::Facts& facts, const host::Port& seen, double best_gbps, Moment now);
    void see_interfaces(TrackedPort& port, const host::PortInterfaces& interfaces, Moment now);

    Tracking& state_;
    Surroundings around_;
    health::DropCounts drops_;
};

}  // namespace rdmactl::monitor
