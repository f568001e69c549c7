#include "health/setup/setting.hpp"

#include <linux/dcbnl.h>

#include "base/json.hpp"
#include "host/qos.hpp"
#include "host/routing.hpp"

namespace rdmactl::health {
namespace {

using config::Key;

std::string describe_routes(const host::RailTable& table) {
    if (table.sources.empty() && table.routes.empty()) return "none";
    constexpr size_t most_named = 4;
    Strings parts;
    for (const auto& route : table.routes)
        if (!route.is_throw)
            parts.push_back(route.destination +
                            (route.gateway.empty() ? "" : " via " + route.gateway));
    if (parts.size() > most_named) parts = {count_of(parts.size(), "destination")};
    return strf("from {} to {}",
                table.sources.empty() ? "no address" : join(table.sources, " and "),
                parts.empty() ? "nowhere" : join(parts, " and "));
}

std::string numbers_text(const std::vector<int>& numbers) {
    Strings texts;
    texts.reserve(numbers.size());
    for (const int number : numbers) texts.push_back(std::to_string(number));
    return join(texts, " ");
}

}  // namespace

SetupKeys SetupKeys::of(const config::Config& config, const SetupKeys& earlier) {
    auto keys = earlier;
    // The other keys could reach a port that these were meant to keep them from.
    if (config.is_in_doubt(Key::roce_ports) || config.is_in_doubt(Key::ignore_ports)) return keys;
    keys.ignored_ports = config.list(Key::ignore_ports);
    keys.ports = config.list(Key::roce_ports);
    if (!config.is_in_doubt(Key::roce_tclass)) {
        keys.traffic_class = config.number(Key::roce_tclass);
        if (keys.traffic_class == 0) keys.traffic_class.reset();  // the key's default
    }
    if (!config.is_in_doubt(Key::roce_pfc)) {
        const auto priority = config.number(Key::roce_pfc);
        keys.pfc_mask = priority ? 1 << *priority : 0;
        if (config.text(Key::roce_pfc).empty()) keys.pfc_mask.reset();
    }
    if (!config.is_in_doubt(Key::roce_mtu)) keys.mtu = config.number(Key::roce_mtu);
    if (!config.is_in_doubt(Key::rail_routing))
        keys.rail_routing = config.is_yes(Key::rail_routing);
    return keys;
}

bool SetupKeys::agrees_with(const SetupKeys& other, Key key) const {
    if (ports != other.ports || ignored_ports != other.ignored_ports) return false;
    switch (key) {
    case Key::roce_tclass: return traffic_class == other.traffic_class;
    case Key::roce_pfc: return pfc_mask == other.pfc_mask && traffic_class == other.traffic_class;
    case Key::roce_mtu: return mtu == other.mtu;
    default: return rail_routing == other.rail_routing;
    }
}

bool Setting::is(const Setting& other) const {
    return kind == other.kind && path == other.path && number == other.number &&
           (kind == SettingKind::routes || subject() == other.subject());
}

Key Setting::key() const {
    if (kind <= SettingKind::pfc) return Key::roce_pfc;
    if (kind == SettingKind::mtu) return Key::roce_mtu;
    return kind == SettingKind::cm_class ? Key::roce_tclass : Key::rail_routing;
}

std::string Setting::subject() const {
    if (!netdev.empty()) return netdev;
    if (kind == SettingKind::routes) return strf("table {}", host::rail_table_of(number));
    return kind == SettingKind::cm_class ? port : "this host";
}

std::string Setting::title() const {
    switch (kind) {
    case SettingKind::dcbx: return "DCBX";
    case SettingKind::pause: return "global pause";
    case SettingKind::ets: return "ETS";
    case SettingKind::dscp: return strf("DSCP {}", number);
    case SettingKind::pfc: return "PFC";
    case SettingKind::mtu: return "MTU";
    case SettingKind::cm_class: return "rdma_cm's class";
    case SettingKind::sysctl:
        return netdev.empty() ? strf("{} {}", path.substr(0, path.find('/')), base_name(path))
                              : base_name(path);
    case SettingKind::routes: return "own routes";
    }
    return "";
}

std::string Setting::describe(const std::string& value) const {
    if (value.empty()) return "unknown";
    switch (kind) {
    case SettingKind::dcbx:
        return (parse_int<int>(value).value_or(0) & DCB_CAP_DCBX_VER_IEEE) != 0 ? "IEEE"
                                                                                : "not IEEE";
    case SettingKind::pause: {
        const auto pause = from_json<host::Pause>(value).value_or(host::Pause{});
        return pause.rx || pause.tx ? "on" : "off";
    }
    case SettingKind::ets:
        return "classes " + numbers_text(from_json<host::Ets>(value).value_or(host::Ets{}).classes);
    case SettingKind::dscp: {
        const auto priorities = from_json<std::vector<int>>(value).value_or(std::vector<int>{});
        return priorities.empty() ? "unmapped" : "at priority " + numbers_text(priorities);
    }
    case SettingKind::pfc: {
        const host::NetdevQos qos{.pfc_mask = parse_int<int>(value)};
        return qos.pfc_mask == 0 ? "off" : "on " + qos.pfc_text();
    }
    case SettingKind::routes:
        return describe_routes(from_json<host::RailTable>(value).value_or(host::RailTable{}));
    default: return value;
    }
}

}  // namespace rdmactl::health
