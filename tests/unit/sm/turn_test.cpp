#include "sm/turn.hpp"

#include <gtest/gtest.h>

#include "temp_tree.hpp"

namespace rdmactl::sm {
namespace {

TEST(SmTurn, UsersWaitForEachOtherButRootNeverForThem) {
    const TempTree tree;
    const auto turn_of = [&tree](uid_t uid) {
        return take_turn({.uid = uid, .root = tree.root()}, Deadline(0ms));
    };
    const auto alice = turn_of(1000);
    ASSERT_TRUE(alice && *alice);
    EXPECT_EQ(turn_of(1001).error().code, Code::busy);
    const auto root = turn_of(0);
    ASSERT_TRUE(root && *root);
    EXPECT_EQ(turn_of(0).error().code, Code::busy);
}

}  // namespace
}  // namespace rdmactl::sm
