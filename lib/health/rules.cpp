#include "health/rules.hpp"

#include <algorithm>

#include "health/verdict.hpp"

namespace rdmactl::health {
namespace {

// For a source that comes with findings of its own.
template <auto member>
Findings findings_of(const Facts& facts) {
    return (facts.*member)->findings;
}

Findings path_faults(const Facts& facts) {
    auto findings = facts.path->findings;
    std::erase_if(findings, [](const Finding& one) { return one.code == Code::cm_unreachable; });
    return findings;
}

// A bad value costs only its own feature.
Findings config_problems(const Facts& facts) {
    auto findings = facts.settings().findings();
    std::erase_if(findings, [](const Finding& one) { return one.code == Code::obsolete_key; });
    return as_warnings(std::move(findings));
}

Rules gather_rules() {
    Rules rules{
        {Check::memlock, has<&Facts::memlock>, findings_of<&Facts::memlock>},
        {Check::loopback, has<&Facts::loopback>, findings_of<&Facts::loopback>},
        {Check::path, has<&Facts::path>, path_faults},
        {Check::rdma_conf, has<&Facts::config>, config_problems},
        {Check::rdma_cm, has<&Facts::path>, only<findings_of<&Facts::path>, Code::cm_unreachable>},
    };
    for (const auto of_file :
         {stack_rules, access_rules, port_rules, subnet_rules, link_rules, monitor_rules, pci_rules,
          adapter_rules, qos_rules, baseline_rules, job_rules})
        append(rules, of_file());
    return rules;
}

bool explains(const Finding& earlier, const Finding& later) {
    const bool lowers_limit = earlier.is_error() && (earlier.code == Code::memlock_line_misread ||
                                                     earlier.code == Code::pam_limits_missing);
    const bool same_cause = earlier.code == later.code && later.code != Code::unknown &&
                            (!earlier.port || !later.port || earlier.port == later.port);
    return earlier.where == later.where && earlier.severity <= later.severity &&
           (same_cause || (lowers_limit && later.code == Code::memlock_low));
}

}  // namespace

Findings evaluate(const Facts& facts) {
    Findings all;
    for (size_t check = 0; check < enum_size<Check>; ++check) {
        auto findings = evaluate(facts, static_cast<Check>(check));
        // Probes run into the faults that earlier checks have named. List each cause once.
        if (static_cast<Check>(check) >= Check::loopback)
            std::erase_if(findings, [&all](const Finding& now) {
                return std::ranges::any_of(
                    all, [&now](const Finding& then) { return explains(then, now); });
            });
        append(all, std::move(findings));
    }
    put_errors_first(all);
    return all;
}

Findings apply_rules(const Facts& facts, Check check) {
    static const auto rules = gather_rules();
    Findings findings;
    for (const auto& rule : rules)
        if (rule.check == check && rule.applies(facts)) append(findings, rule.find(facts));
    return findings;
}

Findings evaluate(const Facts& facts, Check check) {
    auto findings = apply_rules(facts, check);
    for (const auto& unread : all_unread(facts))
        if (unread.check == check)
            findings.push_back({Code::unknown, unread.vital ? Severity::error : Severity::warning,
                                Where::local,
                                strf("could not check {}: {}", unread.source, unread.error.message),
                                unread.error.remedy});
    put_errors_first(findings);
    return findings;
}

Finding about(const std::string& port, Finding finding) {
    finding.port = port;
    return finding;
}

}  // namespace rdmactl::health
