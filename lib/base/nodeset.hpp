// Sets of hosts, written as both ClusterShell and Slurm read them.
#pragma once

#include "base/text.hpp"

namespace rdmactl {

// "gpu[01-03,07],login1".
std::string fold_nodeset(const Strings& hosts);

// The names in "gpu[001-064/2,70]-ib, login1", in order. Groups such as @gpu are left to the
// launchers, which alone know them. Code::usage for bad syntax or more than `most` names.
Result<Strings> expand_nodeset(std::string_view text, size_t most);

// How many names the text spells out, without expanding it. Each operand of ClusterShell's !, & and
// ^ counts in full, a group counts as one, and so does what is not a range.
double count_spelled_names(std::string_view text);

// Whether the name is safe to hand to clush or srun, and to a probe.
bool is_host_name(std::string_view name);

}  // namespace rdmactl
