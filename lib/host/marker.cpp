#include "host/marker.hpp"

#include "base/json.hpp"
#include "config/config.hpp"
#include "host/catalogue.hpp"
#include "host/modules.hpp"
#include "host/systemd.hpp"

namespace rdmactl::host {
namespace {

Strings links_to(const Root& root, std::string_view unit) {
    Strings links;
    for (const auto& name : root.list("/etc/systemd/system"))
        if (const auto link = strf("/etc/systemd/system/{}/{}", name, unit);
            name.ends_with(".wants") && root.link(link))
            links.push_back(link);
    return links;
}

}  // namespace

Marker read_marker(const Root& root) {
    const auto text = root.read(marker_file);
    if (!text && text.error().code == Code::not_found) return {};
    if (auto marker = from_json<Marker>(text.value_or(""))) return *marker;
    return {.started = root.exists("/sys/module/ib_core") && !root.exists(hold_file)};
}

Result<> write_marker(const Root& root, const Marker& marker) {
    return root.replace(marker_file, to_json(marker) + "\n");
}

bool is_change_unfinished(const Root& root) {
    return root.exists(hold_file) && read_marker(root).started;
}

bool is_change_running(const Root& root) {
    return is_change_unfinished(root) && !root.lock(change_lock, Deadline(0ms));
}

bool is_stack_up(const Root& root) {
    return read_marker(root).started && !root.exists(hold_file);
}

bool is_enabled(const Root& root, std::string_view unit) {
    return !links_to(root, unit).empty();
}

Result<> set_enabled(const Root& root, bool enabled, Deadline deadline) {
    if (root.is_live()) return TRY(Systemd::connect(deadline)).set_enabled(stack_unit, enabled);
    for (const auto& link : links_to(root, stack_unit)) TRY(root.remove(link));
    if (!enabled) return {};
    const auto outside_usr = strf("/lib/systemd/system/{}", stack_unit);
    const auto target =
        root.exists(outside_usr) ? root.canonical(outside_usr) : "/usr" + outside_usr;
    return root.make_link(strf("/etc/systemd/system/multi-user.target.wants/{}", stack_unit),
                          target);
}

int responder_port(const Root& root) {
    const auto text = root.attribute(port_drop_in);
    return parse_int<int>(text.substr(text.rfind('=') + 1))
        .value_or(*config::Config{}.number(config::Key::responder_port));
}

}  // namespace rdmactl::host
