// ibv_rc_pingpong's handshake.

#include <cstdlib>

#include "probe/protocol/wire.hpp"

using namespace rdmactl;
using namespace rdmactl::probe;

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    const std::string_view input(reinterpret_cast<const char*>(data), size);
    const auto address = decode_stock(input);
    if (address && (!is_stock(input) || encode_stock(*address) != to_lower(input))) std::abort();
    return 0;
}
