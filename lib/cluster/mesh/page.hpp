// The results of a mesh test as one web page, which needs no other file and no network.
#pragma once

#include "cluster/mesh/results.hpp"

namespace rdmactl::mesh {

std::string html_page(const Results& results, const api::MeshReply& reply, std::string_view when);

}  // namespace rdmactl::mesh
