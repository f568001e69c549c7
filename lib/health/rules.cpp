#include "health/rules.hpp"

#include <algorithm>

#include "health/verdict.hpp"

namespace rdmactl::health {
namespace {

template <auto... members>
bool has(const Facts& facts) {
    return ((facts.*members).has_value() && ...);
}

bool is_monitored(const Facts& facts) {
    return facts.is_monitored();
}

// For a source that comes with findings of its own.
template <auto member>
Findings findings_of(const Facts& facts) {
    return (facts.*member)->findings;
}

// For a rule whose findings belong to several checks.
template <Findings (*rule)(const Facts&), Code... codes>
Findings only(const Facts& facts) {
    auto findings = rule(facts);
    std::erase_if(findings, [](const Finding& one) { return ((one.code != codes) && ...); });
    return findings;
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

struct Rule {
    Check check;                    // the row of `doctor` that shows its findings
    bool (*applies)(const Facts&);  // false when a fact that it reads was not collected
    Findings (*find)(const Facts&);
};

constexpr Rule rules[] = {
    {Check::modules, has<&Facts::modules>, missing_modules},
    {Check::modules, has<&Facts::service>, refused_stop},
    {Check::adapter, has<&Facts::modules, &Facts::hardware>, missing_devices},
    {Check::adapter, has<&Facts::hardware>, missing_ports},
    {Check::adapter, has<&Facts::hardware, &Facts::baseline>, lost_adapters},
    {Check::adapter, has<&Facts::hardware>, only<faulty_ports, Code::rdma_disabled>},
    {Check::device_nodes, has<&Facts::access>, unusable_nodes},
    {Check::provider, has<&Facts::hardware, &Facts::access, &Facts::verbs>, missing_providers},
    {Check::ports, has<&Facts::hardware>, only<faulty_ports, Code::port_down>},
    {Check::addresses, has<&Facts::hardware>,
     only<faulty_ports, Code::no_address, Code::netdev_enslaved>},
    {Check::addresses, has<&Facts::hardware>, missing_guids},
    {Check::addresses, has<&Facts::port_mapper_runs>, missing_port_mapper},
    {Check::subnet_manager, has<&Facts::hardware>,
     only<faulty_ports, Code::no_subnet_manager, Code::port_initializing>},
    {Check::subnet_manager, has<&Facts::hardware>, silent_masters},
    {Check::subnet_manager, has<&Facts::opensm_units>, bad_partitions},
    {Check::link_quality, has<&Facts::hardware>, slow_links},
    {Check::link_quality, has<&Facts::hardware>, weakened_bonds},
    {Check::link_quality, has<&Facts::hardware>, full_counters},
    {Check::link_quality, has<&Facts::hardware>, rising_errors},
    {Check::link_quality, is_monitored, unsteady_links},
    {Check::link_quality, has<&Facts::hardware>, earlier_flaps},
    {Check::link_quality, has<&Facts::hardware>, wrong_mtus},
    {Check::cgroup, has<&Facts::cgroup_limits>, tight_cgroups},
    {Check::memlock, has<&Facts::memlock>, findings_of<&Facts::memlock>},
    {Check::loopback, has<&Facts::loopback>, findings_of<&Facts::loopback>},
    {Check::path, has<&Facts::path>, path_faults},
    {Check::monitor, is_monitored, isolation},
    {Check::monitor, is_monitored, failing_peers},
    {Check::monitor, is_monitored, monitor_trouble},
    {Check::monitor, is_monitored, fabric_faults},
    {Check::rdma_conf, has<&Facts::config>, config_problems},
    {Check::rdma_cm, has<&Facts::path>, only<findings_of<&Facts::path>, Code::cm_unreachable>},
    {Check::responder, has<&Facts::service>, silent_responder},
    {Check::pcie, has<&Facts::hardware, &Facts::pci>, slow_pcie_links},
    {Check::pcie, has<&Facts::pci>, pcie_faults},
    {Check::acs, could_use_gpudirect, acs_redirects},
    {Check::iommu, could_use_gpudirect, translating_iommu},
    {Check::gpudirect, could_use_gpudirect, missing_gpudirect},
    {Check::firmware, has<&Facts::hardware, &Facts::pci>, mixed_firmware},
    {Check::kernel_log, has<&Facts::hardware, &Facts::adapter_events>, logged_faults},
    {Check::rails, has<&Facts::rails>, arp_flux},
    {Check::qos, has<&Facts::hardware>, qos_faults},
    {Check::baseline, has<&Facts::hardware, &Facts::baseline>, drift},
    {Check::job_settings, has<&Facts::hardware>, bad_job_settings},
};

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
