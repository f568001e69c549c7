// A port's counters, and what each driver calls those that matter.
#pragma once

#include <map>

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
    discard,  // congestion, which is no fault of the link
};

struct KnownCounter {
    std::string_view name;
    CounterKind kind;
    uint64_t too_many = 0;  // a rise that is worth a finding; 0 if none is
    uint64_t maximum = 0;   // where InfiniBand stops counting; 0 if it does not
};

// Null for a counter that says nothing about health.
const KnownCounter* find_counter(std::string_view name);
// The sum of the counters of one kind.
uint64_t total_of(const Counters& counters, CounterKind kind);

// counters/ and hw_counters/ together.
Counters read_counters(const Root& root, const Port& port);
// Only the known ones, as each read may go to the firmware, and the interface's lost carriers.
Counters read_health_counters(const Root& root, const Port& port);
// Those that have grown, and by how much. One that went down was reset, and counts from zero.
Counters counter_rises(const Counters& before, const Counters& after);

}  // namespace rdmactl::host
