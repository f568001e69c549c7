// What `sm status` concludes from systemd and the fabric. Pure functions.
#pragma once

#include "api/sm.hpp"
#include "host/systemd.hpp"
#include "mad/fabric.hpp"

namespace rdmactl::sm {

// Our opensm on a port, as far as its unit tells.
api::SmPort describe_unit(const std::string& guid, const std::string& name,
                          const host::OpensmUnits& units);
// The same with what the port answers, and with the master as its only manager.
api::SmPort describe_port(const host::Port& port, const Result<mad::SubnetView>& view,
                          const host::OpensmUnits& units);
// `managers` has a master first.
void set_managers(api::SmPort& port, std::vector<api::Manager> managers,
                  const host::OpensmUnits& units);

// What was read about one port. A check that was not made has no error.
struct PortEvidence {
    api::SmPort port;
    Result<> link;
    Result<> partitions_in_force;  // fails if our master has rejected partitions.conf
    Result<> partitions_file;      // fails if it would at its next sweep
    Result<> takeover;             // fails if our standby would change the partitions
    std::optional<Error> last_failure;
    int64_t restarts = 0;
    std::optional<uint64_t> subnet_prefix;  // that our opensm was given
};

// The ports with their findings, the condition of them all, and those that need a manager.
api::SmReply grade(const std::vector<PortEvidence>& ports);

}  // namespace rdmactl::sm
