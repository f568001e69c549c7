#include "mad/readings.hpp"

#include <set>

#include "mad/fields.hpp"

namespace rdmactl::mad {
namespace {

// By their names in sysfs. Left out are the waits that any busy port counts, and the errors that
// an earlier cable caused.
host::Counters errors_in(const Payload& counters) {
    constexpr std::pair<const char*, MAD_FIELDS> fields[] = {
        {"symbol_error", IB_PC_ERR_SYM_F},
        {"link_error_recovery", IB_PC_LINK_RECOVERS_F},
        {"link_downed", IB_PC_LINK_DOWNED_F},
        {"port_rcv_errors", IB_PC_ERR_RCV_F},
        {"port_xmit_discards", IB_PC_XMT_DISCARDS_F},
        {"local_link_integrity_errors", IB_PC_ERR_LOCALINTEG_F},
        {"excessive_buffer_overrun_errors", IB_PC_ERR_EXCESS_OVR_F}};
    host::Counters errors;
    for (const auto& [name, place] : fields)
        if (const auto value = field(counters, place)) errors[name] = value;
    return errors;
}

int lid_of(const Topology& topology, PortId id) {
    return topology.port({id.node, topology.node(id).is_switch ? 0 : id.port}).lid;
}

// The switches whose ports have no errors, by one query for the sum over all ports. A switch that
// does not support that query is left out.
std::set<int> clean_switches(Agent& agent, const Topology& topology,
                             const std::vector<int>& nodes) {
    std::vector<int> switches;
    std::vector<CountersQuery> sums;
    for (const int node : nodes) {
        if (!topology.nodes[node].is_switch || lid_of(topology, {node}) == 0) continue;
        switches.push_back(node);
        sums.push_back({lid_of(topology, {node}), CountersQuery::all_ports});
    }
    const auto answers = agent.ask_counters(sums);
    std::set<int> clean;
    for (size_t i = 0; i < answers.size(); ++i)
        if (answers[i] && errors_in(*answers[i]).empty()) clean.insert(switches[i]);
    return clean;
}

uint32_t pkey_blocks(uint32_t table_size) {
    constexpr uint32_t keys_in_block = 32;
    constexpr uint32_t max_keys = 1024;
    return (std::min(table_size, max_keys) + keys_in_block - 1) / keys_in_block;
}

std::vector<uint16_t> pkeys_in(const Payload& block) {
    std::vector<uint16_t> pkeys;
    for (size_t at = 0; at < block.size(); at += 2)
        if (const uint16_t pkey = block[at] << 8 | block[at + 1]; (pkey & 0x7fff) != 0)
            pkeys.push_back(pkey);
    return pkeys;
}

}  // namespace

void read_errors(Agent& agent, Topology& topology, const std::vector<int>& nodes) {
    const auto clean = clean_switches(agent, topology, nodes);
    std::vector<PortId> firsts;
    std::vector<PortId> others;
    for (const int index : nodes) {
        auto& node = topology.nodes[index];
        node.has_counters = true;
        for (PortId id{index, 1}; id.port < std::ssize(node.ports); ++id.port) {
            topology.port(id).errors.clear();
            if (!topology.port(id).peer || clean.contains(index)) continue;
            if (lid_of(topology, id) == 0) node.has_counters = false;
            (firsts.empty() || firsts.back().node != index ? firsts : others).push_back(id);
        }
    }
    // A node that cannot be reached should cost one timeout, and not one for each port.
    for (auto* ports : {&firsts, &others}) {
        std::erase_if(*ports, [&topology](PortId id) { return !topology.node(id).has_counters; });
        std::vector<CountersQuery> queries;
        for (const auto id : *ports) queries.push_back({lid_of(topology, id), id.port});
        const auto answers = agent.ask_counters(queries);
        for (size_t i = 0; i < answers.size(); ++i)
            if (answers[i])
                topology.port((*ports)[i]).errors = errors_in(*answers[i]);
            else
                topology.nodes[(*ports)[i].node].has_counters = false;
    }
}

void read_forwarding(Agent& agent, Topology& topology, const std::vector<int>& lids) {
    constexpr uint32_t block_size = std::tuple_size_v<Payload>;
    constexpr uint32_t last_unicast_lid = 0xbfff;
    for (auto& node : topology.nodes) {
        if (!node.is_switch) continue;
        const auto& route = node.ports[0].route;
        const auto info = agent.ask({IB_ATTR_SWITCH_INFO, route});
        if (!info) continue;
        const auto top = std::min(field(*info, IB_SW_LINEAR_FDB_TOP_F), last_unicast_lid);
        std::vector<Smp> asked;
        for (uint32_t block = 0; block <= top / block_size; ++block)
            if (lids.empty() || std::ranges::any_of(lids, [block](uint32_t lid) {
                    return lid / block_size == block;
                }))
                asked.push_back({IB_ATTR_LINEARFORWTBL, route, block});
        const auto answers = agent.ask_all(asked);
        if (contains(answers, std::nullopt)) continue;
        node.forwarding.assign(top + block_size, Node::no_route);
        for (size_t i = 0; i < asked.size(); ++i)
            std::ranges::copy(*answers[i],
                              &node.forwarding[size_t{asked[i].modifier} * block_size]);
        node.forwarding.resize(top + 1);
    }
}

std::map<PortId, std::vector<uint16_t>> read_pkey_tables(Agent& agent, const Topology& topology,
                                                         const std::vector<PortId>& ids) {
    std::vector<PortId> ports;
    std::vector<Smp> asked;
    for (const auto id : ids) {
        const auto& node = topology.node(id);
        if (node.is_switch) continue;
        for (uint32_t block = 0; block < pkey_blocks(node.pkey_table_size); ++block) {
            ports.push_back(id);
            asked.push_back({IB_ATTR_PKEY_TBL, topology.port(id).route, block});
        }
    }
    const auto answers = agent.ask_all(asked);
    std::map<PortId, std::vector<uint16_t>> tables;
    for (size_t i = 0; i < answers.size(); ++i)
        append(tables[ports[i]], pkeys_in(answers[i].value_or(Payload{})));
    for (size_t i = 0; i < answers.size(); ++i)
        if (!answers[i]) tables.erase(ports[i]);
    return tables;
}

std::optional<std::vector<uint16_t>> read_pkeys_at(Agent& agent, int lid) {
    const auto node = agent.ask({.attribute = IB_ATTR_NODE_INFO, .lid = lid});
    if (!node || is_switch(*node)) return std::nullopt;
    const auto size = field(*node, IB_NODE_PARTITION_CAP_F);
    std::vector<uint16_t> table;
    for (uint32_t block = 0; block < pkey_blocks(size); ++block) {
        const auto answer = agent.ask({IB_ATTR_PKEY_TBL, {}, block, lid});
        if (!answer) return std::nullopt;
        append(table, pkeys_in(*answer));
    }
    return table.size() < size ? std::optional(table) : std::nullopt;
}

}  // namespace rdmactl::mad
