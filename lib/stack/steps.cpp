#include "stack/steps.hpp"

namespace rdmactl::stack {

std::string deny_list(std::string_view heading, const Strings& modules) {
    auto text = strf("# {}\n", heading);
    for (const auto& module : modules) text += strf("blacklist {}\n", module);
    return modules.empty() ? "" : text;
}

std::string action::DenyModules::file_content() const {
    return deny_list("Written by rdmactl from the keys of rdma.conf that say no.", modules);
}

std::string action::SetResponderGroups::file_content() const {
    return gids.empty() ? "" : strf("[Service]\nSupplementaryGroups={}\n", join(gids, " "));
}

action::Label action::RestoreLink::label() const {
    Strings parts;
    if (!interface.parent.empty())
        parts.push_back(strf("P_Key {:#06x} of {}", interface.pkey, interface.parent));
    if (interface.connected) parts.emplace_back("connected mode");
    parts.push_back(strf("MTU {}", interface.mtu));
    if (!interface.master.empty()) parts.push_back("in " + interface.master);
    for (const auto& address : interface.addresses) parts.push_back(address.text);
    if (!interface.routes.empty()) parts.push_back(count_of(interface.routes.size(), "route"));
    return {Action::restore_link, interface.name, join(parts)};
}

action::Label action::RestoreCmDefaults::label() const {
    Strings values;
    for (const auto& [path, value] : defaults.values) values.push_back(strf("{}={}", path, value));
    return {Action::restore_defaults, defaults.device,
            values.empty() ? "its configfs directory" : join(values)};
}

action::Label action::ChangeSetting::label() const {
    const auto& setting = change.setting;
    const auto key = setting.key();
    const auto action = key == config::Key::roce_tclass ? Action::set_class
                        : key == config::Key::roce_pfc  ? Action::set_qos
                        : key == config::Key::roce_mtu  ? Action::set_mtu
                                                        : Action::set_routing;
    if (change.to.empty()) return {action, setting.subject()};
    return {action, setting.subject(),
            strf("{} {}{} in place of {}", setting.title(), setting.describe(change.to),
                 change.takes_back ? " again," : "", setting.describe(change.from))};
}

api::Step Step::for_reply() const {
    const auto label = std::visit([](const auto& one) { return one.label(); }, action);
    return {label.action, label.subject, outcome, cause.empty() ? label.detail : cause};
}

api::Steps for_reply(const Steps& steps) {
    api::Steps shown;
    shown.reserve(steps.size());
    for (const auto& step : steps) shown.push_back(step.for_reply());
    return shown;
}

}  // namespace rdmactl::stack
