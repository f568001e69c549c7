#include "cluster/doctor/doctor.hpp"

#include <gmock/gmock.h>

#include "cluster/launch/protocol.hpp"

namespace rdmactl::cluster {
namespace {

// Through the lines that clush would print.
api::HostsDoctorReply diagnose_all(const std::vector<Findings>& of_each_host,
                                   HostFailures failures = {}) {
    Targets targets;
    for (size_t host = 0; host < of_each_host.size() + failures.size(); ++host)
        targets.names.push_back(strf("gpu{}", host));
    AgentOutput output(targets);
    HostDiagnoses diagnoses(targets.names);
    for (size_t host = 0; host < of_each_host.size(); ++host) {
        const bool ok = !has_error(of_each_host[host]);
        const api::FixReply reply{{.ok = ok,
                                   .verdict = ok ? Verdict::healthy : Verdict::unhealthy,
                                   .findings = of_each_host[host]}};
        for (const auto& line : split(encode_diagnosis(reply), "\n"))
            if (const auto event = output.take(strf("gpu{}: {}", host, line)))
                diagnoses.add(event->host, event->json);
    }
    return diagnoses.merge(std::move(failures));
}

TEST(HostsDoctor, FindingsThatDifferOnlyInNumbersAreOne) {
    const auto flux = [](int host) {
        return warning_finding(Code::arp_flux, strf("packets from 10.0.0.{} leave by eth0", host),
                               own_fix({{"rdmactl", "reload"}}));
    };
    const auto reply =
        diagnose_all({{flux(0)}, {flux(1), error_finding(Code::port_down, "it is down")}, {}});
    ASSERT_EQ(reply.findings.size(), 2U);
    EXPECT_EQ(reply.findings[0].nodeset, "gpu1");
    EXPECT_EQ(reply.findings[0].example, std::nullopt);
    EXPECT_EQ(reply.findings[1].example, "gpu0");
    EXPECT_EQ(reply.findings[1].remedy.line(), "On gpu[0-1]: rdmactl reload");
    EXPECT_THAT(reply.findings[1].remedy.fix->steps, testing::IsEmpty());
    EXPECT_EQ(reply.healthy_nodeset, "gpu[0,2]");
    EXPECT_EQ(reply.verdict, Verdict::unhealthy);
}

TEST(HostsDoctor, HostsThatNeedDifferentFixesStayApart) {
    const auto down = [](const char* command) {
        return error_finding(Code::port_down, "it is off", fix_until_reboot(command));
    };
    EXPECT_EQ(diagnose_all({{down("ip link set eth0 up")}, {down("ip link set eth1 up")}})
                  .findings.size(),
              2U);
}

TEST(HostsDoctor, ASilentHostLeavesTheClusterUndecided) {
    const auto reply =
        diagnose_all({Findings{}}, {{1, {HostFailure::Cause::unreachable, "no route"}}});
    EXPECT_FALSE(reply.ok);
    EXPECT_EQ(reply.verdict, Verdict::undecided);
    EXPECT_EQ(reply.silent_nodeset, "gpu1");
}

TEST(HostsDoctor, AnAnswerThatIsTooLongKeepsItsFirstErrors) {
    const auto reply =
        diagnose_all({Findings(5000, error_finding(Code::port_down, std::string(200, 'x')))});
    EXPECT_EQ(reply.verdict, Verdict::unhealthy);
    EXPECT_EQ(reply.findings.size(), 1U);
}

}  // namespace
}  // namespace rdmactl::cluster
