#include <gmock/gmock.h>

#include "tests/bench/simulated_profiles.hpp"

namespace rdmactl::cluster {
namespace {

Strings outliers_of(const api::CompareReply& reply) {
    Strings rows;
    rows.reserve(reply.outliers.size());
    for (const auto& one : reply.outliers)
        rows.push_back(strf("{}|{}|{}|{}", one.nodeset, one.fact, one.value.value_or("-"),
                            one.usual.value_or("-")));
    return rows;
}

TEST(Compare, IdentityAndOtherHardwareAreNoDifference) {
    const auto reply = compare_simulated(10, [](int host) {
        auto profile = host < 8 ? simulated_profile(host) : simulated_profile(host, 2, "storage");
        if (host >= 8) profile.traits["SOME_SETTING_1"] = "yes";
        return profile;
    });
    EXPECT_TRUE(reply.ok);
    EXPECT_EQ(reply.groups.at(1).nodeset, "gpu[8-9]");
}

TEST(Compare, EachDifferenceIsOneRow) {
    const auto reply = compare_simulated(10, [](int host) {
        auto profile = simulated_profile(host);
        for (auto& adapter : profile.adapters)
            if (host == 1 || host == 2) adapter.traits["firmware"] = "old";
        if (host == 4) profile.adapters[5].ports[0].traits["PFC"] = "off";
        if (host == 6) profile.adapters.erase(profile.adapters.begin() + 2);
        return profile;
    });
    EXPECT_THAT(outliers_of(reply),
                testing::UnorderedElementsAre("gpu[1-2]|mlx5_[0-7] firmware|old|28.39.1002",
                                              "gpu4|mlx5_5 PFC|off|priority 3",
                                              "gpu6|mlx5_2 adapter|-|0000:02:00.0"));
}

TEST(Compare, AHostThatCouldNotReadAllIsNotAlikeAndItsFixHasItsHost) {
    const Strings names{"gpu0", "gpu1", "gpu2"};
    auto unread = error_finding(Code::unknown, "could not read", fix_until_reboot("rdmactl start"));
    unread.remedy.fix->host = "elsewhere";
    AgentOutput output({.names = names});
    HostProfiles profiles;
    for (const auto& line :
         split(encode_profile({.profile = simulated_profile(0), .findings = {unread}}), "\n"))
        if (const auto event = output.take("gpu0: " + line)) profiles.add(0, event->json);
    profiles.add(1, R"({"format": 99})");
    const auto reply = profiles.compare(names, {{2, {HostFailure::Cause::not_installed}}});
    EXPECT_FALSE(reply.ok);
    EXPECT_EQ(reply.silent_nodeset, "gpu[0-2]");
    ASSERT_EQ(reply.findings.size(), 3U);
    EXPECT_EQ(reply.findings[0].code, Code::protocol);
    EXPECT_EQ(reply.findings[2].message, "gpu0 could not read");
    EXPECT_EQ(reply.findings[2].remedy.line(), "On gpu0: rdmactl start");
}

api::Profile without_pfc_from_host_1(int host) {
    auto profile = simulated_profile(host);
    if (host >= 1) profile.adapters[5].ports[0].traits["PFC"] = "off";
    return profile;
}

TEST(Compare, ATieIsOneRowThatNamesBothSides) {
    const auto reply = compare_simulated(2, without_pfc_from_host_1);
    EXPECT_THAT(outliers_of(reply), testing::ElementsAre("gpu1|mlx5_5 PFC|off|priority 3"));
    EXPECT_EQ(reply.outliers.at(0).tied_nodeset, "gpu0");
}

TEST(Compare, TheOneHostThatIsRightOutvotesTheRest) {
    EXPECT_THAT(outliers_of(compare_simulated(4, without_pfc_from_host_1, 0)),
                testing::ElementsAre("gpu[1-3]|mlx5_5 PFC|off|priority 3"));
    const auto lost =
        compare_simulated(2, [](int host) { return simulated_profile(host, 1 + host); }, 1);
    EXPECT_THAT(outliers_of(lost), testing::ElementsAre("gpu0|mlx5_1 adapter|-|0000:01:00.0"));
    const auto silent = HostProfiles().compare({"gpu0", "gpu1"}, {{0, {}}, {1, {}}}, 0);
    EXPECT_EQ(silent.findings.back().message, "nothing was compared, because gpu0 gave no answer");
}

TEST(Compare, AHostThatHasLostHalfItsAdaptersIsNoNewKind) {
    const auto reply =
        compare_simulated(10, [](int host) { return simulated_profile(host, host == 3 ? 4 : 8); });
    EXPECT_EQ(reply.groups.size(), 1U);
    EXPECT_EQ(reply.outliers.size(), 4U);
}

}  // namespace
}  // namespace rdmactl::cluster
