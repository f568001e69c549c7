// The record on disk, and the search of it.

#include "monitor/record/record.hpp"

#include <gmock/gmock.h>

#include "monitor/record/coverage.hpp"
#include "monitor/record/search.hpp"
#include "monitor/record/viewer.hpp"
#include "temp_tree.hpp"

namespace rdmactl::monitor {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;
using testing::SizeIs;

constexpr int64_t day = 86400;

class Stored : public testing::Test {
  protected:
    // The event began so long ago.
    StoredEvent add(Code code, int64_t age_s, const std::string& port = "mlx5_0/1",
                    int64_t length_s = 1) {
        StoredEvent event{.id = ++ids,
                          .began = now - age_s,
                          .ended = now - age_s + length_s,
                          .code = code,
                          .port = port,
                          .netdev = "eth" + port.substr(std::min<size_t>(5, port.size()), 1),
                          .message = "what"};
        EXPECT_TRUE(record.put(event));
        return event;
    }

    api::HistoryReply search(const api::HistoryRequest& request, uid_t uid = 0) const {
        return get_history(request, {.uid = uid, .root = tree.root()}).value();
    }

    size_t size_on_disk() const { return tree.root().read(record_file).value().size(); }

    static constexpr size_t slots = 64;
    TempTree tree;
    Record record{tree.root(), slots* slot_size};
    int64_t now = time(nullptr);
    uint64_t ids = 0;
};

TEST_F(Stored, AnEventIsUpdatedInPlaceAndHasTheseKeys) {
    auto event = add(Code::port_down, 10);
    event.message = "changed";
    event.began = 5;
    event.ended.reset();
    event.users = {{7, 1000, "alice", "a.out", "42"}};
    ASSERT_TRUE(record.put(event));
    EXPECT_EQ(tree.mode(record_file), 0600U);
    EXPECT_THAT(
        split(join(split(tree.root().read(record_file).value(), " "), ""), "\n"),
        ElementsAre(R"({"format":1,"whole_since":0})",
                    R"({"id":1,"began":5,"ended":null,"code":"port_down","port":"mlx5_0/1",)"
                    R"("netdev":"eth0","message":"changed","confidential":"","count":1,)"
                    R"("cut_short":false,"users":[{"pid":7,"uid":1000,"user":"alice",)"
                    R"("command":"a.out","job_id":"42","container":null}],)"
                    R"("has_more_users":false})"));
    EXPECT_THAT(search({}).events, SizeIs(1)) << "it still lasts";
}

TEST_F(Stored, AFlappingLinkPushesNothingElseOut) {
    for (int age = 20; age > 0; --age) add(Code::adapter_fault, age * day / 3, "mlx5_1/1");
    for (int age = 5000; age > 0; --age) add(Code::port_down, age);
    EXPECT_EQ(size_on_disk(), slots * slot_size);
    std::map<Code, uint64_t> counts;
    const auto reply = search({.since = 0});
    for (const auto& event : reply.events) counts[event.code] += event.count;
    EXPECT_EQ(counts[Code::port_down], 5000U);
    EXPECT_EQ(std::ranges::count(reply.events, Code::adapter_fault, &api::Event::code), 20);

    const auto few = search({.since = 0, .limit = 40});
    EXPECT_EQ(std::ranges::count(few.events, Code::adapter_fault, &api::Event::code), 20);
    EXPECT_EQ(few.omitted + few.events.size(), reply.events.size());
}

TEST_F(Stored, WhatHadToGoIsAGap) {
    add(Code::recording, 30 * day, "", 30 * day);
    for (int i = 100; i > 0; --i) add(Code::device_added, 8 * day + i, strf("rxe{}/1", i));
    const auto reply = search({.since = now - 20 * day, .until = now});
    ASSERT_THAT(reply.gaps, SizeIs(1));
    EXPECT_EQ(reply.gaps[0].ended, reply.events.at(0).began);
}

TEST_F(Stored, ItIsSearchedByTimePortAndJob) {
    add(Code::recording, 100, "", 40);
    add(Code::recording, 50, "", 50);
    add(Code::port_down, 2 * day);
    add(Code::packet_loss, 90, "mlx5_0/1", 20);
    auto used = add(Code::port_down, 30, "mlx5_1/1");
    used.users = {{7, 1000, "alice", "a.out", "42"}};
    ASSERT_TRUE(record.put(used));

    EXPECT_THAT(search({}).events, SizeIs(2));
    EXPECT_THAT(search({.since = now - 75, .until = now - 60}).events, SizeIs(1));
    for (const auto* const name : {"mlx5_1", "mlx5_1/1", "eth1", "*_1"})
        EXPECT_THAT(search({.port = name}).events, SizeIs(1)) << name;
    EXPECT_THAT(search({.job = "42"}).events, SizeIs(1));
    EXPECT_THAT(search({.job = "4"}).events, IsEmpty());
    const auto gaps = search({.since = now - 80, .until = now}).gaps;
    ASSERT_THAT(gaps, SizeIs(1));
    EXPECT_EQ(std::pair(gaps[0].began, gaps[0].ended), std::pair(now - 60, now - 50));
    EXPECT_FALSE(get_history({.since = now, .until = now - 1}, {.root = tree.root()}));
}

TEST_F(Stored, DamageCostsOnlyItsOwnLines) {
    for (int age = 3; age > 0; --age) add(Code::port_down, age);
    auto text = tree.root().read(record_file).value();
    text.replace(slot_size - 9, 30, 30, 'x');
    text.replace(0, 5, "\xff\xfe{{{");
    tree.write(record_file, text.substr(0, 3 * slot_size + 100));
    const auto reply = search({});
    EXPECT_THAT(reply.events, SizeIs(1));
    EXPECT_EQ(reply.findings.at(0).message, "the record has 1 damaged line");
    add(Code::lid_changed, 0);
    EXPECT_THAT(search({}).events, SizeIs(2));
}

TEST_F(Stored, ALaterReleasesFileIsLeftAloneAndEventsWaitInMemory) {
    const auto later = strf("{:2047}\n", R"({"format":2})");
    tree.write(record_file, later);
    EXPECT_FALSE(record.put({.id = 99, .began = now, .code = Code::port_down}));
    EXPECT_EQ(tree.root().read(record_file), later);
    EXPECT_THAT(search({}).events, SizeIs(1));

    ASSERT_TRUE(tree.root().remove(record_file));
    add(Code::lid_changed, 0);
    EXPECT_FALSE(tree.root().exists(spill_file));
    EXPECT_THAT(search({}).events, SizeIs(2));
}

TEST(Events, ManyProcessesOfOneJobLeaveRoomForOthers) {
    StoredEvent event{.port = std::string(5000, '\1'), .message = std::string(5000, '\1')};
    for (int pid = 1; pid <= 200; ++pid) add_users(event, {{pid, 1000, "alice", "a.out", "1"}});
    add_users(event, {{999, 1001, "bob", "b.out", "2"}});
    EXPECT_EQ(event.users.back().user, "bob");
    EXPECT_TRUE(event.has_more_users);
    EXPECT_LT(fitted_json(event, slot_size - 1).size(), slot_size);
    EXPECT_EQ(api::users_text(event.users),
              "alice (a.out, pid 1 and 12 more, job 1), bob (b.out, pid 999, job 2)");
}

TEST(Viewers, SeeWhatTheirProcWouldShow) {
    const auto sees_others = [](const std::string& options, const std::string& pids = "7") {
        const auto mounts = strf("1 1 0:1 / /proc rw - proc proc {}\n", options);
        const TempTree tree{
            {"/proc/1/mountinfo", mounts},
            {"/proc/7/mountinfo", mounts},
            {"/proc/7/status", strf("Uid:\t5\t5\nGid:\t5\t5\nGroups:\t9\nNSpid:\t{}\n", pids)}};
        return Viewer::of({.uid = 5, .pid = 7, .root = tree.root()}).sees_others;
    };
    EXPECT_TRUE(sees_others("rw"));
    EXPECT_TRUE(sees_others("rw,gid=9,hidepid=invisible"));
    EXPECT_FALSE(sees_others("rw,hidepid=invisible"));
    EXPECT_FALSE(sees_others("rw,gid=8,hidepid=2"));
    EXPECT_FALSE(sees_others("rw", "7\t1")) << "it is in a container";
    EXPECT_FALSE(Viewer::of({.uid = 5, .pid = 7, .root = TempTree{}.root()}).sees_others);

    const auto shown = Viewer{5, false}.view(
        {.message = "told", .confidential = "secret", .users = {{1, 0, "root"}, {7, 5, "me"}}});
    EXPECT_EQ(shown.message, "told");
    EXPECT_THAT(shown.users, ElementsAre(testing::Field(&api::PortUser::user, "me")));
}

}  // namespace
}  // namespace rdmactl::monitor
