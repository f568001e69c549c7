// What needs a second user or the kernel's link protections is in tests/lab/test_files.py.

#include "base/output.hpp"

#include <gmock/gmock.h>

#include "temp_tree.hpp"

namespace rdmactl {
namespace {

Result<> write_to(const std::string& name, std::string_view text, mode_t mode = public_mode) {
    return TRY(Output::open(name)).write(text, mode);
}

TEST(Output, OnlyAPublicDocumentKeepsTheOldMode) {
    const TempTree tree{{"/file", "old"}};
    const auto path = tree.root().path("/file");
    ASSERT_EQ(chmod(path.c_str(), 0664), 0);
    ASSERT_TRUE(write_to(path, "public"));
    EXPECT_EQ(tree.mode("/file"), 0664U);
    ASSERT_TRUE(write_to(path, "private", private_mode));
    EXPECT_EQ(tree.mode("/file"), 0600U);
    EXPECT_EQ(tree.root().read("/file"), "private");
}

TEST(Output, OpeningChangesNothingAndALinkStays) {
    const TempTree tree{{"/old", "old"}};
    tree.link("/to-old", "old");
    tree.link("/to-new", "new");
    for (const auto* const name : {"/old", "/new", "/to-old", "/to-new"})
        EXPECT_TRUE(Output::open(tree.directory() + name));
    EXPECT_THAT(tree.root().list("/"), testing::ElementsAre("old", "to-new", "to-old"));
    EXPECT_EQ(tree.root().read("/old"), "old");
    for (const auto* const name : {"/to-old", "/to-new"}) {
        EXPECT_TRUE(write_to(tree.directory() + name, name));
        EXPECT_EQ(tree.root().read("/" + tree.root().link(name).value()), name);
    }
}

TEST(Output, AnInheritedDescriptorGoesOnWhereItIs) {
    const TempTree tree;
    const Fd log(creat(tree.root().path("/log").c_str(), 0644));
    ASSERT_TRUE(write_all(log.get(), "a", Deadline(60s)));
    ASSERT_TRUE(write_to(strf("/dev/fd/{}", log.get()), "b"));
    ASSERT_TRUE(write_all(log.get(), "c", Deadline(60s)));
    EXPECT_EQ(tree.root().read("/log"), "abc");
}

TEST(Output, ANamedPipeIsAStreamAndMayClose) {
    const TempTree tree;
    const auto path = tree.root().path("/pipe");
    ASSERT_EQ(mkfifo(path.c_str(), 0600), 0);
    Fd reader(open(path.c_str(), O_RDONLY | O_NONBLOCK));
    ASSERT_TRUE(write_to(path, "text"));
    EXPECT_EQ(read_all(reader.get(), 100, Deadline(60s)), "text");
    const auto output = Output::open(path);
    reader.reset();
    EXPECT_EQ(output->write("text", public_mode).error().number, EPIPE);
}

TEST(Output, WhatCannotBeWrittenIsKnownAtOnce) {
    const TempTree tree;
    tree.link("/loop", "loop");
    EXPECT_EQ(Output::open("").error().code, Code::usage);
    EXPECT_EQ(Output::open(tree.directory()).error().number, EISDIR);
    EXPECT_EQ(Output::open(tree.directory() + "/absent/file").error().number, ENOENT);
    EXPECT_EQ(Output::open(tree.directory() + "/loop").error().number, ELOOP);
}

}  // namespace
}  // namespace rdmactl
