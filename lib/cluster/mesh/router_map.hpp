// Which addresses of a mesh test's traces belong to one router.
#pragma once

#include "base/disjoint_sets.hpp"
#include "cluster/mesh/flow_log.hpp"

namespace rdmactl::mesh {

class RouterMap {
  public:
    explicit RouterMap(const FlowLog& log);

    // The least of its addresses.
    std::string router_of(const std::string& address) { return aliases_.find(address); }
    size_t links_that_answer(const std::string& router) { return links_[router].size(); }

  private:
    DisjointSets<std::string> aliases_;
    std::map<std::string, std::set<std::string>> links_;
};

}  // namespace rdmactl::mesh
