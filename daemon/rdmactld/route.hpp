// Decides what a request gets: an answer at once, or a worker.
#pragma once

#include <variant>

#include "daemon/rdmactld/workers.hpp"

namespace rdmactl::daemon {

enum class Mode {
    system,    // privileged, on the well-known socket
    private_,  // runs as its one caller, and changes nothing
};

// A whole Varlink message, or a task that lacks only `deliver`.
std::variant<std::string, Task> route(const varlink::Request& request, const Call& caller,
                                      Mode mode);

}  // namespace rdmactl::daemon
