// Asks many hosts for one answer each, and folds what they have in common.
#pragma once

#include "api/doctor.hpp"
#include "cluster/launch/targets.hpp"

namespace rdmactl::cluster {

using TakeAnswer = std::function<void(HostId host, const std::string& json)>;

// Runs `rdmactl COMMAND`, which must print its answer with in_pieces(). Gives the hosts that did
// not answer. A host has `timeout` from the last answer or heartbeat of any.
Result<HostFailures> ask_hosts(const Targets& targets, std::string_view command, Duration timeout,
                               const TakeAnswer& take, const Progress& progress);

using HostFindings = std::vector<std::pair<HostId, Finding>>;

// One finding for all hosts that have the same. Its message begins with their nodeset, which is
// also the host of its fix.
Findings fold_findings(const Strings& names, const HostFindings& findings);
Findings fold_failures(const Strings& names, const HostFailures& failures);
// The same, with the nodeset apart from the message.
api::HostsFindings group_failures(const Strings& names, const HostFailures& failures);

}  // namespace rdmactl::cluster
