// Where the traces of dead flows end. It is a pure function.
#pragma once

#include "probe/flows/locate.hpp"

namespace rdmactl::probe {

std::vector<Located> find_dead_ends(const std::vector<TracedFlow>& flows);

}  // namespace rdmactl::probe
