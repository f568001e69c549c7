// From the results of all pairs to the hosts, ports and pairs that are at fault.
#pragma once

#include "cluster/mesh/rail_log.hpp"
#include "cluster/mesh/rounds.hpp"
#include "fabric/path.hpp"

namespace rdmactl::mesh {

// The smallest set of suspects that explains the results.
// With the fabric's routes, a link or a switch can be one.
api::MeshReply blame(const Results& results, const fabric::Routes& routes = {});

// For any other run. Probes skip a rail that is gone or dead at both ends, and pass on a slow one,
// so this adds what the hosts say of themselves. With a `device`, only of that.
void blame_lost_rails(api::MeshReply& reply, const Results& results, const std::string& device);

// For a burn-in. blame() names what is still wrong at the end, and this adds what went wrong on the
// way. It also gives the reply its acceptance record, but for the times.
void blame_rails(api::MeshReply& reply, const Results& results, RailLog log,
                 const RoundOptions& options);

// A step of blame(): the links and switches of a RoCE fabric on which flows fail. It blames no
// host.
void blame_flows(api::MeshReply& reply, const Results& results);

struct FabricSuspect {
    api::Suspect suspect;
    HostPairs explains;
};

// The links and switches that the paths of bad pairs share.
std::vector<FabricSuspect> blame_fabric(const Results& results, const fabric::Routes& routes);

// Whether some InfiniBand pair is bad for no known fault of its hosts.
bool needs_routes(const Results& results);

// The host of a confirmed failure whose finding needs no other pair, such as "it has no device".
std::optional<HostId> host_at_fault(const Results& results, HostPair pair);

}  // namespace rdmactl::mesh
