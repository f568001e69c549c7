#include <gmock/gmock.h>

#include <csignal>

#include "daemon/rdmactld/bounds.hpp"
#include "daemon/rdmactld/route.hpp"

namespace rdmactl::daemon {
namespace {

using testing::HasSubstr;

std::string answer_to(const std::string& method, uid_t uid, Mode mode,
                      const std::string& parameters = "{}") {
    const auto routed = route({method, {parameters}}, {.uid = uid}, mode);
    return routed.index() == 0 ? std::get<0>(routed) : "a worker";
}

TEST(Table, OnlyTheseMethodsAreOpenToAnyone) {
    Strings open;
    for (const auto& row : all_methods()) {
        const auto name = strf("io.rdmactl.{}", row.name);
        EXPECT_EQ(answer_to(name, 0, Mode::system), "a worker");
        if (const auto answer = answer_to(name, 1000, Mode::system); answer == "a worker")
            open.emplace_back(row.name);
        else
            EXPECT_THAT(answer, HasSubstr("not_permitted"));
        EXPECT_EQ(answer_to(name, 0, Mode::private_) == "a worker", !is_change(row.access));
    }
    EXPECT_THAT(open, testing::UnorderedElementsAre(
                          "Status", "Wait", "GetFacts", "GetConfig", "GetSm", "ScanFabric",
                          "CheckMemlock", "GetProfile", "GetBaseline", "GetHistory", "Metrics"));
}

TEST(Table, TheUnitsOutwaitTheLongestChange) {
    const auto seconds = [](const std::string& unit, const std::string& key) {
        const auto text = Root(SOURCE_DIRECTORY).read("/units/systemd/" + unit).value();
        return std::chrono::seconds(std::stoi(text.substr(text.find(key) + key.size())));
    };
    for (const auto& row : all_methods()) {
        if (!is_change(row.access)) continue;
        const auto longest = row.prepare("{}")->limit + varlink::worker_grace;
        EXPECT_LT(longest, seconds("rdmactld.service", "TimeoutStopSec=")) << row.name;
        EXPECT_LT(longest, varlink::max_queue_time) << row.name;
    }
    EXPECT_LT(varlink::max_queue_time + find_method("Start")->prepare("{}")->limit,
              seconds("rdmactl.service", "TimeoutSec="));
}

TEST(Table, AMisspeltParameterIsNeverARealRun) {
    for (const auto* parameters : {R"({"dryrun":true})", R"({"dry_run":"yes"})"})
        EXPECT_THAT(answer_to("io.rdmactl.Stop", 0, Mode::system, parameters),
                    HasSubstr("InvalidParameter"));
    EXPECT_THAT(answer_to("io.rdmactl.Nope", 0, Mode::system), HasSubstr("MethodNotFound"));
    EXPECT_THAT(answer_to("nodot", 0, Mode::system), HasSubstr("InterfaceNotFound"));
    EXPECT_THAT(interface_description(),
                HasSubstr("method Stop(\n  dry_run: ?bool,\n  force: ?bool\n)"));
}

TEST(Bounds, OnePastEachIsBusyAndRootKeepsRoom) {
    std::vector<uid_t> holders;
    const auto fill = [&holders](uid_t uid) {
        const auto before = holders.size();
        while (admit(uid, holders, "connections")) holders.push_back(uid);
        return holders.size() - before;
    };
    EXPECT_EQ(fill(1000), max_connections_per_user);
    for (uid_t uid = 1001; uid < 1010; ++uid) fill(uid);
    EXPECT_EQ(fill(0), kept_for_root);
    EXPECT_EQ(holders.size(), max_connections);
}

TEST(Framing, SizeAndDepth) {
    varlink::Frames frames(varlink::max_request_size);
    frames.feed(std::string(varlink::max_request_size, 'x'));
    EXPECT_FALSE(frames.next().value());
    frames.feed({"\0a\0", 3});
    EXPECT_EQ(frames.next().value()->size(), varlink::max_request_size);
    EXPECT_EQ(frames.next().value(), "a");
    frames.feed(std::string(varlink::max_request_size + 1, 'x'));
    EXPECT_EQ(frames.next().error().code, Code::too_large);

    const auto nested = [](int depth) {
        return varlink::parse_request(strf(R"({{"method":"[\"[","x":{}{}}})",
                                           std::string(depth - 1, '['),
                                           std::string(depth - 1, ']')));
    };
    EXPECT_TRUE(nested(max_json_depth));
    EXPECT_EQ(nested(max_json_depth + 1).error().code, Code::too_large);
}

TEST(Workers, OneThatHangsOrCrashesIsReportedAndTheOthersGoOn) {
    sigset_t child;
    sigemptyset(&child);
    sigaddset(&child, SIGCHLD);
    sigprocmask(SIG_BLOCK, &child, nullptr);
    Owned<sd_event, sd_event_unref> loop;
    ASSERT_GE(sd_event_new(Out(loop)), 0);
    Workers workers(loop.get());
    std::map<std::string, std::string> answers;
    const auto submit = [&](const std::string& name, Duration limit, int signal) {
        const auto run = [signal](const Call&) -> Result<std::string> {
            raise(signal);
            return "{}";
        };
        const auto deliver = [&answers, name](const std::string& message, bool) {
            answers[name] = message;
        };
        ASSERT_TRUE(workers.submit({.name = name, .work = {limit, run}, .deliver = deliver}));
    };
    submit("Hang", 0ms, SIGSTOP);
    submit("Crash", 60s, SIGKILL);
    submit("Fine", 60s, 0);
    while (answers.size() < 3) ASSERT_GT(sd_event_run(loop.get(), 100'000'000), 0);
    EXPECT_THAT(answers["Hang"], HasSubstr("did not finish"));
    EXPECT_THAT(answers["Crash"], HasSubstr("died"));
    EXPECT_EQ(answers["Fine"], varlink::reply_message("{}"));
}

}  // namespace
}  // namespace rdmactl::daemon
