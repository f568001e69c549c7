#include "cluster/history/history.hpp"

#include <gmock/gmock.h>

#include "cluster/history/job.hpp"
#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {
namespace {

TEST(Job, SpansAllOfItsRuns) {
    const auto requeued = parse_job_runs("100|200|n[1-2]\n300|400|n3\n", 1000).value();
    EXPECT_EQ(std::tuple(requeued.nodeset, requeued.began, requeued.ended),
              std::tuple("n[1-2],n3", 100, 400));
    for (const auto* const running : {"100|Unknown|n1", "100|5000|n1", "100|NONE|n1\n50|60|n1"})
        EXPECT_EQ(parse_job_runs(running, 1000).value().ended, std::nullopt) << running;
    for (const auto* const waiting : {"", "N/A|N/A|", "2000|3000|n1", "100|100|None assigned"})
        EXPECT_FALSE(parse_job_runs(waiting, 1000)) << waiting;
}

TEST(Job, HasAnIdThatIsNoOption) {
    EXPECT_EQ(parse_job_id(" 42.batch"), "42");
    EXPECT_EQ(parse_job_id("42_7"), "42_7");
    for (const auto* const text : {"", "-a", "1,2", "_1", "1__2", "1_2_3"})
        EXPECT_FALSE(parse_job_id(text)) << text;
}

TEST(Histories, AreMergedByTimeAndAHostWithoutAnAnswerIsAGap) {
    HostHistories histories({"n1", "n2", "n3", "n4"}, {.since = 10, .until = 90});
    histories.add(0,
                  to_json(api::HistoryReply{.until = 90, .events = {{.began = 30, .host = "x"}}}));
    histories.add(1, to_json(api::HistoryReply{.until = 90, .events = {{.began = 20}}}));
    histories.add(2, "{}");
    const auto merged = std::move(histories).merge({{3, {}}});
    EXPECT_FALSE(merged.ok);
    EXPECT_EQ(merged.events.at(0).host + merged.events.at(1).host, "n2n1");
    EXPECT_EQ(to_json(merged.gaps),
              R"([{"began":10,"ended":90,"host":"n3"},{"began":10,"ended":90,"host":"n4"}])");
}

TEST(Histories, AnAgentSendsNoMoreThanALauncherCarries) {
    const auto text = encode_history({}, [](const api::HistoryRequest& request) {
        return api::HistoryReply{.events = {request.limit, {.message = std::string(1000, 'x')}},
                                 .gaps = {10'000, {1, 2}}};
    });
    EXPECT_THAT(text.value().size(),
                testing::AllOf(testing::Gt(max_message_size / 2), testing::Lt(max_message_size)));
}

}  // namespace
}  // namespace rdmactl::cluster
