#include "cluster/compare/cabling.hpp"

#include <gmock/gmock.h>

#include "cluster/compare/topology.hpp"

namespace rdmactl::cluster {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// Each word is a host, and each letter the switch of one of its rails. Gives "HOST/RAIL" for each
// finding.
Strings miscabled(std::string_view cabling, std::optional<size_t> reference = {}) {
    std::vector<HostUplinks> hosts;
    for (const auto& word : split(cabling)) {
        HostUplinks host{std::to_string(hosts.size()), {}, hosts.size() == reference};
        for (size_t rail = 0; rail < word.size(); ++rail)
            if (const auto name = word.substr(rail, 1); name != "-")
                host.rails[std::to_string(rail)] = {strf("{}/{}", host.host, rail),
                                                    {.system = name, .chassis = name}};
        hosts.push_back(host);
    }
    Strings ports;
    for (const auto& finding : find_miscabled(hosts)) ports.push_back(*finding.port);
    return ports;
}

TEST(Cabling, SoundDesignsAreQuiet) {
    for (const auto* const cabling : {
             "ab ab ab cd cd cd", "aa aa aa bb bb", "a a a b", "aabb aabb aabb ccdd",
             "ab ba",                 // nothing says which is right
             "ab ba ab ba ab",        // a pair of leaves, taken in turns
             "ab ab a- -b --",        // some have heard nothing
             "ax ax ax bx by by by",  // the leaves of one rail are larger
             "ax ax ax bx",           // a new leaf has one host so far
         })
        EXPECT_THAT(miscabled(cabling), IsEmpty()) << cabling;
}

TEST(Cabling, EachWrongCableIsNamed) {
    EXPECT_THAT(miscabled("ab ba ab"), ElementsAre("1/0", "1/1"));
    EXPECT_THAT(miscabled("abcd abcd abdc abdc abcd abcd"),
                ElementsAre("2/2", "2/3", "3/2", "3/3"));
    EXPECT_THAT(miscabled("ab ad ab ab cd cd cb cd"), ElementsAre("1/1", "6/1"));
    EXPECT_THAT(miscabled("aa ab aa aa bb bb bb"), ElementsAre("1/1"));
    EXPECT_THAT(miscabled("abcd abcz abcd"), ElementsAre("1/3"));
    EXPECT_THAT(miscabled("ab ba ba", 0), ElementsAre("1/0", "1/1", "2/0", "2/1"));
}

TEST(Cabling, TwoSwitchesOfOneNameStayApartInATopology) {
    const auto on = [](const std::string& system, const std::string& chassis) {
        return api::Profile{
            .adapters = {{.ports = {{.neighbours = {{.system = system, .chassis = chassis}}}}}}};
    };
    const auto topology = lldp_topology({"n1", "n2", "n3", "n4", "n5"},
                                        {{0, on("cumulus", "0a:01")},
                                         {1, on("cumulus", "0a:02")},
                                         {2, on("leaf3.example.org", "0a:03")},
                                         {3, {}}},
                                        {{4, {}}});
    EXPECT_THAT(
        lines_of(topology->text),
        testing::IsSupersetOf({"SwitchName=leaf3 Nodes=n3", "SwitchName=switch-0a_01-leaf Nodes=n1",
                               "SwitchName=switch-0a_02-leaf Nodes=n2"}));
    EXPECT_EQ(topology->findings.size(), 2);
    EXPECT_EQ(lldp_topology({"n1"}, {{0, {}}}, {}).error().code, Code::not_found);
}

}  // namespace
}  // namespace rdmactl::cluster
