// The same bytes as all that apt, dnf and zypper print.

#include "packages/manager.hpp"

using namespace rdmactl::packages;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view text(reinterpret_cast<const char*>(data), size);
    parse_apt_inventory(text, text);
    parse_dnf_inventory(text);
    parse_zypper_inventory(text);
    parse_apt_steps(text);
    parse_dnf_steps(text);
    parse_zypper_steps(text);
    return 0;
}
