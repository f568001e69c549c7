// A scan as one web page that needs no other file and no script.
#pragma once

#include "api/fabric.hpp"

namespace rdmactl::fabric {

// The reply must have its links.
std::string html_page(const api::FabricReply& reply);

}  // namespace rdmactl::fabric
