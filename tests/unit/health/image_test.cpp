// The libraries of a process that has a root of its own.

#include <gmock/gmock.h>

#include "fake_facts.hpp"
#include "health/sources.hpp"

namespace rdmactl::health {
namespace {

using namespace std::string_literals;

bool lacks_libraries(const TempTree& tree, const ImageHints& hints = {}) {
    return has_code(evaluate({.image = look_at_image(tree.root(), hints)}), Code::library_missing);
}

TEST(Image, NeedsTheLibraryAndAProvider) {
    const TempTree tree;
    EXPECT_TRUE(lacks_libraries(tree));
    tree.write("/usr/lib/x86_64-linux-gnu/libibverbs.so.1", "");
    EXPECT_TRUE(lacks_libraries(tree));
    tree.write("/etc/libibverbs.d/mlx5.driver", "driver mlx5\n");
    EXPECT_FALSE(lacks_libraries(tree));
}

TEST(Image, MayHaveThemUnderAnotherPrefix) {
    const TempTree tree{{"/opt/verbs/lib/libibverbs.so.1", ""}};
    EXPECT_TRUE(lacks_libraries(tree));
    EXPECT_FALSE(lacks_libraries(tree, {.library_path = "/opt/none:/opt/verbs/lib"}));
    EXPECT_FALSE(lacks_libraries(tree, {.has_loaded_verbs = true}));
    tree.write("/etc/ld.so.cache", "glibc-ld.so.cache1.1\0\0/opt/verbs/lib/libibverbs.so.1\0"s);
    EXPECT_FALSE(lacks_libraries(tree));
}

TEST(Image, AProgramThatBringsItsOwnNeedsNoProviderOfTheSystem) {
    const TempTree tree{{"/usr/lib64/libibverbs.so.1", ""}};
    EXPECT_FALSE(lacks_libraries(tree, {.has_loaded_verbs = true}));
}

}  // namespace
}  // namespace rdmactl::health
