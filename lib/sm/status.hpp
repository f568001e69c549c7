// Putting together what systemd and the fabric say about a port.
#pragma once

#include "sm/instance.hpp"
#include "sm/sm.hpp"

namespace rdmactl::sm {

// These InfiniBand ports, each with our state and the master, but no other managers.
api::SmReply describe(const std::vector<host::Port>& ports, const Call& call);

// Code::partition_config if our master on the port has rejected partitions.conf.
Result<> check_partitions_in_force(const host::Port& port, const Root& root);

// The GUIDs among `known` that the names select; all of them for no names. A GUID is taken at its
// word, since an instance can outlive its adapter.
Result<Strings> select_guids(const Strings& known, const Strings& names,
                             const std::vector<host::Port>& ports);

}  // namespace rdmactl::sm
