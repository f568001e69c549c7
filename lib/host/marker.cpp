#include "host/marker.hpp"

#include "base/json.hpp"
#include "config/config.hpp"

namespace rdmactl::host {

constexpr const char* marker_file = "/run/rdmactl/stack.json";

Marker read_marker(const Root& root) {
    return from_json<Marker>(root.read(marker_file).value_or("{}")).value_or(Marker{});
}

Result<> write_marker(const Root& root, const Marker& marker) {
    return root.replace(marker_file, to_json(marker) + "\n");
}

bool is_enabled(const Root& root) {
    for (const auto& name : root.list("/etc/systemd/system"))
        if (name.ends_with(".wants") &&
            root.exists(strf("/etc/systemd/system/{}/{}", name, stack_unit)))
            return true;
    return false;
}

int responder_port(const Root& root) {
    const auto text = root.attribute(port_drop_in);
    return parse_int<int>(text.substr(text.rfind('=') + 1))
        .value_or(*config::Config{}.number(config::Key::responder_port));
}

}  // namespace rdmactl::host
