// From what both ends saw to the cause. Pure functions.
#pragma once

#include "probe/client/pairing.hpp"

namespace rdmactl::probe {

// In the order in which an attempt goes through them.
enum class Stage { connecting, greeting, sizes, timing, streaming, finished };

// What happened on one pairing.
struct Attempt {
    Pairing pairing;
    Stage stage = Stage::connecting;  // how far it got
    Findings findings;                // causes that were plain when they were met
    Evidence local;
    Evidence peer;
    bool silent = false;  // it ended for want of an answer, and not with an error
    bool out_of_time = false;
    bool starved = false;  // of CPU time

    int local_mtu = 0;
    int peer_mtu = 0;
    int mtu = 0;
    uint64_t sent = 0;     // messages
    uint64_t packets = 0;  // roughly, in all
    uint32_t last_size = 0;
    uint32_t largest_passed = 0;
    // After a stall: whether small messages pass on a new connection.
    std::optional<bool> small_passes;

    uint64_t iterations = 0;
    api::RoundTrips rtt_us;
};

// The cause first. Empty if the path is healthy.
Findings diagnose(const Attempt& attempt, const api::ProbeRequest& request);

// A cause that lies within one host: its port, its firewall or its routes.
std::optional<Finding> cause_at_end(const Side& side, const std::string& other,
                                    const Evidence& evidence);

// Errors before warnings, the most fundamental first, and nothing twice.
void order_findings(Findings& findings);

}  // namespace rdmactl::probe
