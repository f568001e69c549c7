// The partitions that IPoIB is in: whether the port is a member, and what the subnet administrator
// says of their broadcast groups.

#include <algorithm>

#include "health/sources.hpp"

namespace rdmactl::health {
namespace {

host::PortInterfaces interfaces_in_use(const host::Port& port) {
    auto used = port.interfaces.value_or(host::PortInterfaces{});
    std::erase_if(used, [](const host::PortInterface& one) {
        return !one.pkey || (!one.up && one.addresses.empty());
    });
    return used;
}

Facts read_partitions(const host::Port& port, bool may_ask, const Call& call) {
    const auto interfaces = interfaces_in_use(port);
    // The table is slow to read, and an interface loses its carrier with its partition.
    const auto table = std::ranges::all_of(interfaces, &host::PortInterface::carrier)
                           ? std::vector<uint16_t>{}
                           : host::read_pkeys(call.root, port);
    std::vector<PartitionFacts> partitions;
    std::vector<host::Ip> groups;
    for (const auto& alike : grouped(interfaces, [](auto& one) { return one.partition(); })) {
        const int partition = alike[0].partition();
        const auto is_it = [partition](uint16_t key) {
            return (key & host::partition_bits) == partition;
        };
        partitions.push_back({partition, table.empty() || std::ranges::any_of(table, is_it)});
        groups.push_back(host::Ip::parse(alike[0].broadcast_gid).value_or(host::Ip{}));
    }
    // Whoever may not ask is told so about the subnet.
    if (auto agent = mad::Agent::open(call.root, port, {0}, call.deadline); may_ask && agent) {
        const auto answers = agent->ask_groups(groups);
        for (size_t i = 0; i < answers.size(); ++i)
            std::tie(partitions[i].was_asked, partitions[i].group) = std::pair(true, answers[i]);
    }
    return {.partitions = {{port.label(), std::move(partitions)}}};
}

}  // namespace

Sources partition_sources(const Facts& known) {
    Sources sources;
    for (const auto& port : known.ports()) {
        if (!port.is_active() || interfaces_in_use(port).empty()) continue;
        // A virtual function reaches the administrator only with a global route header.
        const bool may_ask = !known.hardware->device(port.device).virtual_function;
        sources.push_back({"the partitions of " + port.label(), Check::ipoib,
                           [port, may_ask](const Facts&, const Call& call) {
                               return read_partitions(port, may_ask, call);
                           }});
    }
    return sources;
}

}  // namespace rdmactl::health
