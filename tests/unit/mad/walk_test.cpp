// Walks of simulated fabrics. The functions at the end take the place of libibumad's, so the
// packets are encoded, sent again and matched as they are on a real port.

#include <gmock/gmock.h>
#include <infiniband/mad.h>
#include <infiniband/umad.h>

#include <deque>
#include <numeric>

#include "mad/readings.hpp"

namespace rdmactl::mad {
namespace {

using testing::ElementsAre;
using testing::UnorderedElementsAre;
using Packet = std::array<uint8_t, IB_MAD_SIZE>;

struct SimulatedNode {
    std::string name;
    uint64_t guid = 0;
    bool is_switch = false;
    int ports = 1;
    bool is_silent = false;  // it passes packets on, and answers none
    uint64_t m_key = 0;
    uint32_t device_id = 0;
    bool has_all_port_select = false;
    bool has_silent_agent = false;  // for counters
};

// The walk starts at port 1 of the first node.
struct SimulatedFabric {
    std::vector<SimulatedNode> nodes;
    std::map<PortId, PortId> cables;
    std::deque<Packet> in_flight;
    size_t most_in_flight = 0;
    size_t sets = 0;
    size_t queries_of_all_ports = 0;
    std::deque<std::pair<Packet, int>> queries;  // of counters, with their LIDs
    std::deque<Packet> unanswered;
    size_t most_unanswered = 0;
    std::function<bool(int node, unsigned attribute)> drops = [](int, unsigned) { return false; };

    int add(const std::string& name, int switch_ports = 0) {
        nodes.push_back({.name = name,
                         .guid = 0x100 + nodes.size(),
                         .is_switch = switch_ports > 0,
                         .ports = std::max(switch_ports, 1)});
        return static_cast<int>(nodes.size()) - 1;
    }

    void plug(PortId one, PortId other) {
        cables[one] = other;
        cables[other] = one;
    }

    // The port by which a directed route enters its last node.
    std::optional<PortId> follow(uint8_t* packet) const {
        std::array<uint8_t, 64> path{};
        mad_get_array(packet, 0, IB_DRSMP_PATH_F, path.data());
        PortId at{0, 1};
        for (unsigned hop = 1; hop <= mad_get_field(packet, 0, IB_DRSMP_HOPCNT_F); ++hop) {
            const auto cable = cables.find({at.node, path[hop]});
            if (cable == cables.end() || (hop > 1 && !nodes[at.node].is_switch))
                return std::nullopt;
            at = cable->second;
        }
        return at;
    }

    // Turns the packet into its answer. False if there is none.
    bool answer(uint8_t* packet) {
        const auto at = follow(packet);
        const auto attribute = mad_get_field(packet, 0, IB_MAD_ATTRID_F);
        if (!at || drops(at->node, attribute)) return false;
        const auto& node = nodes[at->node];
        if (node.is_silent ||
            (node.m_key != 0 && node.m_key != mad_get_field64(packet, 0, IB_MAD_MKEY_F)))
            return false;
        auto* const data = packet + IB_SMP_DATA_OFFS;
        if (attribute == IB_ATTR_NODE_DESC) std::ranges::copy(node.name, data);
        if (attribute == IB_ATTR_NODE_INFO) {
            mad_set_field(data, 0, IB_NODE_TYPE_F, node.is_switch ? IB_NODE_SWITCH : IB_NODE_CA);
            mad_set_field(data, 0, IB_NODE_NPORTS_F, node.ports);
            mad_set_field(data, 0, IB_NODE_DEVID_F, node.device_id);
            mad_set_field(data, 0, IB_NODE_LOCAL_PORT_F, at->port);
            mad_set_field64(data, 0, IB_NODE_GUID_F, node.guid);
            mad_set_field64(data, 0, IB_NODE_PORT_GUID_F,
                            node.guid << 8 | (node.is_switch ? 0 : at->port));
        }
        if (attribute == IB_ATTR_PORT_INFO) {
            constexpr uint32_t down = 1, active = 4, four_lanes = 2, qdr = 4;
            const auto port = static_cast<int>(mad_get_field(packet, 0, IB_MAD_ATTRMOD_F));
            mad_set_field(data, 0, IB_PORT_STATE_F,
                          port == 0 || cables.contains({at->node, port}) ? active : down);
            mad_set_field(data, 0, IB_PORT_LID_F, at->node + 1);
            mad_set_field(data, 0, IB_PORT_LINK_WIDTH_ACTIVE_F, four_lanes);
            mad_set_field(data, 0, IB_PORT_LINK_SPEED_ACTIVE_F, qdr);
        }
        if (attribute == IB_ATTR_MLNX_EXT_PORT_INFO)
            mad_set_field(data, 0, IB_MLNX_EXT_PORT_LINK_SPEED_ACTIVE_F, 1);
        return true;
    }

    // As umad_recv(). A silent agent's timeouts come only once the caller has stopped sending.
    int answer_query(ib_user_mad_t* umad, int timeout_ms) {
        auto* const packet = static_cast<uint8_t*>(umad_get_mad(umad));
        for (; !queries.empty() && nodes[queries.front().second - 1].has_silent_agent;
             queries.pop_front())
            unanswered.push_back(queries.front().first);
        if (queries.empty() && unanswered.size() > most_unanswered) {
            most_unanswered = unanswered.size();
            Deadline(1s).pause(Duration(timeout_ms));
            return -ETIMEDOUT;
        }
        umad->status = queries.empty() ? ETIMEDOUT : 0;
        std::ranges::copy(queries.empty() ? unanswered.front() : queries.front().first, packet);
        if (queries.empty()) {
            unanswered.pop_front();
            return 0;
        }
        auto* const data = packet + IB_PC_DATA_OFFS;
        if (mad_get_field(data, 0, IB_PC_PORT_SELECT_F) == CountersQuery::all_ports)
            ++queries_of_all_ports;
        if (mad_get_field(packet, 0, IB_MAD_ATTRID_F) == CLASS_PORT_INFO &&
            nodes[queries.front().second - 1].has_all_port_select)
            mad_set_field(data, 0, IB_CPI_CAPMASK_F, 1U << 8);
        queries.pop_front();
        return 0;
    }
};

SimulatedFabric* simulated = nullptr;

// Two hosts on two leaves, each of which has a cable to each of two spines.
class Walk : public testing::Test, public SimulatedFabric {
  protected:
    Walk() {
        simulated = this;
        plug({a, 1}, {leaf1, 1});
        plug({b, 1}, {leaf2, 1});
        plug({leaf1, 3}, {spine1, 1});
        plug({leaf1, 4}, {spine2, 1});
        plug({leaf2, 3}, {spine1, 2});
        plug({leaf2, 4}, {spine2, 2});
    }

    static Topology run(std::vector<uint64_t> m_keys = {0}, Duration limit = 60s) {
        auto agent = Agent::open({}, {}, std::move(m_keys), Deadline(limit)).value();
        return walk(agent, Names::read);
    }

    static Topology run_with_counters() {
        auto topology = run();
        std::vector<int> all(topology.nodes.size());
        std::iota(all.begin(), all.end(), 0);
        auto agent = Agent::open({}, {}, {0}, Deadline(60s)).value();
        read_errors(agent, topology, all);
        return topology;
    }

    // Each as "leaf1/1 a/1".
    static Strings cables_of(const Topology& topology) {
        Strings found;
        for (const auto& [first, second] : topology.cables())
            found.push_back(strf("{}/{} {}/{}", topology.node(first).name, first.port,
                                 topology.node(second).name, second.port));
        return found;
    }

    const int a = add("a");
    const int b = add("b");
    const int leaf1 = add("leaf1", 6);
    const int leaf2 = add("leaf2", 6);
    const int spine1 = add("spine1", 4);
    const int spine2 = add("spine2", 4);
};

TEST_F(Walk, FindsEachNodeAndCableOnceDespiteLoops) {
    plug({leaf1, 5}, {spine1, 3});
    plug({leaf2, 5}, {leaf2, 6});
    const auto topology = run();
    EXPECT_TRUE(topology.complete);
    ASSERT_EQ(topology.nodes.size(), 6U);
    EXPECT_THAT(cables_of(topology),
                UnorderedElementsAre("leaf1/1 a/1", "leaf2/1 b/1", "leaf1/3 spine1/1",
                                     "leaf1/4 spine2/1", "leaf1/5 spine1/3", "spine1/2 leaf2/3",
                                     "spine2/2 leaf2/4", "leaf2/5 leaf2/6"));
    const auto& far = topology.nodes.back().ports.at(1);
    EXPECT_THAT(far.route, ElementsAre(1, 3, 2, 1));
    EXPECT_EQ(std::tuple(far.lid, far.active, far.mode.text()), std::tuple(b + 1, true, "4X QDR"));
}

TEST_F(Walk, OnlyReadsAndSendsNoBurst) {
    run();
    EXPECT_EQ(sets, 0U);
    EXPECT_EQ(most_in_flight, 4U);
}

TEST_F(Walk, NeedsNoSwitch) {
    cables.clear();
    EXPECT_EQ(run().nodes.size(), 1U);
    plug({a, 1}, {b, 1});
    EXPECT_THAT(cables_of(run()), ElementsAre("a/1 b/1"));
}

TEST_F(Walk, AnAdapterWithTwoPortsIsOneNodeAndIsNotWalkedThrough) {
    nodes[b].ports = 3;
    plug({b, 2}, {leaf1, 2});
    plug({b, 3}, {add("beyond"), 1});
    const auto topology = run();
    EXPECT_EQ(topology.nodes.size(), 6U);
    EXPECT_EQ(topology.end_ports().size(), 7U);
}

TEST_F(Walk, MarksThePortsBeforeASilentNodeAndGoesAroundIt) {
    nodes[spine1].is_silent = true;
    const auto topology = run();
    Strings marked;
    for (const auto id : topology.all_ports())
        if (topology.port(id).peer_is_silent)
            marked.push_back(strf("{}/{}", topology.node(id).name, id.port));
    EXPECT_THAT(marked, ElementsAre("leaf1/3", "leaf2/3"));
    EXPECT_EQ(topology.nodes.back().name, "b");
    EXPECT_TRUE(topology.complete);
}

TEST_F(Walk, TwoNodesWithOneGuidStayTwo) {
    nodes[b].guid = nodes[a].guid;
    nodes[spine2].guid = nodes[spine1].guid;
    const auto topology = run();
    EXPECT_EQ(topology.nodes.size(), 6U);
    EXPECT_THAT(cables_of(topology),
                testing::IsSupersetOf({"spine1/2 leaf2/3", "spine2/2 leaf2/4", "leaf2/1 b/1"}));
}

TEST_F(Walk, AnAdapterThatMovesMeanwhileIsNoDuplicate) {
    const int moved = add("moved");
    plug({moved, 1}, {leaf1, 2});
    drops = [&](int node, unsigned /*attribute*/) {
        if (node == leaf2 && cables.erase({leaf1, 2}) > 0) plug({moved, 1}, {leaf2, 2});
        return false;
    };
    const auto topology = run();
    EXPECT_EQ(topology.nodes.size(), 7U);
    EXPECT_THAT(cables_of(topology),
                testing::AllOf(testing::SizeIs(7), testing::Contains("leaf2/2 moved/1")));
}

TEST_F(Walk, LostPacketsAreSentAgain) {
    const auto whole = cables_of(run());
    drops = [count = 0](int, unsigned) mutable { return ++count % 7 == 0; };
    EXPECT_EQ(cables_of(run()), whole);
}

TEST_F(Walk, TriesEachMKey) {
    nodes[leaf2].m_key = 7;
    EXPECT_EQ(run().nodes.size(), 4U);
    EXPECT_EQ(run({0, 7}).nodes.size(), 6U);
}

TEST_F(Walk, IsIncompleteWithoutTimeOrWithoutTheLocalPort) {
    EXPECT_FALSE(run({0}, 0ms).complete);
    nodes[a].is_silent = true;
    EXPECT_FALSE(run().complete);
}

TEST_F(Walk, AsksOnlyMellanoxDevicesWhetherQdrIsFdr10) {
    nodes[a].device_id = 0x1003;
    const auto topology = run();
    EXPECT_EQ(topology.nodes.front().ports.at(1).mode.text(), "4X FDR10");
    EXPECT_EQ(topology.nodes.back().ports.at(1).mode.text(), "4X QDR");
}

TEST_F(Walk, AsksForTheSumOfAllPortsOnlyWhereItIsOffered) {
    nodes[leaf1].has_all_port_select = true;
    EXPECT_TRUE(std::ranges::all_of(run_with_counters().nodes, &Node::has_counters));
    EXPECT_EQ(queries_of_all_ports, 1U);
}

TEST_F(Walk, SilentAgentsAreWaitedForTogether) {
    const int leaf = add("leaf3", 40);
    plug({leaf, 40}, {spine1, 3});
    for (int port = 1; port <= 32; ++port) {
        plug({add("silent"), 1}, {leaf, port});
        nodes.back().has_silent_agent = true;
    }
    EXPECT_EQ(std::ranges::count(run_with_counters().nodes, false, &Node::has_counters), 32);
    EXPECT_EQ(most_unanswered, 32U);
}

TEST(PortInfo, HasXdrInAFieldOfItsOwnAndThirtyEnablesNothing) {
    LinkEnd end;
    const auto set = [&end](MAD_FIELDS name, uint32_t value) {
        mad_set_field(end.port_info.data(), 0, name, value);
        end.management_port = end.port_info;
    };
    set(IB_PORT_CAPMASK_F, 0xc000);
    set(IB_PORT_LINK_WIDTH_ACTIVE_F, 2);
    set(IB_PORT_LINK_SPEED_ENABLED_F, 7);
    set(IB_PORT_LINK_SPEED_EXT_ENABLED_F, 30);
    EXPECT_EQ(end.enabled().best().speed, Speed::qdr);

    set(IB_PORT_LINK_SPEED_EXT_ACTIVE_F, 8);
    end.port_info[56] = 0b0'01'01'001;
    EXPECT_EQ(end.active().text(), "4X NDR");
    set(IB_PORT_CAPMASK2_F, 0x800);
    EXPECT_EQ(std::pair(end.active().text(), end.active().gbps()),
              std::pair(std::string("4X XDR"), 800.0));
    EXPECT_EQ(end.enabled().best().speed, Speed::xdr);
}

TEST(Agent, DoesNotBlameTheMKeyForOmniPath) {
    const auto agent =
        Agent::open({}, {.smp_access = host::SmpAccess::omni_path}, {0}, Deadline(1s));
    EXPECT_EQ(agent.error().code, Code::unsupported);
    EXPECT_THAT(agent.error().message, testing::HasSubstr("Omni-Path"));
}

}  // namespace
}  // namespace rdmactl::mad

using rdmactl::mad::simulated;

extern "C" {

int umad_open_port(const char* /*ca_name*/, int /*portnum*/) {
    return 1;
}
int umad_close_port(int /*portid*/) {
    return 0;
}
int umad_register(int /*portid*/, int /*mgmt_class*/, int /*mgmt_version*/,
                  uint8_t /*rmpp_version*/, long* /*method_mask*/) {
    return 1;
}
int umad_unregister(int /*portid*/, int /*agentid*/) {
    return 0;
}

int umad_send(int /*portid*/, int /*agentid*/, void* umad, int /*length*/, int /*timeout_ms*/,
              int /*retries*/) {
    auto* const packet = static_cast<uint8_t*>(umad_get_mad(umad));
    if (mad_get_field(packet, 0, IB_MAD_MGMTCLASS_F) == IB_PERFORMANCE_CLASS) {
        auto& [query, lid] = simulated->queries.emplace_back();
        std::copy_n(packet, IB_MAD_SIZE, query.begin());
        lid = be16toh(umad_get_mad_addr(umad)->lid);
        return 0;
    }
    std::copy_n(packet, IB_MAD_SIZE, simulated->in_flight.emplace_back().begin());
    simulated->most_in_flight = std::max(simulated->most_in_flight, simulated->in_flight.size());
    simulated->sets += mad_get_field(packet, 0, IB_MAD_METHOD_F) == IB_MAD_METHOD_GET ? 0 : 1;
    return 0;
}

// Like the kernel, this returns a packet that got no answer with the status ETIMEDOUT.
int umad_recv(int /*portid*/, void* umad, int* /*length*/, int timeout_ms) {
    if (simulated->in_flight.empty())
        return simulated->answer_query(static_cast<ib_user_mad_t*>(umad), timeout_ms);
    auto* const packet = static_cast<uint8_t*>(umad_get_mad(umad));
    std::ranges::copy(simulated->in_flight.front(), packet);
    simulated->in_flight.pop_front();
    static_cast<ib_user_mad_t*>(umad)->status = simulated->answer(packet) ? 0 : ETIMEDOUT;
    return 0;
}
}
