#include "cluster/mesh/acceptance.hpp"

#include <gmock/gmock.h>

namespace rdmactl::mesh {
namespace {

// The names of the checks that did not pass.
std::string failed_checks(const std::function<void(FinalChecks&)>& change) {
    FinalChecks checks{api::HostsDoctorReply{.verdict = Verdict::healthy}, api::CompareReply{},
                       api::FabricReply{}};
    change(checks);
    api::MeshReply reply{.ok = true, .acceptance = api::Acceptance{.hosts = {{.rails = {{}}}}}};
    add_final_checks(reply, checks);
    Strings failed;
    for (const auto& check : reply.acceptance->checks)
        if (check.verdict != api::CheckState::ok) failed.push_back(check.name);
    EXPECT_EQ(reply.ok, failed.empty());
    EXPECT_EQ(reply.findings.size(), failed.size());
    return join(failed);
}

TEST(Acceptance, PassesOnlyIfEveryCheckHasPassed) {
    EXPECT_EQ(failed_checks([](auto&) {}), "");
    EXPECT_EQ(failed_checks([](auto& one) { one.doctor->verdict = Verdict::undecided; }), "doctor");
    EXPECT_EQ(failed_checks([](auto& one) { one.doctor = fail(Code::refused, "interrupted"); }),
              "doctor");
    EXPECT_EQ(failed_checks([](auto& one) { one.compare->outliers = {{"n1", "kernel"}}; }),
              "compare");
    EXPECT_EQ(failed_checks(
                  [](auto& one) { one.compare->findings = {error_finding(Code::miscabled, "")}; }),
              "cables");
    EXPECT_EQ(failed_checks([](auto& one) { one.compare = fail(Code::refused, "interrupted"); }),
              "compare, cables");
    for (const auto flag :
         {&api::FabricReply::ok, &api::FabricReply::complete, &api::FabricReply::fresh})
        EXPECT_EQ(failed_checks([flag](auto& one) { (**one.fabric).*flag = false; }), "cables");
}

}  // namespace
}  // namespace rdmactl::mesh
