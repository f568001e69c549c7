// From what both ends saw to the cause. Pure functions.
#pragma once

#include "probe/client/pairing.hpp"

namespace rdmactl::probe {

// In the order in which a trial goes through them.
RDMACTL_ENUM(Stage, create, open, connect, greet, sizes, poll_for_timing, time, sink,
             poll_for_stream, stream, interfaces, finished)

struct FlowResult {
    api::Flows flows;
    std::vector<uint32_t> passing;  // their labels, the best proved first
    double lag_us = 0;              // of the slowest
    size_t undecided = 0;           // flows that were asked for, and neither passed nor failed
};

// What happened on one pairing.
struct TrialResult {
    Pairing pairing;
    Stage stage = Stage::create;  // how far it got
    Findings findings;            // causes that needed no diagnosis
    api::Path path;               // its figures
    Evidence local;
    Evidence peer;
    bool silent = false;  // it ended for want of an answer, and not with an error
    bool out_of_time = false;
    bool starved = false;  // of CPU time
    bool responder_lost = false;
    bool port_was_idle = false;  // just after a loss, so its counters show the probe's own packets
    std::string tcp_failure;     // of a connection between the same two addresses, after a silence

    int local_mtu = 0;
    int peer_mtu = 0;
    uint64_t sent = 0;     // messages
    uint64_t packets = 0;  // roughly, in all
    uint32_t last_size = 0;
    uint32_t largest_passed = 0;
    // After a stall: whether small messages pass on a new connection.
    std::optional<bool> small_passes;
    std::optional<FlowResult> flows;
    std::vector<uint32_t> used_labels;  // by the stream

    bool has_failing_flows() const { return flows && flows->flows.failed > 0; }
};

// The cause first. Empty if the path is healthy.
Findings diagnose(const TrialResult& trial, const api::ProbeRequest& request);

// loss.cpp: whether the counters show any loss that could be the trial's.
bool shows_loss(const TrialResult& trial);
// Only a warning if the lost packets may have been another program's.
std::optional<Finding> packet_loss(const TrialResult& trial);

// Adds the traffic class and service level to findings about lost traffic, unless they are 0.
Findings with_qos(Findings findings, const api::Path& path);

Finding on_path(const Error& error);
Finding on_path(Code code, std::string message, Remedy remedy);

// "outbound, from A to B", for a message about lost traffic.
std::string direction(const TrialResult& trial, bool outbound);

// Why the control connection failed, or why the responder ended the session.
Finding responder_failure(const Error& error, bool host_answers_keepalive);

// A warning, if the time did not suffice for the round trips that were asked for.
Findings too_few_round_trips(uint64_t made, uint64_t wanted);

// Errors before warnings, the most fundamental first, and nothing twice.
void order_findings(Findings& findings);

}  // namespace rdmactl::probe
