// From sources to facts. A source that hangs or is denied costs only its own.
#pragma once

#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::health {

struct Source {
    std::string name;  // completes "could not check ..."
    Check check;
    // Gives only its own members. It should end by the call's deadline, and is killed soon after.
    std::function<Result<Facts>(const Facts& known, const Call& call)> read;
    Duration limit = 8s;
    bool vital = false;
    bool quick = false;  // it only reads files, so observe() lets it share a child
};
using Sources = std::vector<Source>;

// Reads the sources side by side, each in a child, and adds what they give to the facts.
void collect(Facts& facts, const Sources& sources, const Call& call);
// The same within this process, for a caller that is itself a child with a deadline.
void collect_here(Facts& facts, const Sources& sources, const Call& call);

// What every view starts from: all that is quick to read and opens no device, and the `more`.
Facts observe(const Call& call, Sources more = {});
// The same from the system's daemon, which may ask the subnet manager on anybody's behalf.
Result<Facts> ask_daemon(Deadline deadline);
// From the daemon if it answers and sees the same devices as the caller, and otherwise first hand.
Facts ask_daemon_or_observe(const Call& call);

}  // namespace rdmactl::health
