// What scans keep: the expected cabling, the last result, and the counters to measure growth from.
#pragma once

#include "fabric/links.hpp"

namespace rdmactl::fabric {

inline constexpr const char* saved_file = "/var/lib/rdmactl/fabric.json";

struct SavedSubnet {
    api::Links links;
    RDMACTL_FIELDS(SavedSubnet, links)
};

struct SavedFabric {
    int format = 1;
    std::vector<SavedSubnet> subnets;
    RDMACTL_FIELDS(SavedFabric, format, subnets)

    // Of the subnet that has the most nodes in common with this one.
    api::Links links_for(const Topology& topology) const;
};

Result<SavedFabric> parse_saved(std::string_view text);
// An empty one if nothing is saved.
Result<SavedFabric> load_saved(const Root& root);

// For ordinary users.
Result<api::FabricReply> load_last_result(const Root& root);
Result<> save_last_result(const Root& root, const api::FabricReply& reply);

// Two readings of each node are kept, an hour or more apart, so that growth shows for an hour
// however often somebody scans.
class CounterHistory {
  public:
    static CounterHistory load(const Root& root);
    Result<> save(const Root& root) const;

    bool knows(const mad::Node& node) const { return nodes_.contains(node.guid); }
    // Fills in the node's rises, and remembers its counters.
    void observe(mad::Node& node, double uptime_s);

  private:
    struct Reading {
        double uptime_s = 0;
        std::map<std::string, host::Counters> ports;  // by number, of those that have a link
        RDMACTL_FIELDS(Reading, uptime_s, ports)
    };

    int format_ = 1;
    std::map<std::string, std::vector<Reading>> nodes_;  // the older first

  public:
    RDMACTL_FIELDS(CounterHistory, format_, nodes_)
};

}  // namespace rdmactl::fabric
