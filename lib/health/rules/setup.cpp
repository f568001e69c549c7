// Settings of rdma.conf that are not in effect.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* reload = "rdmactl reload";

const char* how_to_take_dcbx(const std::string& driver) {
    if (driver == "mlx5_core") return "set LLDP_NB_DCBX_P1=0 with mlxconfig";
    if (driver == "ice") return "switch off the private flag fw-lldp-agent with ethtool";
    return "switch off DCBX and LLDP in the adapter's firmware";
}

Remedy remedy_for_failure(const UnmetSetting& unmet) {
    const auto key = config::info(unmet.setting.key()).name;
    if (unmet.setting.key() != config::Key::roce_pfc)
        return strf("Correct {} or leave the port out of ROCE_PORTS, then run `{}`.", key, reload);
    return strf(
        "The kernel's log may have the driver's reason. ice refuses in a bond and beside its "
        "firmware's LLDP agent, and bnxt_en while its firmware owns DCBX. Mend that or unset {}, "
        "then run `{}`.",
        key, reload);
}

// One finding for the settings that one key has on one port. The worst obstacle holds up the
// others.
Finding lost_setting(const std::vector<UnmetSetting>& group, Jobs by_reload) {
    const auto& worst = *std::ranges::max_element(group, {}, &UnmetSetting::obstacle);
    const auto& setting = worst.setting;
    const std::string key(config::info(setting.key()).name);
    Strings differences;
    for (const auto& one : group)
        if (one.obstacle == worst.obstacle)
            differences.push_back(strf("{} has {} {} in place of {}", one.setting.subject(),
                                       one.setting.title(), one.actual, one.wanted));
    auto why = join(differences, "; ");
    auto finding =
        error_finding(Code::setting_lost, "", own_fix({{"rdmactl", "reload"}}, by_reload));
    switch (worst.obstacle) {
    case Obstacle::none: break;
    case Obstacle::not_applied:
        finding.severity = Severity::warning;
        why += ", and it has not been applied";
        break;
    case Obstacle::deferred: finding.severity = Severity::warning; [[fallthrough]];
    case Obstacle::in_use: why += ", and the port was in use, so it was left alone"; break;
    case Obstacle::unsupported:
        finding.severity = Severity::warning;
        why = setting.kind == SettingKind::cm_class
                  ? "rdma_cm has no directory in configfs"
                  : strf("the driver of {} has no {}", setting.subject(), setting.title());
        finding.remedy = setting.kind == SettingKind::cm_class
                             ? strf("Mount configfs on /sys/kernel/config, then run `{}`.", reload)
                             : strf("Unset {}, or leave the port out of ROCE_PORTS.", key);
        break;
    case Obstacle::negotiated:
        why += ", because its firmware takes that from the switch by DCBX";
        finding.remedy = strf("Mend it on the switch. Or {}, then run `{}`.",
                              how_to_take_dcbx(worst.driver), reload);
        break;
    case Obstacle::failed:
        why += strf(", because {}", worst.cause);
        finding.remedy = remedy_for_failure(worst);
        break;
    case Obstacle::put_back:
        why += strf(", because something keeps putting it back, most likely {}", worst.cause);
        finding.remedy =
            strf("Let only one of the two set it: change it there and run `{}`, or unset {}.",
                 reload, key);
        break;
    }
    finding.message = strf("{} is not in effect: {}", key, why);
    finding.key = key;
    if (!setting.port.empty()) finding.port = setting.port;
    return finding;
}

}  // namespace

Jobs effect_of_reload(const Facts& facts) {
    return facts.setup && facts.setup->reload_disturbs ? Jobs::disturbed : Jobs::undisturbed;
}

Findings lost_settings(const Facts& facts) {
    Findings findings;
    for (const auto& group : grouped(facts.setup->unmet, [](const UnmetSetting& one) {
             return std::pair(one.setting.key(), one.setting.port);
         }))
        add_new(findings, lost_setting(group, effect_of_reload(facts)));
    return findings;
}

bool is_unmet(const Facts& facts, config::Key key) {
    return facts.setup && std::ranges::any_of(facts.setup->unmet, [key](const UnmetSetting& one) {
               return one.setting.key() == key;
           });
}

Rules setup_rules() {
    return {
        {has<&Facts::setup>, lost_settings},
    };
}

}  // namespace rdmactl::health
