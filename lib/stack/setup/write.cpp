#include "stack/setup/write.hpp"

#include <net/if.h>

#include "base/json.hpp"
#include "host/ipoib.hpp"
#include "host/processes.hpp"

namespace rdmactl::stack {
namespace {

using health::SettingKind;

Result<> write_value(const Root& root, const health::Setting& setting, const std::string& value) {
    const auto& netdev = setting.netdev;
    switch (setting.kind) {
    case SettingKind::dcbx: return host::set_dcbx(netdev, TRY(from_json<int>(value)));
    case SettingKind::pause: return host::set_pause(netdev, TRY(from_json<host::Pause>(value)));
    case SettingKind::ets: return host::set_ets(netdev, TRY(from_json<host::Ets>(value)));
    case SettingKind::dscp:
        return host::set_dscp_priorities(netdev, setting.number,
                                         TRY(from_json<std::vector<int>>(value)));
    case SettingKind::pfc: return host::set_pfc(netdev, TRY(from_json<int>(value)));
    case SettingKind::mtu: {
        const auto index = if_nametoindex(netdev.c_str());
        if (index == 0) return fail_errno(netdev);
        return host::set_link(index, IFLA_MTU, TRY(from_json<uint32_t>(value)));
    }
    case SettingKind::cm_class: {
        const host::Port port{.device = parent_of(setting.port),
                              .port = parse_int<int>(base_name(setting.port)).value_or(0)};
        return host::write_cm_class(host::as_init_sees(root), port, TRY(from_json<int>(value)));
    }
    case SettingKind::sysctl:
        return host::as_init_sees(root).set_attribute("/proc/sys/net/" + setting.path,
                                                      value + "\n");
    case SettingKind::routes:
        return host::write_rail_table(setting.number, TRY(from_json<host::RailTable>(value)));
    }
    return {};
}

}  // namespace

Result<> write_setting(const Root& root, const health::SettingChange& change) {
    const auto& setting = change.setting;
    const auto written = write_value(root, setting, change.to);
    if (written) return {};
    // These two take several requests.
    if (setting.kind == SettingKind::routes || setting.kind == SettingKind::dscp)
        std::ignore = write_value(root, setting, change.from);
    return fail(Code::setting_lost,
                strf("the {} refused {} {}: {}", setting.disturbs() ? "driver" : "kernel",
                     setting.title(), setting.describe(change.to), written.error().message));
}

}  // namespace rdmactl::stack
