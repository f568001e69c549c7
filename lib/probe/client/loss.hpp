// Whether a trial lost packets, by the counters of both ends. Pure functions.
#pragma once

#include "probe/client/diagnosis.hpp"

namespace rdmactl::probe {

// Whether the counters show any loss that could be the trial's.
bool shows_loss(const TrialResult& trial);
// A warning, where the packets may have been another program's.
std::optional<Finding> packet_loss(const TrialResult& trial);

}  // namespace rdmactl::probe
