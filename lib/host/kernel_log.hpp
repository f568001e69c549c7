// What the adapters' drivers have said of trouble, in the kernel's log of this boot.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

RDMACTL_ENUM(AdapterTrouble, firmware, recovered, power, heat, module)

struct AdapterEvent {
    std::string pci;
    AdapterTrouble kind = AdapterTrouble::firmware;
    std::string line;
    double age_s = 0;
    RDMACTL_FIELDS(AdapterEvent, pci, kind, line, age_s)
};

// Takes one record of /dev/kmsg. `now_s` is by CLOCK_MONOTONIC.
std::optional<AdapterEvent> parse_adapter_event(std::string_view record, double now_s);

// The last event of each kind for each adapter, the oldest first.
Result<std::vector<AdapterEvent>> read_adapter_events(const Root& root, Deadline deadline);

}  // namespace rdmactl::host
