// Draining and resuming this node in Slurm. One that somebody else took out is left as it is.
#pragma once

#include "api/doctor.hpp"
#include "base/text.hpp"

namespace rdmactl::doctor {

// The arguments of `scontrol update` that the verdict calls for, if any. `node` is what
// `scontrol show node` prints.
Strings slurm_update(std::string_view node, const api::HealthcheckReply& verdict);

// Gives "drained", "resumed" or "unchanged".
Result<std::string> tell_slurm(const api::HealthcheckReply& verdict);

}  // namespace rdmactl::doctor
