// The kernel's log of this boot, and the trouble that the adapters' drivers have reported there.
#pragma once

#include "base/files.hpp"

namespace rdmactl::host {

struct KernelMessage {
    std::string_view text;
    double age_s = 0;
    double uptime_s = 0;  // by the log's own clock, so it is the same at each reading
};

// Takes one line of /dev/kmsg. `now_s` is by CLOCK_MONOTONIC.
std::optional<KernelMessage> parse_kernel_message(std::string_view line, double now_s);

// Not for a user who could not read it.
Result<Fd> open_kernel_log(const Root& root);
// Visits each message that has not been read, the oldest first. Its text lasts only for the visit.
Result<> read_kernel_log(const Fd& log, Deadline deadline,
                         const std::function<void(const KernelMessage&)>& visit);
Result<> read_kernel_log(const Root& root, Deadline deadline,
                         const std::function<void(const KernelMessage&)>& visit);

RDMACTL_ENUM(AdapterTrouble, firmware, recovered, power, heat, module, probe)

struct AdapterEvent {
    std::string pci;
    AdapterTrouble kind = AdapterTrouble::firmware;
    std::string line;
    double age_s = 0;
    RDMACTL_FIELDS(AdapterEvent, pci, kind, line, age_s)
};

std::optional<AdapterEvent> adapter_event_in(const KernelMessage& message);

// The last event of each kind for each adapter, the oldest first.
Result<std::vector<AdapterEvent>> read_adapter_events(const Root& root, Deadline deadline);

}  // namespace rdmactl::host
