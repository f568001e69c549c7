// One answer from each host, through scripts that print what clush and srun would.

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "base/json.hpp"
#include "cluster/launch/ask.hpp"
#include "cluster/launch/protocol.hpp"
#include "temp_tree.hpp"

namespace rdmactl::cluster {
namespace {

using testing::ElementsAre;

// Gives the answers, and then the folded failures.
Strings ask_with_script(Via via, const Strings& names, const std::string& script,
                        Duration timeout = 20s) {
    const TempTree tree;
    const auto program = strf("/{}", name_of(via));
    tree.write(program, "#!/bin/sh\n" + script);
    chmod(tree.root().path(program).c_str(), 0755);
    const std::string path = getenv("PATH");
    setenv("PATH", strf("{}:{}", tree.directory(), path).c_str(), 1);
    Strings lines;
    const auto failures = ask_hosts(
        {.via = via, .nodeset = join(names, ","), .names = names}, "some-agent", timeout,
        [&](HostId host, const std::string& json) { lines.push_back(names[host] + " " + json); },
        [](const std::string&) {});
    setenv("PATH", path.c_str(), 1);
    for (const auto& finding : fold_failures(names, failures.value()))
        lines.push_back(finding.message);
    return lines;
}

TEST(AskHosts, HostsThatFailAlikeAreOneFinding) {
    EXPECT_THAT(ask_with_script(Via::clush, {"n1", "n2", "n3", "n4", "n5"}, R"(
echo 'n1: Welcome'; echo 'n1: rdmactl-mesh-piece [1,'; echo 'n2: rdmactl-mesh-exit 127'
echo 'n1: rdmactl-mesh-report 2]'; echo 'n1: rdmactl-mesh-exit 0'; echo 'n3: rdmactl-mesh-exit 127'
echo 'n4: ssh: No route'; echo 'clush: n4: exited with exit code 255'; echo 'clush: oops')"),
                ElementsAre("n1 [1,2]", "n[2-3] does not have rdmactl installed",
                            "n4 is unreachable: ssh: No route",
                            "n5 is unreachable: clush ended without its answer; clush: oops"));
}

TEST(AskHosts, SrunRunsAgainWithoutTheHostThatFailedItsStep) {
    EXPECT_THAT(ask_with_script(Via::srun, {"a", "b"}, R"(case $2 in
--nodelist=b) echo '0: rdmactl-mesh-node b'; echo '0: rdmactl-mesh-report {}';;
*) echo 'srun: error: Task launch for 7.0 failed on node a: Timed out';; esac)"),
                ElementsAre("b {}", "a is unreachable: Timed out"));
}

TEST(AskHosts, SilentHostsAreGivenUpAtTheTimeout) {
    EXPECT_THAT(ask_with_script(Via::clush, {"n1", "n2"}, "read -r never", 100ms),
                ElementsAre("n[1-2] is unreachable: it gave no answer within 0.1 s"));
}

TEST(AgentOutput, ALongMessageFitsSlurmsLinesAndArrivesWhole) {
    const auto json = to_json(std::string(3000, 'x'));
    AgentOutput output({.names = {"a"}});
    Strings messages;
    for (const auto& line : split(in_pieces(json), "\n")) {
        EXPECT_LT(line.size(), 1000U);
        if (const auto event = output.take("a: " + line)) messages.push_back(event->json);
    }
    EXPECT_THAT(messages, ElementsAre(json));
}

TEST(LineSplitter, DropsALongLineAndKeepsTheNext) {
    LineSplitter lines(4);
    EXPECT_THAT(lines.feed("abcd\nabc"), ElementsAre("abcd"));
    EXPECT_THAT(lines.feed("de\nok\r\n\nx"), ElementsAre("ok", ""));
}

}  // namespace
}  // namespace rdmactl::cluster
