// The sources that need nothing above this folder. None changes anything or loads a module.
#pragma once

#include "health/gather.hpp"

namespace rdmactl::health {

Source config_source();
// With the time and what the daemon remembers. It goes after the hardware.
Source service_source();
Source modules_source();
Source hardware_source();  // with a look at the device nodes
// For the ports that are known by now: their subnets, and their counters if those are not.
Sources port_sources(const Facts& known);
Source subnet_source(const host::Port& port);
Source counters_source();
Source all_counters_source();  // with those that only ethtool gives, which are slow
Source counter_rises_source();

// The facts of these depend on the process that reads them.
Source access_source();
Source verbs_source();
// What must be read from the process before its root is entered.
struct ImageHints {
    std::string library_path;  // its LD_LIBRARY_PATH
    bool has_loaded_verbs = false;
    RDMACTL_FIELDS(ImageHints, library_path, has_loaded_verbs)
};
ImageFacts look_at_image(const Root& root, const ImageHints& hints);
Source image_source(const ImageHints& hints);
Source cgroup_source(const std::string& group = {});  // by default its own
AccessFacts look_at_nodes(const Root& root);
// Why the kernel would refuse the modules that are not loaded. It is slow.
Source refusals_source();

// sources/cables.cpp. Each list is empty if there is nothing to ask.
Sources down_reason_sources(const Facts& known);
Sources neighbour_sources(const Facts& known, const Root& root);
Sources cable_sources(const Facts& known);  // a module is slow to read

// sources/ipoib.cpp. One for each active port that has an IPoIB interface in use.
Sources partition_sources(const Facts& known);

// sources/sandbox.cpp. `unit` is the process's, if that was named. With a `pid` of 0 there is no
// process, and so no limit but the one that a login would get.
Source sandbox_source(pid_t pid, const std::optional<std::string>& unit, int64_t memlock_bytes);

// sources/setup.cpp. Empty unless rdma.conf sets the rails up.
Sources setting_sources(const Facts& known, const Call& call);

// sources/storage.cpp
Source storage_source();

// sources/readiness.cpp
Source baseline_source();
// The platform, PCIe, QoS and P_Keys: what a profile needs beyond observe().
Sources setup_sources();
// Those, and the rest of what the readiness rules judge.
Sources readiness_sources();

// sources/responder.cpp
bool is_listened_on(int port);
// True if the stack is started and the responder has no process: it awaits its first call, or
// failed.
bool is_responder_idle(const Root& root);
// Whether its process is stopped by a signal or a frozen cgroup.
bool is_responder_suspended(const Root& root);
Source responder_unit_source();
// Calls it, and so starts it.
Source responder_call_source();

}  // namespace rdmactl::health
