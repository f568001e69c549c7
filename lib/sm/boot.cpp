// Starting opensm with the stack, and so at boot.

#include "host/systemd.hpp"
#include "sm/rules.hpp"
#include "sm/settings.hpp"
#include "sm/sm.hpp"

namespace rdmactl::sm {
namespace {

using config::Key;

Result<> set(Key key, const std::string& value, const Call& call, api::SmReply& reply) {
    TRY(config::set(call.root, key, value));
    const auto setting = config::Config::load(call.root).setting(key);
    reply.actions.push_back(
        strf("Set {}={} in {}.", setting.key, shell_quote(setting.value), setting.source));
    return {};
}

}  // namespace

Result<api::SmReply> enable(const api::SmEnableRequest& request, const Call& call) {
    TRY(check_priority(request.priority));
    const auto ports = host::read_ports(call.root);
    // An image, or a host whose stack is stopped, can be set up without its ports.
    Strings guids;
    if (!ports.empty() || !request.ports.empty())
        for (const auto& port : TRY(ports_to_start(ports, request.ports, {})))
            guids.push_back(port.guid);
    TRY(Settings::load(call.root));
    auto systemd = TRY(host::Systemd::connect(call.deadline));

    api::SmReply reply{.enabled = true};
    // By GUID, because udev may give the device another name.
    if (!request.ports.empty()) TRY(set(Key::sm_ports, join(guids, " "), call, reply));
    if (request.priority)
        TRY(set(Key::sm_priority, std::to_string(*request.priority), call, reply));
    TRY(set(Key::sm_start, "yes", call, reply));
    if (systemd.text("rdmactl.service", "UnitFileState") != "enabled") {
        TRY(systemd.set_enabled("rdmactl.service", true));
        reply.actions.emplace_back("Enabled rdmactl.service, which starts it at boot.");
    }
    for (const auto* rival : {"opensm.service", "opensmd.service"})
        if (systemd.text(rival, "UnitFileState") == "enabled")
            reply.findings.push_back(
                warning_finding(Code::sm_conflict,
                                strf("{} also starts at boot, and may take the port first", rival),
                                strf("systemctl disable {}", rival)));
    return reply;
}

Result<api::SmReply> disable(const Empty& /*request*/, const Call& call) {
    api::SmReply reply;
    TRY(set(Key::sm_start, "no", call, reply));
    return reply;
}

}  // namespace rdmactl::sm
