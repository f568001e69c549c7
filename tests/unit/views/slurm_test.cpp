// What we tell Slurm, and the line that it and NHC get.

#include "views/doctor/slurm.hpp"

#include <gmock/gmock.h>

#include "views/doctor/cause_line.hpp"

namespace rdmactl::doctor {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

Strings update(const std::string& state, const std::string& reason,
               const api::HealthcheckReply& verdict) {
    auto node = strf("NodeName=n1 Arch=x86_64\n   State={} ThreadsPerCore=1 TmpDisk=0\n", state);
    if (!reason.empty()) node += strf("   Reason={} [root@2026-01-01T00:00:00]\n", reason);
    return slurm_update(node, verdict);
}

const api::HealthcheckReply sick{.ok = false,
                                 .findings = {error_finding(Code::port_down, "\"p\"\n is down")}};

TEST(Slurm, DrainsWithOneLineOfReasonAndKeepsItsTime) {
    for (const auto* const state : {"IDLE", "MIXED", "ALLOCATED+COMPLETING", "IDLE+CLOUD"})
        EXPECT_THAT(update(state, "", sick),
                    ElementsAre("state=drain", "reason=rdmactl: port_down: p is down"));
    EXPECT_THAT(update("IDLE+DRAIN", "rdmactl: port_down: other words", sick), IsEmpty());
    EXPECT_EQ(update("IDLE+DRAIN", "rdmactl: no_address: x", sick).size(), 2U);
}

TEST(Slurm, DrainsAResumedNodeThatStillShowsItsOldReason) {
    for (const auto* const reason : {"new DIMM", "rdmactl: port_down: x"})
        EXPECT_THAT(update("IDLE", reason, sick), testing::Contains("state=drain")) << reason;
}

const auto is_anothers_reason =
    testing::AllOf(testing::StartsWith("reason="), testing::Not(testing::HasSubstr("=rdmactl: ")));

TEST(Slurm, LeavesNoReasonOfOursForALaterDrainToInherit) {
    EXPECT_THAT(update("IDLE", "rdmactl: port_down: x", {}), ElementsAre(is_anothers_reason));
    EXPECT_THAT(update("IDLE", "new DIMM", {}), IsEmpty());
}

TEST(Slurm, ResumesOnlyWhatWeDrainedAndOnlyOnProof) {
    for (const auto* const state :
         {"IDLE+DRAIN", "MIXED+DRAIN+MAINTENANCE+RESERVED", "IDLE$+DRAIN"})
        EXPECT_THAT(update(state, "rdmactl: port_down: x", {}),
                    ElementsAre("state=undrain", is_anothers_reason))
            << state;
    EXPECT_THAT(update("IDLE+DRAIN", "rdmactl: port_down: x", {.decided = false}), IsEmpty());
    EXPECT_THAT(update("IDLE", "", {}), IsEmpty());
}

TEST(Slurm, NeverTouchesWhatSomebodyElseTookOut) {
    const std::pair<const char*, const char*> nodes[] = {
        {"IDLE+DRAIN", "bad DIMM, see rdmactl: too"},
        {"IDLE+DRAIN", ""},
        {"DOWN+NOT_RESPONDING", "Not responding"},
        {"DOWN*", ""},
        {"IDLE+FAIL", ""},
        {"MIXED+POWER_DOWN", "saving power"},
        {"MIXED+REBOOT_REQUESTED", ""}};
    for (const auto& [state, reason] : nodes) {
        EXPECT_THAT(update(state, reason, sick), IsEmpty()) << state;
        EXPECT_THAT(update(state, reason, {}), IsEmpty()) << state;
    }
    EXPECT_THAT(slurm_update("Node n1 not found\n", sick), IsEmpty());
}

TEST(Slurm, LeavesOurDrainAloneOnceSomethingElseReliesOnIt) {
    for (const auto* const state : {"MIXED+DRAIN+REBOOT_REQUESTED", "DOWN+DRAIN+REBOOT_ISSUED",
                                    "ALLOCATED+DRAIN+POWER_DOWN", "IDLE+DRAIN+POWERING_DOWN",
                                    "IDLE+DRAIN+INVALID_REG", "ALLOCATED@+DRAIN", "REBOOT+DRAIN"}) {
        EXPECT_THAT(update(state, "rdmactl: no_address: x", {}), IsEmpty()) << state;
        EXPECT_THAT(update(state, "rdmactl: no_address: x", sick), IsEmpty()) << state;
    }
}

std::string line_for(const std::string& message) {
    return cause_line(error_finding(Code::port_down, message));
}

TEST(CauseLine, KeepsOrdinaryWords) {
    EXPECT_EQ(line_for("mlx5_0/1 (a.conf:3); node[1-2] takes 5 µs"),
              "port_down: mlx5_0/1 (a.conf:3); node[1-2] takes 5 us");
    EXPECT_EQ(line_for("the peer's\r\n\tport"), "port_down: the peers port");
}

TEST(CauseLine, HasNoByteThatAShellOrSlurmWouldRead) {
    for (int byte = 0; byte < 256; ++byte)
        for (const char letter : line_for({'a', static_cast<char>(byte), 'b'}))
            EXPECT_TRUE(letter >= ' ' && letter <= '~' &&
                        !contains(std::string_view("'\"`$\\|!"), letter))
                << byte;
}

TEST(CauseLine, FitsSlurmsDatabase) {
    EXPECT_THAT(line_for(std::string(5000, 'x')),
                testing::AllOf(testing::SizeIs(max_cause_line), testing::EndsWith("x...")));
    const auto reason =
        update("IDLE", "",
               {.ok = false,
                .findings = {error_finding(Code::port_down,
                                           std::string(5000, '\x01') + std::string(5000, 'x'))}});
    EXPECT_LE(reason.at(1).size(), 255U);
}

}  // namespace
}  // namespace rdmactl::doctor
