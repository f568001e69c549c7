#include <gmock/gmock.h>

#include "base/json.hpp"
#include "cluster/mesh/blame.hpp"
#include "tests/unit/fabric/tree.hpp"

namespace rdmactl::mesh {
namespace {

using fabric::FatTree;

TEST(Blame, ALinkThatTheBadPairsShareTakesThePlaceOfItsHosts) {
    const FatTree tree;
    Strings names;
    for (int host = 0; host < FatTree::hosts; ++host) names.push_back(strf("gpu{:02}", host));
    Results results(names);
    const auto crosses = [&tree](int from, int to) {
        return std::ranges::any_of(
            fabric::trace(tree, FatTree::host(from), FatTree::host(to)).cables,
            [](mad::Cable cable) {
                return cable.first == FatTree::uplink(1, 0) ||
                       cable.second == FatTree::uplink(1, 0);
            });
    };
    results.find_outliers(4);
    for (HostId from = 0; from < FatTree::hosts; ++from)
        for (HostId to = 0; to < from; ++to)
            for (int probe = 0; probe < probes_to_confirm; ++probe) {
                ProbeSummary outcome{.ok = !crosses(from, to) && !crosses(to, from),
                                     .guids = {{tree.port(FatTree::host(from)).guid,
                                                tree.port(FatTree::host(to)).guid}}};
                if (!outcome.ok)
                    outcome.finding = {Code::packet_loss, Severity::error, Where::path};
                results.record({from, to}, outcome);
            }
    ASSERT_TRUE(needs_routes(results));
    EXPECT_NE(blame(results).suspect_nodeset, "");

    const auto reply =
        blame(results, from_json<fabric::Routes>(to_json(fabric::Routes{{tree}})).value());
    ASSERT_EQ(reply.suspects.size(), 1U);
    EXPECT_EQ(reply.suspects[0].kind, api::SuspectKind::link);
    EXPECT_THAT(reply.suspects[0].message,
                testing::StartsWith("the link between \"spine0\" port 2 and"));
    EXPECT_EQ(reply.suspect_nodeset, "");
    EXPECT_FALSE(reply.ok);
}

}  // namespace
}  // namespace rdmactl::mesh
