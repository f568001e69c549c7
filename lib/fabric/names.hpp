// ib-node-name-map: the names that a site gives its switches and adapters.
#pragma once

#include "api/fabric.hpp"
#include "mad/topology.hpp"

namespace rdmactl::fabric {

struct NameMap {
    std::map<std::string, std::string> names;  // by node GUID
    Findings findings;                         // warnings of what could not be used
    bool is_public = true;

    static NameMap parse(const std::string& path, std::string_view text);
    // Empty if the host has no such file.
    static NameMap load(const Root& root);

    void apply(mad::Topology& topology) const;
};

}  // namespace rdmactl::fabric
