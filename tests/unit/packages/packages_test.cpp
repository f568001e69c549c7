// What the lab cannot show: other releases' output.

#include "packages/packages.hpp"

#include <gmock/gmock.h>

#include "packages/table.hpp"
#include "temp_tree.hpp"

namespace rdmactl::packages {
namespace {

using api::PackageAction;
using testing::ElementsAre;
using testing::HasSubstr;
using enum api::PackageManager;

Strings texts(const Steps& steps) {
    Strings found;
    for (const auto& step : steps)
        found.push_back(strf("{} {} {}", name_of(step.action), step.name, step.version));
    return found;
}

TEST(Table, TakesAnyFamilysName) {
    const auto name = [](const std::string& word, api::PackageManager manager) {
        return choose({word}, manager).value().at(0).entry->name(manager);
    };
    EXPECT_EQ(name("libibverbs-utils", apt), "ibverbs-utils");
    EXPECT_EQ(name("srptools", dnf), "srp_daemon");
    EXPECT_EQ(name("libibverbs", apt), "libibverbs1");
    EXPECT_EQ(name("libibverbs", zypper), "libibverbs");
    EXPECT_EQ(choose({"iwpmd"}, apt).error().code, Code::not_installed);
    EXPECT_THAT(choose({"tols"}, apt).error().message, HasSubstr("'tools'"));
    for (const auto* word : {"", "bash", "-oAPT::X=1", "opensm-"})
        EXPECT_EQ(choose({word}, apt).error().code, Code::usage);
}

TEST(Output, Apt) {
    EXPECT_THAT(texts(parse_apt_steps("Inst a (1 local [all])\nInst b:i386 [1] (2 local [i386])\n"
                                      "Conf a (1 local [all])\nRemv c [3] [d:amd64 ]\n")),
                ElementsAre("install a 1", "upgrade b 2", "remove c 3"));
    const auto inventory =
        parse_apt_inventory("a installed 1\nb config-files 2\nc half-configured 3\n",
                            "b:\n  Candidate: 2\nd:\n  Candidate: (none)\n");
    EXPECT_THAT(inventory.installed, ElementsAre(std::pair{"a", "1"}));
    EXPECT_THAT(inventory.offered, ElementsAre("b"));
}

TEST(Output, DnfWrapsLongNamesAndReplacesPackages) {
    EXPECT_THAT(texts(parse_dnf_steps(" Package   Arch   Version   Repository  Size\n"
                                      "Installing:\n"
                                      " a         x86_64 1-1       base        5 k\n"
                                      "     replacing  old.x86_64 0.9-1\n"
                                      "Upgrading:\n"
                                      " b         x86_64 2-1       base        5 KiB\n"
                                      "   replacing b x86_64 1-1   base        5 KiB\n"
                                      "Removing for dependencies:\n"
                                      " a-very-long-name\n"
                                      "           noarch 3-1       @base       0\n"
                                      "\nTransaction Summary:\n Installing:  1 package\n")),
                ElementsAre("install a 1-1", "remove old ", "upgrade b 2-1",
                            "remove a-very-long-name 3-1"));
    const auto inventory = parse_dnf_inventory(
        "Last check: now\nInstalled Packages\na.x86_64\n    1-1  @base\n"
        "Available Packages\nb.noarch  2-1  base\n");
    EXPECT_THAT(inventory.installed, ElementsAre(std::pair{"a", "1-1"}));
    EXPECT_THAT(inventory.offered, ElementsAre("b"));
}

TEST(Harm, IsRefusedWithTheList) {
    api::PackagePlan plan{apt,
                          {{PackageAction::remove, "libibumad3", "1", true},
                           {PackageAction::remove, "opensm"},
                           {PackageAction::remove, "libosmvendor5"}}};
    EXPECT_TRUE(check_harmless(plan, Operation::remove, {}));
    EXPECT_FALSE(check_harmless(plan, Operation::install, {}));
    EXPECT_EQ(check_harmless(plan, Operation::remove, {.stack_runs = true}).error().remedy.text,
              "rdmactl stop");
    EXPECT_THAT(
        check_harmless(plan, Operation::remove, {.daemons = {{"opensm", 7}}}).error().details,
        ElementsAre("opensm: opensm runs as pid 7"));
    append(plan.steps, {{PackageAction::remove, "qemu"}, {PackageAction::remove, "nfs-common"}});
    EXPECT_THAT(check_harmless(plan, Operation::remove, {}).error().details,
                ElementsAre("qemu", "nfs-common"));
}

}  // namespace
}  // namespace rdmactl::packages
