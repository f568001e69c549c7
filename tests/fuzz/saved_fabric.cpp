#include "fabric/rules.hpp"
#include "fabric/stored.hpp"
#include "tests/unit/fabric/tree.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    static const fabric::FatTree tree;
    if (const auto saved = fabric::parse_saved(text))
        fabric::evaluate(tree, saved->links_for(tree));
    return 0;
}
