// The same bytes as what lldpcli prints, and as an adapter's vital product data.

#include <cstdlib>

#include "host/lldp.hpp"
#include "host/vpd.hpp"

using namespace rdmactl;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    const auto label = host::parse_vpd(text);
    Strings shown{label.product, label.part, label.serial};
    for (const auto& one : host::parse_neighbours(text).value_or(host::LldpNeighbours{}))
        shown.push_back(one.text());
    for (const auto& one : shown)
        if (printable(one) != one) std::abort();
    return 0;
}
