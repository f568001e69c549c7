// From facts to findings. Rules are pure functions: they read no file and no clock.
#pragma once

#include <algorithm>

#include "health/facts.hpp"

namespace rdmactl::health {

struct Graded : Finding {
    Check check = Check::modules;  // the row of `doctor` that shows it
    bool leaves_doubt = false;     // though only a warning, it keeps the host from being healthy
};

// In the order of the rules. health/verdict.hpp makes a verdict of them.
std::vector<Graded> apply_rules(const Facts& facts);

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
// Whether the port's past says that it should work, in spite of this fault.
bool is_missed(const Facts& facts, const host::Port& port, const WorkedPort& was,
               const Finding& fault);
enum class ExpectedBy { past_alone, settings_too };
// Says how to accept that a port which has worked no longer does.
void add_acceptance(Finding& fault, const std::string& name, ExpectedBy expected_by);
// Follows the name of the adapter.
const char* describe(host::AdapterTrouble trouble);
Finding why_silent(const Facts& facts, const host::Port& port);
// Whether the PCI function should have an RDMA device, has none, and is not excused.
bool is_without_device(const Facts& facts, const std::string& address);
struct NoCarrier {
    const char* cause;  // follows the name of the interface
    const char* remedy;
};
NoCarrier why_no_carrier(const Facts& facts, const std::string& netdev);
// For an InfiniBand port that has a link.
Finding why_not_active(const Facts& facts, const host::Port& port);
// In Gb/s, by EXPECT_RATE.
std::optional<double> expected_rate(const config::Config& config, const host::Port& port);
Finding about(const std::string& port, Finding finding);
// The rate of each port that worked when the baseline was saved, by the name that it has now.
ByPort<double> baseline_rates(const Facts& facts);
struct SavedPartitions {
    std::vector<int> all;
    std::vector<int> with_ipoib;  // that had a carrier and a static address
};
// The same for the partitions of each InfiniBand port.
ByPort<SavedPartitions> baseline_partitions(const Facts& facts);
// Whether the process may lock too little for a probe to show that a job will fit.
bool has_tight_memlock(const Facts& facts);
// Whether ACS makes the bridge send the traffic between two devices up to the processor.
bool redirects(const host::PciFunction& bridge);
bool could_use_gpudirect(const Facts& facts);
// A RoCE port's settings, and where they put the traffic of jobs. Empty if none could be read.
std::string describe_qos(const Facts& facts, const host::Port& port);

// Jobs that use TCP are not seen as users of a link, and a bounce would stall them.
Jobs effect_of_reload(const Facts& facts);
// It needs the facts of the set-up.
Findings lost_settings(const Facts& facts);
// Whether that rule has a finding for the key, which then explains what follows from it.
bool is_unmet(const Facts& facts, config::Key key);

bool is_job_variable(std::string_view name);
// Whether those variables choose ports, and none of them this one.
bool jobs_leave_out(const Facts& facts, const host::Port& port);
// These rules have other callers too.
Findings unsteady_links(const Facts& facts);
Findings logged_faults(const Facts& facts);
Findings degraded_optics(const Facts& facts);
// Adds the switch and its port, if the finding may be about a cable and LLDP has told them.
void name_far_end(Finding& finding, const Facts& facts);
Findings qos_faults(const Facts& facts);
Findings bad_job_settings(const Facts& facts);

enum class Grading {
    strict,   // any memlock limit under the need is an error
    lenient,  // only one at 8 MiB or less, or under a need that somebody stated
};
Findings judge_memlock(const MemlockFacts& facts, Grading grading);

// Whether a probe of a peer, which has two ends to ask, could name the cause better.
bool is_vague(const Finding& of_loopback);
// Two limited members cannot reach each other, so neither can one reach itself.
bool is_by_design(const Finding& of_loopback);

struct Rule {
    bool (*applies)(const Facts&);  // false when a fact that it reads was not gathered
    Findings (*find)(const Facts&);
    // Only for a rule whose codes may be any check's. Otherwise the table of codes gives the row.
    std::optional<Check> check;
    // Whether its warnings are about something that was not proved, and not about something minor.
    bool (*warnings_leave_doubt)(const Facts&) = nullptr;
};
using Rules = std::vector<Rule>;

template <auto... members>
bool has(const Facts& facts) {
    return ((facts.*members).has_value() && ...);
}

inline bool always(const Facts& /*facts*/) {
    return true;
}

inline bool is_monitored(const Facts& facts) {
    return facts.is_monitored();
}

// Each is at the end of its file in rules/. Within a check, an earlier rule names the cause.
Rules device_rules();
Rules stack_rules();
Rules access_rules();
Rules port_rules();
Rules subnet_rules();
Rules ipoib_rules();
Rules link_rules();
Rules cable_rules();
Rules sandbox_rules();
Rules memlock_rules();
Rules probe_rules();
Rules storage_rules();
Rules monitor_rules();
Rules pci_rules();
Rules adapter_rules();
Rules setup_rules();
Rules qos_rules();
Rules baseline_rules();
Rules worked_rules();
Rules job_rules();

}  // namespace rdmactl::health
