// Starting opensm with the stack, and so at boot.

#include <algorithm>

#include "host/marker.hpp"
#include "sm/control.hpp"
#include "sm/rules.hpp"

namespace rdmactl::sm {
namespace {

using config::Key;

Result<> set(Key key, const std::string& value, const Call& call, api::SmReply& reply) {
    const auto edits = TRY(config::plan_set(call.root, key, value));
    const auto setting = config::Config::load(call.root, edits).setting(key);
    if (setting.value == config::Config::load(call.root).text(key)) return {};
    if (!reply.dry_run) TRY(config::write_edits(call.root, edits));
    reply.changed = true;
    reply.actions.push_back(strf("{} {}={} in {}.", reply.dry_run ? "Would set" : "Set",
                                 setting.key, shell_quote(setting.value), setting.source));
    return {};
}

// Fills in the ports and the priority that run now, or else those that `sm start` would choose, so
// that the next boot gives the same.
Result<api::SmEnableRequest> complete(api::SmEnableRequest request, const Units& units,
                                      const Call& call) {
    const auto all = mad::read_ports_with_access(call.root);
    TRY(Settings::load(call.root));
    // A host whose stack is stopped can be set up without its ports.
    if (all.empty() && request.ports.empty()) return request;
    const auto configured = TRY(configured_ports(call.root));
    auto names = request.ports;
    for (const auto& port : all)
        if (request.ports.empty() && units.contains(port.guid) && units.at(port.guid).running())
            names.push_back(port.guid);
    const auto ports = TRY(ports_to_start(all, names.empty() ? configured : names, {}));

    const auto config = config::Config::load(call.root);
    const bool has_priority = request.priority.has_value();
    Strings guids;
    for (const auto& port : ports) {
        // By GUID, because udev may give the device another name.
        guids.push_back(port.guid);
        TRY(config::load_partitions(call.root, TRY(Settings::load(call.root, port.guid)).site));
        if (const auto overrides = Instance(call.root, port.guid).find<SmOverrides>();
            overrides && !has_priority && units.contains(port.guid))
            request.priority = std::max(request.priority, overrides->priority_under(config));
    }
    const auto anyway = ports_to_start(all, configured, {});
    const bool is_configured =
        !configured.empty() && anyway && std::ranges::equal(*anyway, guids, {}, &host::Port::guid);
    const bool is_a_guess = names.empty() && ports[0].state == host::PortState::down;
    if (!request.ports.empty() || !(is_configured || is_a_guess)) request.ports = guids;
    return request;
}

Findings rivals_at_boot(const Root& root) {
    Findings findings;
    for (const auto* rival : {"opensm.service", "opensmd.service"})
        if (host::is_enabled(root, rival))
            findings.push_back(
                warning_finding(Code::sm_conflict,
                                strf("{} also starts at boot, and may take the port first", rival),
                                persistent_fix(strf("systemctl disable {}", rival))));
    return findings;
}

}  // namespace

Result<api::SmReply> enable(const api::SmEnableRequest& given, const Call& call) {
    TRY(check_priority(given.priority));
    TRY(host::require_unmasked(call.root, {host::stack_unit, "rdmactl-opensm@.service"}));
    auto request = given;
    // An image has no ports, and may get its opensm later.
    if (call.root.is_live()) {
        auto systemd = TRY(host::Systemd::connect(call.deadline));
        request = TRY(complete(given, TRY(host::opensm_units(systemd)), call));
    }

    api::SmReply reply{
        .enabled = true, .findings = rivals_at_boot(call.root), .dry_run = request.dry_run};
    if (!request.ports.empty()) TRY(set(Key::sm_ports, join(request.ports, " "), call, reply));
    if (request.priority)
        TRY(set(Key::sm_priority, std::to_string(*request.priority), call, reply));
    TRY(set(Key::sm_start, "yes", call, reply));
    if (host::is_enabled(call.root)) return reply;
    if (!reply.dry_run) TRY(host::set_enabled(call.root, true, call.deadline));
    reply.changed = true;
    reply.actions.push_back(strf("{} rdmactl.service, which starts it at boot.",
                                 reply.dry_run ? "Would enable" : "Enabled"));
    return reply;
}

Result<api::SmReply> disable(const api::ChangeRequest& request, const Call& call) {
    api::SmReply reply{.dry_run = request.dry_run};
    TRY(set(Key::sm_start, "no", call, reply));
    return reply;
}

}  // namespace rdmactl::sm
