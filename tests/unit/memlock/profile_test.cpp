// `ulimit` in login scripts, compared with what bash makes of the same text.

#include "memlock/profile.hpp"

#include <gmock/gmock.h>

#include "base/child.hpp"

namespace rdmactl::memlock {
namespace {

TEST(Profile, AgreesWithBash) {
    const std::string start = "ulimit -Sn 200; ulimit -Hn 400\n";
    for (const std::string script :
         {"ulimit -n 64", "ulimit -Sn 64", "  ulimit -S -n 300 # more", "ulimit -Hn 300",
          "ulimit -n '100' 2>/dev/null || true", "ulimit -Sn 500", "ulimit -Hn 100", "ulimit -n",
          "# ulimit -n 64", "echo ulimit -n 64 >/dev/null", "true; ulimit -c 0 -n 90",
          "if false; then\n ulimit -n 30\nfi\nulimit -Sn 70", "f() {\n ulimit -n 30\n}"}) {
        const auto whole =
            strf("{}{{ :\n{}\n}} >/dev/null 2>&1\nulimit -Sn; ulimit -Hn", start, script);
        const auto bash = capture({.argv = {"bash", "-c", whole}}, Deadline(60s)).value();
        const auto ours = after_profile(Limit::of(200, 400, {}), parse_script("/f", script), 'n');
        EXPECT_EQ(strf("{}\n{}\n", ours.soft.bytes, ours.hard.bytes), bash.out) << script;
    }
}

TEST(Profile, ACommandUnderAConditionMayNotRun) {
    for (const auto* const script :
         {"[ $UID = 7 ] && ulimit -l 64", "if [ $UID = 7 ]; then ulimit -l 64; fi",
          "case $- in\n*i*) ulimit -l 64;;\nesac", "[ -z $PS1 ] && return\nulimit -l 64"}) {
        const auto commands = parse_script("/f", script);
        ASSERT_EQ(commands.size(), 1U) << script;
        EXPECT_TRUE(commands[0].conditional) << script;
        EXPECT_EQ(commands[0].value, 64 * kib);
    }
}

}  // namespace
}  // namespace rdmactl::memlock
