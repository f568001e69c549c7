// Adds one observation to the history, and says what is new. Pure functions.
#pragma once

#include "health/facts.hpp"
#include "health/notes.hpp"

namespace rdmactl::monitor {

using health::History;

// One entry for the journal.
struct Change {
    std::string peer;  // neither is set for news of the monitor itself
    std::string port;
    std::string message;
    std::optional<Finding> cause;  // absent when all is well again
    RDMACTL_FIELDS(Change, peer, port, message, cause)
};
using Changes = std::vector<Change>;

// Gives what the verdict on this host has gained or lost.
Changes observe_host(History& history, health::Facts facts);
// A few new flows for each probe of these peers, and then those that have failed.
std::vector<uint32_t> flows_to_try(const History& history, const Strings& hosts);
// The peers whose failure takes all flows to judge: a few may all have met one bad link.
Strings need_all_flows(const History& history, const api::ProbeReply& reply);
Changes observe_probe(History& history, const api::ProbeReply& reply, health::Moment now);
// Forgets every peer but these. Returns those not tried since `before_s`, the oldest first.
Strings due_peers(History& history, const Strings& hosts, double before_s);

Changes observe_fabric(History& history, api::FabricReply scan);

// For the record. Only root is shown the words of those that `are_private`.
health::Troubles troubles_of(const History& history, bool are_private);

}  // namespace rdmactl::monitor
