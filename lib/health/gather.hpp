// From sources to facts. A source that hangs, crashes or is denied costs only its own.
#pragma once

#include "health/facts.hpp"
#include "varlink/call.hpp"

namespace rdmactl::health {

enum class Isolation {
    own_child,
    // For reads of files that a well host answers at once, where a fork costs more than the read.
    // If the shared child hangs or crashes, each gets its own.
    shared_child,
    none,  // for what cannot hang
};

struct Source {
    std::string name;  // completes "could not check ..."
    Check check;
    // Gives only its own members. It should end by the call's deadline, and is killed soon after.
    std::function<Result<Facts>(const Facts& known, const Call& call)> read;
    Duration limit = 8s;
    bool vital = false;  // its failure is an error, and not only a warning
    Isolation isolation = Isolation::own_child;
};
using Sources = std::vector<Source>;

// Reads the sources side by side, and gives the known facts with theirs added.
Facts gather(const Sources& sources, const Call& call, Facts known = {});

// Chooses sources by what the earlier stages have found.
using Stage = std::function<Sources(const Facts& known)>;
// Each stage but the last may use half of the time that is left, so that one which hangs leaves
// time for the others.
Facts gather_in_stages(const std::vector<Stage>& stages, const Call& call, Facts known = {});

// Reads the sources in turn within this process, which must itself be a child with a deadline.
void gather_here(Facts& facts, const Sources& sources, const Call& call);

}  // namespace rdmactl::health
