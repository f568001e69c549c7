// As whom, and under which limits, doctor checks access to the devices.

#include "views/doctor/context.hpp"

#include <gmock/gmock.h>
#include <unistd.h>

#include "temp_tree.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::doctor {
namespace {

using testing::ElementsAre;

class FindContext : public testing::Test {
  protected:
    Result<ProcessContext> find(const api::DoctorRequest& request) const {
        return find_context(request, {.root = tree.root(), .deadline = Deadline(60s)});
    }

    // The tests may run as root or not.
    Result<ProcessContext> find_without_root(const api::DoctorRequest& request) const {
        return varlink::isolate<ProcessContext>(
            "the search", Deadline(60s), [&]() -> Result<ProcessContext> {
                if (geteuid() == 0) TRY(become({.account = TRY(find_account("nobody"))}));
                return find(request);
            });
    }

    const TempTree tree{{"/etc/os-release", "ID=debian\nVERSION_ID=13\n"},
                        {"/etc/pam.d/sshd", "session required pam_limits.so\n"},
                        {"/etc/security/limits.conf", "* soft memlock 64\n* hard memlock 128\n"}};
};

TEST_F(FindContext, AnOrdinaryCallerIsCheckedAsItIs) {
    const auto context = find_without_root({}).value();
    EXPECT_FALSE(context.account || context.beside);
    EXPECT_THAT(context.memlock, ElementsAre());
}

TEST_F(FindContext, AnOrdinaryCallerMayNotLookIntoOthers) {
    EXPECT_EQ(find_without_root({.user = "root"}).error().code, Code::not_permitted);
    EXPECT_EQ(find_without_root({.unit = "slurmd"}).error().code, Code::not_permitted);
}

TEST_F(FindContext, AUserWhoDoesNotExistIsNamed) {
    EXPECT_THAT(find({.user = "no-such-user"}).error().message, testing::HasSubstr("no-such-user"));
}

TEST_F(FindContext, RootIsNeverTakenForTheUserUnlessNamed) {
    if (!is_host_root()) GTEST_SKIP() << "only root has a choice";
    const auto context = find({}).value();
    EXPECT_NE(context.account.value().uid, 0U);
    EXPECT_THAT(context.memlock, ElementsAre(unlimited, unlimited));
    EXPECT_EQ(find({.user = "root"}).value().account.value().uid, 0U);
}

TEST_F(FindContext, ANamedUserHasTheLimitsAndTheSliceOfALogin) {
    if (!is_host_root()) GTEST_SKIP() << "only root may name another user";
    const auto context = find({.user = "nobody"}).value();
    EXPECT_EQ(context.account.value().name, "nobody");
    EXPECT_THAT(context.memlock, ElementsAre(64 * 1024, 128 * 1024));
    EXPECT_EQ(context.slice, strf("/user.slice/user-{}.slice", context.account->uid));
}

TEST_F(FindContext, AUnitThatCannotBeJoinedLeavesTheRestToCheck) {
    if (!is_host_root()) GTEST_SKIP() << "only root may name a unit";
    const auto context = find({.unit = "rdmactl-no-such-unit"}).value();
    EXPECT_TRUE(context.unit_error && context.account);
    EXPECT_FALSE(context.beside);
    EXPECT_FALSE(find({.unit = "../etc"}));
}

}  // namespace
}  // namespace rdmactl::doctor
