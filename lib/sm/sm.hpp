// Our opensm instances, and the other subnet managers on the fabric.
#pragma once

#include "api/sm.hpp"
#include "host/systemd.hpp"
#include "mad/fabric.hpp"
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

// Unless it is for the command, opensm is left to start when the link of its port comes up. For a
// device that has arrived, one that `sm stop` has stopped stays so.
enum class Occasion { command, stack, hotplug };
Result<api::SmReply> start_with_stack(Occasion occasion, const Call& call);

// How the instances differ from what rdma.conf says.
struct PendingChanges {
    bool is_started = false;                    // on every port that start() would choose
    std::map<std::string, int> new_priorities;  // by DEV/N
};
Result<PendingChanges> pending_changes(const Call& call);
Result<api::SmReply> apply_priority(const std::string& port, const Call& call);

// Fails if an instance that runs now could not be started again.
Result<> check_restartable(const Call& call);
// Stop one instance while the stack restarts, and start it again with the same priority and role.
Result<api::SmReply> suspend(const std::string& port, const Call& call);
Result<api::SmReply> resume(const std::string& port, const Call& call);

// Our opensm on a port, and the master as its only manager.
api::SmPort describe_port(const host::Port& port, const mad::SubnetView& view,
                          const host::OpensmUnits& units);
// Replaces the error of a unit that has failed with the cause that its opensm left behind, as far
// as anyone may know it.
void explain_failure(api::SmPort& port, const host::OpensmUnits& units, const Root& root);

// What stopping the stack would do to subnet managers.
struct StopImpact {
    Findings foreign;  // on a port of this host, and not ours
    Findings only;     // ours, with no standby to keep its subnet as it is
    Strings ours;      // the DEV/N of each instance that stop() would end
};
StopImpact stop_impact(const Call& call);

}  // namespace rdmactl::sm
