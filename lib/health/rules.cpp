#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

Rules all_rules() {
    Rules rules;
    for (const auto of_file :
         {device_rules, stack_rules,   access_rules,   port_rules,    subnet_rules,
          ipoib_rules,  link_rules,    cable_rules,    sandbox_rules, memlock_rules,
          probe_rules,  storage_rules, monitor_rules,  pci_rules,     adapter_rules,
          setup_rules,  qos_rules,     baseline_rules, worked_rules,  job_rules})
        append(rules, of_file());
    return rules;
}

}  // namespace

std::vector<Graded> apply_rules(const Facts& facts) {
    static const auto rules = all_rules();
    std::vector<Graded> all;
    for (const auto& rule : rules) {
        if (!rule.applies(facts)) continue;
        for (auto& finding : rule.find(facts)) {
            const auto check = rule.check ? rule.check : check_of(finding.code);
            const bool leaves_doubt = !finding.is_error() && rule.warnings_leave_doubt != nullptr &&
                                      rule.warnings_leave_doubt(facts);
            name_far_end(finding, facts);
            all.push_back({std::move(finding), check.value_or(Check::modules), leaves_doubt});
        }
    }
    return all;
}

Finding about(const std::string& port, Finding finding) {
    finding.port = port;
    return finding;
}

}  // namespace rdmactl::health
