// The results of a mesh test for a terminal, and what the web page has in common with that.
#pragma once

#include <functional>

#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

inline constexpr size_t max_map_rows = 32;

// For a terminal. Beyond max_map_rows hosts share rows, and a cell shows the worst of its pairs.
// Shapes carry the meaning; `paint` may add colour to the cell of a bad pair.
using Paint = std::function<std::string(std::string_view, PairState)>;
std::string heat_map(const Results& results, const api::MeshReply& reply, const Paint& paint);

// The hosts group by group when the fabric is split, and otherwise in the nodeset's order.
std::vector<HostId> display_order(const Results& results, const api::MeshReply& reply);
std::set<std::string> suspect_hosts(const api::MeshReply& reply);

// "healthy", "split", "unhealthy" or "interrupted".
std::string_view mesh_state(const api::MeshReply& reply);
// Lines for the top of a report: "Pairs" and "5 passed, 1 failed".
std::vector<std::pair<std::string, std::string>> mesh_facts(const api::MeshReply& reply);
std::string drain_command(const api::MeshReply& reply);

}  // namespace rdmactl::mesh
