#include <gmock/gmock.h>

#include "fabric/names.hpp"
#include "fabric/page.hpp"
#include "fabric/path.hpp"
#include "fabric/rules.hpp"
#include "fabric/slurm.hpp"
#include "fabric/stored.hpp"
#include "temp_tree.hpp"
#include "tests/unit/fabric/tree.hpp"

namespace rdmactl::fabric {
namespace {

using mad::Speed;
using testing::HasSubstr;
using testing::Not;

// Each finding as "code", or "code?" for a warning.
std::string verdict(const Topology& topology, const api::Links& saved = {}) {
    Strings codes;
    for (const auto& one : evaluate(topology, saved))
        codes.push_back(strf("{}{}", name_of(one.code), one.is_error() ? "" : "?"));
    return join(codes, " ");
}

TEST(Links, SlowOnesAreToldFromThoseThatAreSoByDesign) {
    FatTree tree;
    EXPECT_EQ(verdict(tree, links_of(tree)), "");
    tree.set_mode(FatTree::host(3), {1, Speed::hdr});
    EXPECT_EQ(verdict(tree), "link_degraded");
    EXPECT_EQ(verdict(tree, links_of(FatTree())), "link_degraded") << "one link is one finding";

    tree.set_mode(FatTree::host(3), {2, Speed::hdr});
    EXPECT_EQ(verdict(tree), "link_degraded?");
    tree.port({FatTree::leaf(0), 4}).enabled.widths = 0x11;
    EXPECT_EQ(verdict(tree), "") << "a split port";

    tree.set_mode(FatTree::host(5), {4, Speed::edr});
    tree.port(FatTree::host(5)).enabled.speeds = 0x37;
    tree.port(FatTree::host(5)).supported = {4, Speed::edr};
    EXPECT_EQ(verdict(tree), "") << "an older adapter";

    FatTree old_cables;
    for (const auto cable : old_cables.cables()) old_cables.set_mode(cable.first, {4, Speed::edr});
    EXPECT_EQ(verdict(old_cables), "");
}

TEST(Counters, GrowthCountsByTheHourAndCongestionIsNoBadCable) {
    const auto after = [](const host::Counters& before, const host::Counters& now, double seconds) {
        FatTree tree;
        CounterHistory history;
        auto& node = tree.nodes[FatTree::leaf(1)];
        node.ports[5].errors = before;
        history.observe(node, 100);
        node.ports[5].errors = now;
        history.observe(node, 100 + seconds);
        return verdict(tree);
    };
    EXPECT_EQ(after({{"symbol_error", 900}}, {{"symbol_error", 905}}, 60), "");
    EXPECT_EQ(after({}, {{"symbol_error", 50}}, 60), "link_degraded");
    EXPECT_EQ(after({}, {{"symbol_error", 50}}, 86400), "");
    EXPECT_EQ(after({{"symbol_error", 900}}, {{"symbol_error", 2}}, 60), "") << "somebody reset it";
    EXPECT_EQ(after({}, {{"port_rcv_errors", 1}}, 60), "link_degraded?");
    EXPECT_EQ(after({}, {{"link_downed", 1}}, 60), "");
    EXPECT_EQ(after({}, {{"link_downed", 2}}, 60), "link_degraded");
    EXPECT_EQ(after({{"symbol_error", 65535}}, {{"symbol_error", 65535}}, 60), "link_degraded?");
    EXPECT_EQ(after({}, {{"port_xmit_discards", 500}}, 60), "congestion?");
    EXPECT_EQ(after({{"port_xmit_discards", 65535}}, {{"port_xmit_discards", 65535}}, 60), "");
}

TEST(Counters, ALostQueryOfFecMakesNoOldBlocksNew) {
    for (const bool was_read : {false, true}) {
        FatTree tree;
        CounterHistory history;
        auto& node = tree.nodes[FatTree::leaf(1)];
        node.ports[5].has_fec_count = was_read;
        history.observe(node, 100);
        node.ports[5].errors = {{host::uncorrectable_blocks, 900}};
        history.observe(node, 160);
        EXPECT_EQ(verdict(tree), was_read ? "link_degraded" : "");
    }
}

TEST(Cabling, EachChangeIsOneFinding) {
    const auto saved = links_of(FatTree());
    FatTree swapped;
    swapped.unplug(FatTree::host(1));
    swapped.unplug(FatTree::host(5));
    swapped.plug(FatTree::host(1), {FatTree::leaf(1), 2});
    swapped.plug(FatTree::host(5), {FatTree::leaf(0), 2});
    EXPECT_EQ(verdict(swapped, saved), "link_moved link_moved");

    FatTree uplink;
    uplink.unplug(FatTree::uplink(1, 0));
    EXPECT_EQ(verdict(uplink, saved), "link_missing");
    uplink.plug({FatTree::leaf(1), 8}, {0, 2});
    EXPECT_EQ(verdict(uplink, saved), "link_moved");

    FatTree replaced;
    for (const int node : {FatTree::host(2).node, FatTree::leaf(2), FatTree::host(9).node})
        replaced.nodes[node].guid = host::format_guid(0x900000 + node);
    EXPECT_EQ(verdict(replaced, saved), "");

    FatTree grown;
    const int leaf = grown.add("leaf9", true);
    for (int spine = 0; spine < 2; ++spine) grown.plug({leaf, 5 + spine}, {spine, 8});
    for (int port = 1; port <= 3; ++port) grown.plug({grown.add("new", false), 1}, {leaf, port});
    EXPECT_EQ(verdict(grown, saved), "drift?");
    EXPECT_EQ(verdict(FatTree(), links_of(grown)), "link_missing");
    EXPECT_THAT(evaluate(FatTree(), links_of(grown)).at(0).message,
                HasSubstr("the switch \"leaf9\", with 3 more nodes behind it"));

    FatTree silent;
    for (int spine = 0; spine < 2; ++spine) silent.port({spine, 8}).peer_is_silent = true;
    EXPECT_EQ(verdict(silent, links_of(grown)), "node_silent");
    silent.complete = false;
    EXPECT_THAT(verdict(silent, links_of(grown)), Not(HasSubstr("link_missing")));
}

TEST(Cabling, AStoredFileIsChecked) {
    EXPECT_EQ(parse_saved(to_json(SavedFabric{.subnets = {{links_of(FatTree())}}}))
                  .value()
                  .links_for(FatTree())
                  .size(),
              18U);
    EXPECT_EQ(parse_saved(R"({"format":2})").error().code, Code::unsupported);
    EXPECT_FALSE(parse_saved(R"({"subnets":[{"links":[{}]}]})"));
}

TEST(Paths, NameTheHopWhereARouteBreaks) {
    FatTree tree;
    const auto from = find_ports(tree, "gpu00.example.org").at(0);
    const auto to = find_ports(tree, std::to_string(tree.port(FatTree::host(5)).lid)).at(0);
    const auto cause = [&] { return trace(tree, from, to).reply.findings.at(0).message; };
    EXPECT_EQ(trace(tree, from, to).reply.hops.size(), 5U);
    auto& exit = tree.nodes[1].forwarding[tree.port(to).lid];
    exit = 1;
    EXPECT_THAT(cause(), HasSubstr("leaf0:MQM9701/U1\", which it has passed before"));
    exit = 7;
    EXPECT_THAT(cause(),
                HasSubstr("\"spine1\", which sends LID 11 to its port 7, which has no link"));
    exit = mad::Node::no_route;
    EXPECT_THAT(cause(), HasSubstr("\"spine1\", which has no route"));
}

std::vector<SharedPart> shared_by(const FatTree& tree, const std::function<bool(PortId)>& is_bad) {
    std::vector<ProbedPath> paths;
    for (int from = 0; from < FatTree::hosts; ++from)
        for (int to = 0; to < from; ++to) {
            auto cables = trace(tree, FatTree::host(from), FatTree::host(to)).cables;
            append(cables, trace(tree, FatTree::host(to), FatTree::host(from)).cables);
            paths.push_back({tree.port(FatTree::host(from)).guid, tree.port(FatTree::host(to)).guid,
                             std::ranges::any_of(cables, [&](mad::Cable cable) {
                                 return is_bad(cable.first) || is_bad(cable.second);
                             })});
        }
    return find_shared_parts(tree, paths);
}

TEST(Paths, BadOnesShareALinkOrASwitchUnlessAHostExplainsThem) {
    const FatTree tree;
    const auto link = shared_by(tree, [](PortId id) { return id == FatTree::uplink(1, 0); });
    ASSERT_EQ(link.size(), 1U);
    EXPECT_EQ(api::Link{link[0].ends}.text(),
              "\"spine0\" port 2 and \"MF0;leaf1:MQM9701/U1\" port 5");
    const auto spine = shared_by(tree, [](PortId id) { return id.node == 1; });
    ASSERT_EQ(spine.size(), 1U);
    EXPECT_EQ(spine[0].ends.at(0).text(), "\"spine1\"");
    EXPECT_TRUE(shared_by(tree, [](PortId id) { return id == FatTree::host(3); }).empty());
    EXPECT_TRUE(shared_by(tree, [](PortId id) {
                    return id == FatTree::host(3) || id == FatTree::host(2);
                }).empty());
}

TEST(Names, StayText) {
    FatTree tree;
    tree.nodes[0].name = "<script>\x1b";
    tree.nodes[FatTree::leaf(1)].name = "x\nSwitchName=evil";
    tree.nodes[FatTree::host(0).node].name = "a,b[1-9]\nNodes=x";
    tree.nodes[FatTree::host(1).node].name = "MT4129 ConnectX7   Mellanox Technologies";
    tree.plug({tree.add("gpu11 mlx5_1", false), 1}, {FatTree::leaf(0), 8});
    tree.set_mode(FatTree::uplink(0, 0), {1, Speed::hdr});
    const auto page = html_page({.findings = evaluate(tree), .links = links_of(tree)});
    EXPECT_THAT(page, testing::AllOf(HasSubstr("<line class=\"error\""), Not(HasSubstr("<script")),
                                     Not(HasSubstr("\x1b"))));
    const auto topology = slurm_topology({.links = links_of(tree)}).value();
    EXPECT_THAT(
        topology.text,
        testing::EndsWith("\nSwitchName=leaf0 Nodes=gpu[02-03]\nSwitchName=leaf2 Nodes=gpu[08-11]\n"
                          "SwitchName=x_SwitchName_evil Nodes=gpu[04-07]\n"
                          "SwitchName=top Switches=leaf0,leaf2,x_SwitchName_evil\n"));
    EXPECT_THAT(topology.findings.at(0).message, HasSubstr("2 adapters"));
}

TEST(Names, AMapAsPeopleSaveItEqualsACleanOne) {
    for (const auto* const text :
         {"0x0002c90300000010 \"a # b\"\n", "# x\n\n 0x0002C90300000010\t\"a # b\" # c\r\n",
          "\ufeff0x0002c90300000010 \"a # b\"", "0x0002c90300000010\xc2\xa0\"a # b\"\n",
          "# x\r0x0002c90300000010 “a # b”\r"}) {
        const auto map = NameMap::parse("f", text);
        EXPECT_THAT(map.names, testing::ElementsAre(testing::Pair("0x0002c90300000010", "a # b")));
        EXPECT_TRUE(map.findings.empty()) << text;
    }
}

TEST(Names, WhatCannotBeUsedIsNamed) {
    const auto map = NameMap::parse("f", "0x10 a\nGUID,name\n0x11\n");
    EXPECT_EQ(map.names.size(), 1U);
    EXPECT_THAT(map.findings.at(0).message, testing::StartsWith("f:2: "));
    const TempTree tree{{"/etc/rdma/ib-node-name-map", {"\xff\xfe#\0", 4}}};
    EXPECT_THAT(NameMap::load(tree.root()).findings.at(0).message, HasSubstr("UTF-16"));
}

TEST(Topology, IsRefusedWhileALeafIsSilentOrGone) {
    const FatTree whole;
    const auto topology_of = [](const Topology& tree, const api::Links& saved) {
        return slurm_topology({.findings = find_gaps(tree, saved), .links = links_of(tree)});
    };
    // As a walk that cannot enter the node finds it.
    const auto without = [&whole](int node, bool is_silent) {
        auto tree = whole;
        for (auto& port : tree.nodes[node].ports)
            if (const auto peer = std::exchange(port.peer, std::nullopt))
                tree.port(*peer) = {
                    .answered = true, .has_link = is_silent, .peer_is_silent = is_silent};
        tree.nodes[node].guid = "unseen";
        return tree;
    };
    EXPECT_EQ(topology_of(without(FatTree::leaf(1), true), {}).error().code, Code::node_silent);
    EXPECT_EQ(topology_of(without(FatTree::leaf(1), false), links_of(whole)).error().code,
              Code::link_missing);
    const auto but_a_host = topology_of(without(FatTree::host(5).node, false), links_of(whole));
    EXPECT_EQ(but_a_host.value().findings.at(0).code, Code::link_missing);
}

TEST(LastResult, ADamagedOneIsNamed) {
    const TempTree tree{{"/run/rdmactl/fabric/last.json", R"({"format":1,"scan":{"links":[{}]}})"}};
    EXPECT_THAT(load_last_result(tree.root()).error().message, HasSubstr("two ends"));
}

}  // namespace
}  // namespace rdmactl::fabric
