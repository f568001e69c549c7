#include "stack/marker.hpp"

#include "api/json.hpp"

namespace rdmactl::stack {

constexpr const char* marker_file = "/run/rdmactl/stack.json";

Marker read_marker(const Root& root) {
    return api::from_json<Marker>(root.read(marker_file).value_or("{}")).value_or(Marker{});
}

Result<> write_marker(const Root& root, const Marker& marker) {
    return root.replace(marker_file, api::to_json(marker) + "\n");
}

}  // namespace rdmactl::stack
