// The sources that need nothing above this folder. None changes anything or loads a module.
#pragma once

#include "health/collect.hpp"

namespace rdmactl::health {

Source config_source();
Source service_source();  // with the monitor's history and the time
Source modules_source();
Source hardware_source();  // with a look at the device nodes
// Counters and subnets, for the ports that are known by now.
Sources port_sources(const Facts& known);
Source subnet_source(const host::Port& port);
Source counters_source();
Source counter_rises_source();

// These tell of the process that reads them.
Source access_source();
Source verbs_source();
Source cgroup_source(const std::string& group = {});  // by default its own
AccessFacts look_at_nodes(const Root& root);

}  // namespace rdmactl::health
