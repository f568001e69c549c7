// From facts to findings. Rules are pure functions: they read no file and no clock.
#pragma once

#include <algorithm>

#include "health/facts.hpp"

namespace rdmactl::health {

// Errors first, and among them the most fundamental cause first.
Findings evaluate(const Facts& facts);
// The part of it that one check gives.
Findings evaluate(const Facts& facts, Check check);
// The same, without the findings for what could not be read.
Findings apply_rules(const Facts& facts, Check check);

// EXPECT_PORTS: a count, or names, or neither.
struct ExpectedPorts {
    std::optional<int> count;
    Strings names;

    explicit ExpectedPorts(const config::Config& config)
        : count(config.number(config::Key::expect_ports)),
          names(count ? Strings{} : config.list(config::Key::expect_ports)) {}
    bool names_port(const host::Port& port) const {
        return std::ranges::any_of(names,
                                   [&port](const auto& name) { return port.is_named(name); });
    }
};

// Why this one port is of no use, whether or not the host needs it.
std::optional<Finding> port_fault(const Facts& facts, const host::Port& port);
// Whether somebody meant to use a port that does not work.
bool is_in_use(const Facts& facts, const host::Port& port);
// For an InfiniBand port that has a link.
Finding why_not_active(const Facts& facts, const host::Port& port);
// In Gb/s, by EXPECT_RATE.
std::optional<double> expected_rate(const config::Config& config, const host::Port& port);
Finding about(const std::string& port, Finding finding);
// The rate of each port that worked when the baseline was saved, by the name that it has now.
ByPort<double> baseline_rates(const Facts& facts);
// Whether ACS makes the bridge send the traffic between two devices up to the processor.
bool redirects(const host::PciFunction& bridge);
bool could_use_gpudirect(const Facts& facts);
// A RoCE port's settings, and where they put the traffic of jobs. Empty if none could be read.
std::string describe_qos(const Facts& facts, const host::Port& port);

// Each rule has a row in rules.cpp, which names the facts that it may take for granted.

// rules_stack.cpp
Findings missing_modules(const Facts& facts);
Findings missing_devices(const Facts& facts);
Findings silent_responder(const Facts& facts);
Findings refused_stop(const Facts& facts);
// rules_access.cpp
Findings unusable_nodes(const Facts& facts);
Findings missing_providers(const Facts& facts);
Findings tight_cgroups(const Facts& facts);
// rules_ports.cpp
Findings faulty_ports(const Facts& facts);
Findings missing_ports(const Facts& facts);
Findings missing_guids(const Facts& facts);
Findings missing_port_mapper(const Facts& facts);
// rules_subnet.cpp
Findings silent_masters(const Facts& facts);
Findings bad_partitions(const Facts& facts);
// rules_links.cpp
Findings slow_links(const Facts& facts);
Findings weakened_bonds(const Facts& facts);
Findings full_counters(const Facts& facts);
Findings rising_errors(const Facts& facts);
Findings unsteady_links(const Facts& facts);
Findings earlier_flaps(const Facts& facts);
Findings wrong_mtus(const Facts& facts);
// rules_monitor.cpp
Findings failing_peers(const Facts& facts);
Findings isolation(const Facts& facts);
Findings monitor_trouble(const Facts& facts);
Findings fabric_faults(const Facts& facts);
// rules_pci.cpp
Findings slow_pcie_links(const Facts& facts);
Findings pcie_faults(const Facts& facts);
Findings acs_redirects(const Facts& facts);
Findings translating_iommu(const Facts& facts);
Findings missing_gpudirect(const Facts& facts);
// rules_adapters.cpp
Findings mixed_firmware(const Facts& facts);
Findings logged_faults(const Facts& facts);
Findings arp_flux(const Facts& facts);
// rules_qos.cpp
Findings qos_faults(const Facts& facts);
// rules_baseline.cpp
Findings lost_adapters(const Facts& facts);
Findings drift(const Facts& facts);
// rules_jobs.cpp
bool is_job_variable(std::string_view name);
Findings bad_job_settings(const Facts& facts);

}  // namespace rdmactl::health
