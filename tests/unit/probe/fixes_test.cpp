// On which host the fix of a probe's finding is to be run, and an index that verbs cannot take.

#include <gmock/gmock.h>

#include "probe/client/session.hpp"
#include "probe/verbs/endpoint.hpp"
#include "tests/unit/probe/adverts.hpp"

namespace rdmactl::probe {
namespace {

Remedy fix_that_names_a_host() {
    auto remedy = fix_until_reboot("ip link set eth0 up");
    remedy.fix->host = "victim";
    return remedy;
}

// The finding that a caller makes of this error, once it has crossed the wire.
Finding as_seen_by_caller(const std::string& reply) {
    HostResult result{{responder_failure(decode_reply(reply).value().error.value(), false)}};
    set_host_of_fixes(result, "node2-mgmt");
    return result.findings.at(0);
}

TEST(Fixes, ThatOfAPeersPortIsForThePeerAsTheUserNamedIt) {
    auto theirs = down(roce(0, {"10.0.0.2"}));
    theirs.problems[0].remedy = fix_that_names_a_host();
    const auto hello =
        decode_reply(to_json(ControlReply{.survey = PortList{.ports = {theirs}}})).value();
    const api::ProbeRequest request;
    ClientSession session(request);
    session.on_hello(
        hello, {.ports = {roce(0, {"10.0.0.1"})}, .chosen = {"mlx5_0/1"}},
        [](const Address&, const Address&) { return true; }, 10s);
    auto result = session.result();
    result.paths.push_back({.findings = result.findings});
    set_host_of_fixes(result, "node2-mgmt");
    ASSERT_EQ(codes(result.findings), Strings{"port_down@peer"});
    EXPECT_EQ(result.findings[0].remedy.text, "ip link set eth0 up");
    EXPECT_EQ(result.findings[0].remedy.line(), "On node2-mgmt: ip link set eth0 up");
    EXPECT_EQ(result.paths[0].findings, result.findings);
}

TEST(Fixes, ALocalOneHasNoHost) {
    HostResult result{{error_finding(Code::port_down, "", fix_that_names_a_host())}};
    set_host_of_fixes(result, "node2");
    EXPECT_EQ(result.findings[0].remedy.fix.value().host, std::nullopt);
}

TEST(Fixes, AResponderNeverChoosesTheHost) {
    const auto reply = [](Code code) {
        return to_json(ControlReply{.error = Error{code, "no", fix_that_names_a_host()}});
    };
    EXPECT_EQ(as_seen_by_caller(reply(Code::no_device)).remedy.fix.value().host, "node2-mgmt");
    EXPECT_EQ(as_seen_by_caller(reply(Code::data_corrupt)).remedy.fix, std::nullopt);
}

TEST(Fixes, AResponderThatSendsNoneGivesAdvice) {
    const auto finding = as_seen_by_caller(
        R"({"error":{"code":"responder_denied","message":"no","remedy":"rdmactl config check"}})");
    EXPECT_EQ(finding.remedy, Remedy("rdmactl config check"));
}

TEST(GidIndex, OneBeyondAByteFailsTheTrialWithItsOwnCause) {
    EXPECT_EQ(narrow_gid_index(255, "mlx5_0").value(), 255);
    const auto error = narrow_gid_index(256, "mlx5_0").error();
    const api::ProbeRequest request;
    Trial trial({}, request, 1);
    trial.result.stage = Stage::connect;
    trial.on_stage_end(Failure(error), false);
    const auto findings = diagnose(trial.result, request);
    ASSERT_EQ(codes(findings), Strings{"unsupported@local"});
    EXPECT_THAT(findings[0].message, testing::HasSubstr("GID index 256 on mlx5_0"));
}

}  // namespace
}  // namespace rdmactl::probe
