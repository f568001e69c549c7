#include "mad/readings.hpp"

#include <set>

#include "mad/fields.hpp"

namespace rdmactl::mad {
namespace {

// By their names in sysfs. Left out are the waits that any busy port counts, and the errors that
// an earlier cable caused.
host::Counters errors_in(const CountersPayload& counters) {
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
    return topology.end_port(id).lid;
}

// The switches whose ports have no errors, by one query for the sum over all ports. A switch that
// does not offer that query is left out.
std::set<int> clean_switches(Agent& agent, const Topology& topology, std::vector<int> nodes) {
    constexpr uint32_t has_all_port_select = 1U << 8;
    std::erase_if(nodes, [&topology](int node) {
        return !topology.nodes[node].is_switch || lid_of(topology, {node}) == 0;
    });
    const auto keep_if = [&](CountersQuery query, const auto& passes) {
        std::vector<CountersQuery> queries;
        for (const int node : nodes) {
            query.lid = lid_of(topology, {node});
            queries.push_back(query);
        }
        const auto answers = agent.ask_counters(queries);
        const auto asked = std::exchange(nodes, {});
        for (size_t i = 0; i < asked.size(); ++i)
            if (answers[i] && passes(*answers[i])) nodes.push_back(asked[i]);
    };
    keep_if({.attribute = CLASS_PORT_INFO}, [](const CountersPayload& info) {
        return (field(info, IB_CPI_CAPMASK_F) & has_all_port_select) != 0;
    });
    keep_if({.port = CountersQuery::all_ports},
            [](const CountersPayload& sums) { return errors_in(sums).empty(); });
    return {nodes.begin(), nodes.end()};
}

// Asks one port of each node first, so that a node which cannot be reached costs one timeout and
// not one for each port. The ports are in order. Gives the nodes that left a query unanswered.
std::set<int> ask_each_port(Agent& agent, const Topology& topology,
                            const std::vector<PortId>& ports, uint16_t attribute,
                            const std::function<void(PortId, const CountersPayload&)>& take) {
    std::vector<PortId> firsts;
    std::vector<PortId> others;
    for (const auto id : ports)
        (firsts.empty() || firsts.back().node != id.node ? firsts : others).push_back(id);
    std::set<int> failed;
    for (auto* ids : {&firsts, &others}) {
        std::erase_if(*ids, [&failed](PortId id) { return failed.contains(id.node); });
        std::vector<CountersQuery> queries;
        for (const auto id : *ids) queries.push_back({lid_of(topology, id), id.port, attribute});
        const auto answers = agent.ask_counters(queries);
        for (size_t i = 0; i < answers.size(); ++i)
            if (answers[i])
                take((*ids)[i], *answers[i]);
            else
                failed.insert((*ids)[i].node);
    }
    return failed;
}

// PortExtendedSpeedsCounters has a count for each lane, but under Reed-Solomon one for the port and
// in another place. PortInfoExtended says which, and is asked only where it matters.
void read_fec(Agent& agent, Topology& topology, const std::vector<PortId>& ports) {
    constexpr uint32_t fire_code = 1;
    struct Counts {
        PortId id;
        uint64_t of_lanes = 0;
        uint64_t of_port = 0;
    };
    std::vector<Counts> found;
    std::vector<Smp> asked;
    ask_each_port(agent, topology, ports, IB_GSI_PORT_EXT_SPEEDS_COUNTERS,
                  [&](PortId id, const CountersPayload& answer) {
                      Counts counts{id, 0, field(answer, IB_PESC_PORT_FEC_UNCORR_BLOCK_CTR_F)};
                      for (int lane = 0; lane < topology.port(id).mode.lanes; ++lane)
                          counts.of_lanes += field(
                              answer,
                              static_cast<MAD_FIELDS>(IB_PESC_FEC_UNCORR_BLOCK_CTR_LANE0_F + lane));
                      topology.port(id).has_fec_count = true;
                      if (counts.of_lanes + counts.of_port == 0) return;
                      found.push_back(counts);
                      asked.push_back({IB_ATTR_PORT_INFO_EXT, topology.end_port(id).route,
                                       static_cast<uint32_t>(id.port)});
                  });
    const auto modes = agent.ask_all(asked);
    for (size_t i = 0; i < found.size(); ++i) {
        const auto& [id, of_lanes, of_port] = found[i];
        topology.port(id).has_fec_count = modes[i].has_value();
        if (!modes[i]) continue;
        const auto mode = field(*modes[i], IB_PORT_EXT_FEC_MODE_ACTIVE_F);
        if (const auto blocks = mode > fire_code ? of_port : of_lanes; blocks > 0)
            topology.port(id).errors[host::uncorrectable_blocks] = blocks;
    }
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
    std::vector<PortId> linked;
    for (const int index : nodes) {
        auto& node = topology.nodes[index];
        node.has_counters = true;
        for (PortId id{index, 1}; id.port < std::ssize(node.ports); ++id.port) {
            topology.port(id).errors.clear();
            topology.port(id).has_fec_count = false;
            if (!topology.port(id).peer) continue;
            linked.push_back(id);
            if (lid_of(topology, id) == 0) node.has_counters = false;
        }
    }
    const auto is_unread = [&topology](PortId id) { return !topology.node(id).has_counters; };
    auto suspects = linked;
    std::erase_if(suspects, [&](PortId id) { return is_unread(id) || clean.contains(id.node); });
    const auto take = [&topology](PortId id, const CountersPayload& answer) {
        topology.port(id).errors = errors_in(answer);
    };
    for (const int node : ask_each_port(agent, topology, suspects, IB_GSI_PORT_COUNTERS, take))
        topology.nodes[node].has_counters = false;
    std::erase_if(linked,
                  [&](PortId id) { return is_unread(id) || !topology.port(id).may_count_fec; });
    read_fec(agent, topology, linked);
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
