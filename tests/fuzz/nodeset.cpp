#include "base/nodeset.hpp"

#include <cstdlib>
#include <set>

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    const auto hosts = expand_nodeset(text, 300);
    if (!hosts || hosts->empty()) return 0;
    if (hosts->size() > 300) std::abort();
    // The folded form is what gets drained, so it must name the same hosts.
    const auto again = expand_nodeset(fold_nodeset(*hosts), 300).value();
    if (std::set(again.begin(), again.end()) != std::set(hosts->begin(), hosts->end()))
        std::abort();
    return 0;
}
