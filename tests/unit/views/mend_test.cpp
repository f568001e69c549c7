#include "views/doctor/mend.hpp"

#include <gmock/gmock.h>

namespace rdmactl::doctor {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

// A host whose faults go when their own step is run.
struct Mending : testing::Test {
    api::FixReply mend_it(bool dry_run = false, const api::DoctorRequest& request = {}) {
        const auto examine = [this](const api::DoctorRequest& asked) {
            auto findings = faults;
            if (asked.host) append(findings, of_the_peer);
            return api::DoctorReply{.ok = !has_error(findings), .findings = findings};
        };
        const auto run = [this](const Strings& argv) -> Result<> {
            commands.push_back(join(argv, " "));
            if (is_failing) return fail(Code::refused, "no");
            std::erase_if(faults,
                          [&](const Finding& one) { return one.remedy.text == commands.back(); });
            append(faults, std::exchange(hidden, {}));
            return {};
        };
        return *mend(request, dry_run, {examine, run, [] {}});
    }

    static Finding fault(Code code, const char* verb) {
        return error_finding(code, "", own_fix({{"rdmactl", verb}}));
    }

    Findings faults;
    Findings hidden;  // until the first step
    Findings of_the_peer;
    Strings commands;
    bool is_failing = false;
};

TEST_F(Mending, AFaultThatAnotherHidIsMendedToo) {
    faults = {fault(Code::stack_stopped, "start")};
    hidden = {fault(Code::setting_lost, "reload"), fault(Code::arp_flux, "reload")};
    EXPECT_EQ(mend_it(true).fixed.size(), 1U);
    EXPECT_THAT(commands, IsEmpty());
    const auto reply = mend_it();
    EXPECT_THAT(commands, ElementsAre("rdmactl start", "rdmactl reload"));
    EXPECT_TRUE(reply.ok && reply.changed);
    EXPECT_EQ(reply.fixed.size(), 3U);
}

TEST_F(Mending, NothingRunsThatIsUnsafeOrNotOursOrFromAPeer) {
    auto elsewhere = fault(Code::stack_stopped, "start");
    elsewhere.remedy = elsewhere.remedy.on_host("node2");
    faults = {
        elsewhere, fault(Code::unknown, "stop"),
        error_finding(Code::memlock_low, "", persistent_fix("sed -i 3d /etc/profile")),
        error_finding(Code::mtu_mismatch, "", fix_by_keys({"ROCE_MTU=9000"}, Jobs::disturbed))};
    of_the_peer = {fault(Code::stack_stopped, "start")};
    const auto reply = mend_it(false, {.host = "node2"});
    EXPECT_THAT(commands, IsEmpty());
    EXPECT_FALSE(reply.changed);
    EXPECT_EQ(reply.findings.size(), 5U);
}

TEST_F(Mending, AFixThatFailsIsTriedOnceAndReported) {
    faults = {fault(Code::setting_lost, "reload")};
    is_failing = true;
    const auto reply = mend_it();
    EXPECT_EQ(commands.size(), 1U);
    EXPECT_THAT(reply.fixed, IsEmpty());
    EXPECT_EQ(reply.findings.back().message, "`rdmactl reload` failed: no");
}

}  // namespace
}  // namespace rdmactl::doctor
