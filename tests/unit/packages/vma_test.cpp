// What the lab cannot show: a host where libvma would work.

#include "packages/vma/vma.hpp"

#include <gmock/gmock.h>

#include "temp_tree.hpp"

namespace rdmactl::vma {
namespace {

using testing::HasSubstr;

class Vma : public testing::Test {
  protected:
    Vma() {
        tree.link("/usr/lib64/libvma.so", "libvma.so.9.8.60");
        reply.library = find_vma(tree.root());
    }
    std::string first_problem(const std::optional<Program>& program = {}) {
        add_verdict(reply, tree.root(), program);
        return reply.findings.empty() ? "" : reply.findings[0].message;
    }

    const TempTree tree{{"/usr/lib64/libvma.so.9.8.60", ""}};
    api::VmaReply reply{.user = "alice",
                        .cap_net_raw = true,
                        .huge_pages_free_bytes = 1 << 30,
                        .ports = {{"mlx5_0/1", "eth0", true, "raw", api::QpOutcome::created}}};
};

TEST_F(Vma, PrintsThePreloadLineOnlyWhenAllIsWell) {
    EXPECT_EQ(first_problem(), "");
    EXPECT_EQ(reply.preload, "LD_PRELOAD=/usr/lib64/libvma.so");
    reply.huge_pages_free_bytes = 0;
    EXPECT_THAT(first_problem(), HasSubstr("huge page"));
    EXPECT_TRUE(reply.ok);
    reply.ports[0].active = false;
    EXPECT_THAT(first_problem(), HasSubstr("mlx5_0/1: it is not active"));
    EXPECT_EQ(reply.preload, std::nullopt);
}

TEST_F(Vma, KnowsWhichReleasesTakeIpoib) {
    reply.ports[0].qp_type = "ud";
    EXPECT_EQ(first_problem(), "");
    reply.library.value().version = "9.8.81";
    EXPECT_THAT(first_problem(), HasSubstr("does not support IPoIB"));
}

TEST_F(Vma, AFileCapabilityNeedsASetuidLibraryByName) {
    reply.cap_net_raw = false;
    EXPECT_EQ(first_problem(), "alice lacks CAP_NET_RAW");
    const Program program{.path = "/bin/app", .has_net_raw = true, .is_privileged = true};
    EXPECT_THAT(first_problem(program), HasSubstr("setuid bit"));
    chmod(tree.root().path("/usr/lib64/libvma.so").c_str(), 04755);
    EXPECT_EQ(first_problem(program), "");
    EXPECT_EQ(reply.preload, "LD_PRELOAD=libvma.so");
    EXPECT_THAT(first_problem(Program{.is_static = true}), HasSubstr("statically"));
}

}  // namespace
}  // namespace rdmactl::vma
