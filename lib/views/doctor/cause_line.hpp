// A finding as `healthcheck` and `doctor --brief` print it, and as it becomes a node's reason.
#pragma once

#include "finding/finding.hpp"

namespace rdmactl::doctor {

// Slurm's database holds 255 bytes of a reason, to which we, NHC and Slurm each add some words.
inline constexpr size_t max_cause_line = 200;

// "CODE: MESSAGE", in printable ASCII. A message may quote a peer or a file, and NHC gives the line
// to `eval` between single quotes, as root. So it has nothing that a shell reads inside single or
// double quotes, and no "|", which separates the columns of Slurm's parsable output.
std::string cause_line(const Finding& cause);

// Every user can see a node's reason, and a message may quote any setting. So if this host's
// rdma.conf is private, root's finding keeps only its code and its port.
Finding public_cause(Finding cause);

}  // namespace rdmactl::doctor
