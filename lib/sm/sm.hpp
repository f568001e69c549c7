// Our opensm instances, and the other subnet managers on the fabric.
#pragma once

#include "sm/verdict.hpp"
#include "varlink/call.hpp"

namespace rdmactl::sm {

// The methods of api/sm.hpp.
Result<api::SmReply> status(const api::SmRequest& request, const Call& call);
Result<api::SmLogsReply> logs(const api::SmLogsRequest& request, const Call& call);
Result<api::SmReply> start(const api::SmStartRequest& request, const Call& call);
Result<api::SmReply> stop(const api::SmStopRequest& request, const Call& call);
Result<api::SmReply> restart(const api::SmStartRequest& request, const Call& call);
Result<api::SmReply> sweep(const api::SmChangeRequest& request, const Call& call);
Result<api::SmReply> enable(const api::SmEnableRequest& request, const Call& call);
Result<api::SmReply> disable(const api::ChangeRequest& request, const Call& call);
Result<api::PartitionsReply> partitions(const api::SmRequest& request, const Call& call);

// Why opensm is started. `command` fails on a port without a link, where the others queue a start
// for when the link comes up. `hotplug` leaves out an instance that `sm stop` has stopped.
enum class Occasion { command, stack, hotplug };

// How the instances differ from what rdma.conf says.
struct PendingChanges {
    bool is_started = false;                    // on every port that start() would choose
    std::map<std::string, int> new_priorities;  // by DEV/N
};

// Replaces the error of a unit that has failed with the cause that its opensm left behind, as far
// as anyone may know it.
void explain_failure(api::SmPort& port, const host::OpensmUnits& units, const Root& root);

// What stopping the stack would do to subnet managers.
struct StopImpact {
    Findings foreign;        // on a port of this host, and not ours
    Findings irreplaceable;  // ours, with no standby to keep its subnet as it is
    Strings ours;            // the DEV/N of each instance that stop() would end
};
StopImpact stop_impact(const Call& call);

}  // namespace rdmactl::sm
