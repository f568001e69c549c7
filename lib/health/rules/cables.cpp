// What an Ethernet port's driver, module and neighbour say of its cable.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// "-15.2 dBm, below its alarm level of -13.3 dBm"
std::optional<std::string> outside_limits(std::optional<double> value,
                                          const std::optional<host::ModuleLimits>& limits,
                                          std::string_view unit) {
    if (!value || !limits) return std::nullopt;
    const bool is_low = *value < limits->low_warning;
    if (!is_low && *value <= limits->high_warning) return std::nullopt;
    const bool is_alarm = *value < limits->low_alarm || *value > limits->high_alarm;
    const double level = is_low ? (is_alarm ? limits->low_alarm : limits->low_warning)
                                : (is_alarm ? limits->high_alarm : limits->high_warning);
    return strf("{0:.1f} {1}, {2} its {3} level of {4:.1f} {1}", *value, unit,
                is_low ? "below" : "above", is_alarm ? "alarm" : "warning", level);
}

// A lane that is dark while the link is up is one that the link does not use.
Strings bad_lanes(const host::Cable& cable, std::optional<double> host::Lane::* light,
                  const std::optional<host::ModuleLimits>& limits, std::string_view verb) {
    Strings faults;
    for (size_t i = 0; i < cable.lanes.size(); ++i)
        if (const auto dbm = cable.lanes[i].*light; dbm > host::dark_dbm)
            if (const auto text = outside_limits(dbm, limits, "dBm"))
                faults.push_back(strf("lane {} {} {}", i + 1, verb, *text));
    return faults;
}

std::optional<Finding> degraded_module(const host::Cable& cable, bool has_link) {
    Strings faults;
    Strings remedies;
    const auto add = [&](Strings more, const char* remedy) {
        if (!more.empty()) remedies.emplace_back(remedy);
        append(faults, std::move(more));
    };
    if (const auto heat = outside_limits(cable.temperature_c, cable.temperature_limits, "°C"))
        add({"it is at " + *heat}, "Check the fans and the airflow.");
    if (has_link) {
        add(bad_lanes(cable, &host::Lane::rx_dbm, cable.rx_limits, "receives"),
            "Clean or replace the fibre, and check the module at its far end.");
        add(bad_lanes(cable, &host::Lane::tx_dbm, cable.tx_limits, "sends"), "Replace the module.");
    }
    if (faults.empty()) return std::nullopt;
    return warning_finding(Code::optics_degraded,
                           strf("the module of {} ({}) is outside its own limits: {}", cable.netdev,
                                cable.title(), join(faults, "; ")),
                           join(remedies, " "));
}

}  // namespace

Findings degraded_optics(const Facts& facts) {
    Findings findings;
    for (const auto& [port, cables] : facts.cables)
        for (const auto& cable : cables)
            if (auto finding = degraded_module(cable, !facts.down_reasons.contains(cable.netdev)))
                findings.push_back(about(port, std::move(*finding)));
    return findings;
}

void name_far_end(Finding& finding, const Facts& facts) {
    if (!has_property(finding.code, Property::about_a_cable) || finding.where != Where::local)
        return;
    for (const auto& port : facts.ports()) {
        if (port.label() != finding.port) continue;
        const auto heard = facts.neighbours_of(port);
        auto known = heard;
        add_all_new(known, present_worked_ports(facts)[port.label()].neighbours,
                    &host::LldpNeighbour::netdev);
        for (const auto& one : known)
            finding.message += one.cable_clause(contains(heard, one) ? "leads" : "last led");
    }
}

NoCarrier why_no_carrier(const Facts& facts, const std::string& netdev) {
    constexpr NoCarrier causes[] = {
        {"has no carrier", "Check the cable and the switch port."},
        {"has no cable", "Plug the cable in, or reseat its module."},
        {"has a cable, and nothing answers at its far end",
         "Check that the far end is plugged in, and that the switch port is on."},
        {"cannot agree on a speed with the far end",
         "Give both ends a speed that they and the cable support."},
        {"fails to train its link", "Reseat or replace the cable."},
        {"and the far end differ in their FEC or their lanes",
         "Give both ends the same speed and FEC. `ethtool --show-fec` shows this one's."},
        {"gets too poor a signal", "Clean, reseat or replace the cable."},
        {"has a cable or a module that the adapter cannot use",
         "Reseat it, or replace it with one that the adapter supports."},
        {"has a module that needs more power than the adapter can give",
         "Use another module, or a slot that gives more power."},
        {"has a module that is overheated", "Check the fans and the airflow."}};
    const auto reason = facts.down_reasons.find(netdev);
    return row_of(causes, reason == facts.down_reasons.end() ? host::LinkDownReason::unknown
                                                             : reason->second);
}

Rules cable_rules() {
    return {
        {has<&Facts::hardware>, degraded_optics},
    };
}

}  // namespace rdmactl::health
