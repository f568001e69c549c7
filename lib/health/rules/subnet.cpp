// Whether each InfiniBand port has a subnet manager.

#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

// Nothing if the subnet could not be asked.
const mad::SubnetView* subnet_of(const Facts& facts, const host::Port& port) {
    const auto found = facts.subnets.find(port.label());
    return found == facts.subnets.end() ? nullptr : &found->second;
}

bool has_our_manager(const Facts& facts, const host::Port& port) {
    return facts.opensm_units && facts.opensm_units->contains(port.guid);
}

bool uses_further_partitions(const Facts& facts, const host::Port& port) {
    const auto used = facts.partitions.find(port.label());
    return used != facts.partitions.end() &&
           std::ranges::any_of(used->second, [](const PartitionFacts& one) {
               return one.is_member && one.partition != host::partition_bits;
           });
}

// Without --port, `sm start` takes the first port, and `sm restart` disturbs every one.
Remedy start_a_manager(const Facts& facts, const host::Port& port) {
    if (!has_our_manager(facts, port) && uses_further_partitions(facts, port))
        return "Start the subnet manager again where it ran. One that lacks its partitions.conf "
               "would take the partitions away.";
    return fix_until_reboot(
        strf("rdmactl sm {} --port {}", has_our_manager(facts, port) ? "restart" : "start",
             shell_quote(port.label())),
        Jobs::disturbed);
}

// A port stays active when its last subnet manager dies, and every host of the subnet sees the
// same.
Findings silent_masters(const Facts& facts) {
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto* const subnet = subnet_of(facts, port);
        if (!port.is_active() || subnet == nullptr || subnet->master) continue;
        findings.push_back(
            {Code::no_subnet_manager, Severity::error, Where::fabric,
             strf("{} looks active, but no master subnet manager answers", port.label()),
             start_a_manager(facts, port), port.label()});
    }
    return findings;
}

// Only warnings, since jobs go on for now. But a master reads the file at every heavy sweep, asked
// for or not, and a standby reads its own when it takes over.
Findings bad_partitions(const Facts& facts) {
    Findings findings;
    for (const auto& [port, error] : facts.partition_errors)
        findings.push_back(about(port, to_finding(error, Severity::warning)));
    for (const auto& port : facts.ports()) {
        const auto* const subnet = subnet_of(facts, port);
        if (subnet == nullptr || !subnet->standby_differs || !has_our_manager(facts, port))
            continue;
        findings.push_back(
            about(port.label(),
                  warning_finding(
                      Code::partition_config,
                      strf("our standby on {} would change the partitions if it took over, "
                           "because this host's partitions.conf differs from what the ports have",
                           port.label()),
                      "Give every manager the same partitions.conf. To see what differs: sudo "
                      "rdmactl sm status")));
    }
    return findings;
}

}  // namespace

// It advises starting a manager only on proof that there is none, because every host of the subnet
// would give the same advice.
Finding why_not_active(const Facts& facts, const host::Port& port) {
    const auto* const subnet = subnet_of(facts, port);
    if (subnet != nullptr && (subnet->master || subnet->awaited)) {
        const auto& manager = subnet->master ? *subnet->master : *subnet->awaited;
        return error_finding(Code::port_initializing,
                             strf("{} has a link, and is waiting for the subnet manager {} ({})",
                                  port.label(), manager.guid, manager.node),
                             "Give it one sweep with `rdmactl wait`. If the port stays so, read "
                             "that manager's log.");
    }
    return error_finding(
        Code::no_subnet_manager,
        strf("{} has a link, but no subnet manager has activated it", port.label()),
        subnet != nullptr && subnet->link ? start_a_manager(facts, port) : "rdmactl sm status");
}

Rules subnet_rules() {
    return {
        {has<&Facts::hardware>, silent_masters},
        {has<&Facts::opensm_units>, bad_partitions},
    };
}

}  // namespace rdmactl::health
