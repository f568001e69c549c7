// Expanding a nodeset, and what Slurm knows of its hosts. The real launchers run in the lab.

#include "cluster/launch/targets.hpp"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include "temp_tree.hpp"

namespace rdmactl::cluster {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

TEST(Targets, TheNodesetIsCheckedAfterTheLauncherExpandsIt) {
    const TempTree tree{{"/clush", "#!/bin/sh\necho clush 1.9\n"}, {"/nodeset", R"(#!/bin/sh
case $2 in many*) seq -f n%.0f "${2#many}";; bad) echo 'Parse error' >&2; exit 1;; *) echo "$2";; esac)"}};
    for (const char* name : {"/clush", "/nodeset"}) chmod(tree.root().path(name).c_str(), 0755);
    const std::string path = getenv("PATH");
    setenv("PATH", strf("{}:{}", tree.directory(), path).c_str(), 1);
    unsetenv("SLURM_JOB_ID");
    unsetenv("SLURM_JOB_NODELIST");

    const auto refusal = [](const std::optional<std::string>& nodeset) {
        const auto targets = find_targets(std::nullopt, nodeset);
        return targets || targets.error().code != Code::usage ? "" : targets.error().message;
    };
    EXPECT_EQ(refusal(strf("many{}", max_hosts)), "");
    EXPECT_EQ(find_targets(std::nullopt, "many100").value().names.size(), 100U);
    const auto with_few_descriptors = [] {
        const rlimit few{256, 256};
        setrlimit(RLIMIT_NOFILE, &few);
        _exit(find_targets(std::nullopt, "many100").error().code == Code::nofile_low ? 0 : 1);
    };
    EXPECT_EXIT(with_few_descriptors(), testing::ExitedWithCode(0), "");
    tree.write("/clush", "#!/bin/sh\necho clush 1.8.3\n");
    EXPECT_THAT(find_targets(std::nullopt, "a b").error().remedy.text, HasSubstr("1.8.4"));
    EXPECT_THAT(refusal(strf("many{}", max_hosts + 1)), HasSubstr("at most 16384 hosts"));
    // This nodeset would call each of them "not a host name", so it was not asked.
    for (const auto* const huge : {"n[1-99999999]", "n[1-99999999999999999999]", "r[1-999]n[1-999]",
                                   "@gpu!n[1,5-99999999/2]", "n[1-99999999"})
        EXPECT_THAT(refusal(huge), HasSubstr("at most 16384 hosts")) << huge;
    for (const auto* const modest : {"n[1-20000]!n[1-10000]", "n[1-99999999/10000]"})
        EXPECT_THAT(refusal(modest), HasSubstr("not a host name")) << modest;
    EXPECT_THAT(refusal("a a"), HasSubstr("two hosts or more"));
    EXPECT_THAT(refusal("a b;c"), HasSubstr("'b;c' is not a host name"));
    EXPECT_THAT(refusal("--help"), HasSubstr("not a nodeset"));
    EXPECT_THAT(refusal("bad"), HasSubstr("Parse error"));
    EXPECT_THAT(refusal(std::nullopt), HasSubstr("needs a NODESET"));
    setenv("PATH", path.c_str(), 1);
}

TEST(Slurm, NodesThatSrunWouldWaitForAreRuledOut) {
    const Strings names{"idle", "silent", "draining", "down", "stranger"};
    const auto ruled_out = [&names](bool in_allocation) {
        Targets targets{Via::srun, "", names, names};
        apply_node_states(
            targets,
            "idle|10.0.0.1|idle|none\nsilent|silent|idle*|none\n"
            "draining|draining|draining|bad DIMM\ndown|down|down|moved\nother|other|down|x\n",
            in_allocation);
        EXPECT_EQ(targets.addresses[0], "10.0.0.1");
        Strings messages;
        for (const auto& [host, why] : targets.ruled_out)
            messages.push_back(why.finding(names[host]).message);
        return messages;
    };
    EXPECT_THAT(ruled_out(false),
                ElementsAre(HasSubstr("does not answer Slurm"), HasSubstr("draining (bad DIMM)"),
                            HasSubstr("down (moved)"), HasSubstr("no partition")));
    EXPECT_EQ(ruled_out(true).size(), 3);
}

}  // namespace
}  // namespace rdmactl::cluster
