// Everything that the daemon's loop does with a client's bytes: framing, parsing and routing.

#include <cstdlib>

#include "daemon/rdmactld/route.hpp"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
    using namespace rdmactl;
    const std::string_view bytes(reinterpret_cast<const char*>(data), size);
    varlink::Frames frames(varlink::max_request_size);
    frames.feed(bytes);
    frames.feed({"\0", 1});
    while (const auto message = frames.next().value_or(std::nullopt)) {
        const auto request = varlink::parse_request(*message);
        if (!request) continue;
        daemon::route(*request, {.uid = 0}, daemon::Mode::system);
        const auto routed = daemon::route(*request, {.uid = 1000}, daemon::Mode::system);
        if (const auto* task = std::get_if<daemon::Task>(&routed);
            task != nullptr && task->is_change)
            std::abort();
    }
    return 0;
}
