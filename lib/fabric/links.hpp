// From a topology to the names and links that people see.
#pragma once

#include "api/fabric.hpp"
#include "mad/topology.hpp"

namespace rdmactl::fabric {

using mad::PortId;
using mad::Topology;

api::LinkEnd end_of(const Topology& topology, PortId id);
api::Links links_of(const Topology& topology);
api::FabricCounts count(const api::Links& links);

api::FabricFinding finding(Code code, Severity severity, std::string message, Remedy remedy,
                           std::vector<api::LinkEnd> ends = {});

api::FabricFinding silent_node(const std::string& node, std::vector<api::LinkEnd> ends);

// Whether the scan that found it may lack nodes that are there.
bool hides_nodes(const api::FabricFinding& finding);

// NVIDIA's switches call themselves "MF0;NAME:MODEL/U1".
std::string switch_name_in(std::string_view description);

// The host that an adapter's description names. There is none in what a factory or an installer
// wrote.
std::optional<std::string> host_in(std::string_view description);

}  // namespace rdmactl::fabric
