// What each library calls a port, a GID and a class of traffic.
#pragma once

#include "api/jobenv.hpp"
#include "health/facts.hpp"

namespace rdmactl::jobenv {

// Only libfabric drives iWARP and EFA.
bool suits_all_libraries(const host::Port& port);

// Null unless the port has reached every host that was probed.
const api::Path* passed_path(const health::Facts& facts, const host::Port& port);

// The ports work, and are of one transport.
std::vector<api::JobSetting> settings_for(const health::Facts& facts,
                                          const std::vector<host::Port>& ports,
                                          std::optional<api::JobLibrary> library);

}  // namespace rdmactl::jobenv
