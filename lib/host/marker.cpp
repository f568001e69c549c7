#include "host/marker.hpp"

#include "base/json.hpp"

namespace rdmactl::host {

constexpr const char* marker_file = "/run/rdmactl/stack.json";

Marker read_marker(const Root& root) {
    return from_json<Marker>(root.read(marker_file).value_or("{}")).value_or(Marker{});
}

Result<> write_marker(const Root& root, const Marker& marker) {
    return root.replace(marker_file, to_json(marker) + "\n");
}

}  // namespace rdmactl::host
