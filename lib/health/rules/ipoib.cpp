// Whether IPoIB works where the host is set up for it.

#include "health/profile.hpp"
#include "health/rules.hpp"

namespace rdmactl::health {
namespace {

using host::PortInterface;

PartitionFacts partition_of(const Facts& facts, const host::Port& port, int partition) {
    if (const auto all = facts.partitions.find(port.label()); all != facts.partitions.end())
        for (const auto& one : all->second)
            if (one.partition == partition) return one;
    return {partition};
}

// A port may have several interfaces in one partition, of which one is enough.
bool has_working_interface(const host::Port& port, int partition) {
    return std::ranges::any_of(*port.interfaces, [partition](const PortInterface& one) {
        return one.partition() == partition && one.carrier && !one.addresses.empty();
    });
}

// It is the same for every member of the partition, or may be, so it is never this host's fault.
std::optional<Finding> bad_group(const Facts& facts, const host::Port& port,
                                 const PortInterface& interface, const mad::MulticastGroup& group) {
    const auto title = host::partition_title(interface.partition());
    const auto fault = [&](const std::string& why, std::string_view flag) {
        return Finding{
            Code::multicast_group, Severity::error, Where::fabric,
            strf("{} cannot join the broadcast group of {}: {}", interface.name, title, why),
            strf("{} that partition in the subnet manager's partitions.conf, and restart "
                 "the manager.",
                 flag)};
    };
    if (!group.exists) return fault("the subnet administrator has none", "Add the flag ipoib to");
    if (const auto view = facts.subnets.find(port.label()); view != facts.subnets.end() &&
                                                            view->second.local.mtu != 0 &&
                                                            group.mtu > view->second.local.mtu)
        return fault(strf("its MTU is {}, and the port's {}", group.mtu, view->second.local.mtu),
                     "Lower mtu= of");
    if (group.gbps > port.rate_gbps)
        return fault(strf("its rate is {:g} Gb/s, and the port's {:g}", group.gbps, port.rate_gbps),
                     "Mend the link if it is slow. Otherwise lower rate= of");
    return std::nullopt;
}

std::optional<Finding> interface_fault(const Facts& facts, const host::Port& port,
                                       const PortInterface& interface) {
    const auto partition = partition_of(facts, port, interface.partition());
    if (!partition.is_member)
        return error_finding(
            Code::pkey_mismatch,
            strf("{} is in {}, of which {} is no member", interface.name,
                 host::partition_title(partition.partition), port.label()),
            "Add the port to that partition in the subnet manager's partitions.conf, or correct "
            "the interface's P_Key.");
    if (!interface.up)
        return error_finding(
            Code::ipoib_down, strf("{} is switched off", interface.name),
            fix_until_reboot(strf("ip link set {} up", shell_quote(interface.name))));
    if (partition.group)
        if (auto fault = bad_group(facts, port, interface, *partition.group)) return fault;
    if (interface.carrier) return std::nullopt;
    // A manager that is busy or changing keeps every host waiting, and must drain none.
    return Finding{Code::ipoib_down, Severity::error, Where::path,
                   strf("{} has no carrier, for it has not joined the broadcast group of {}",
                        interface.name, host::partition_title(partition.partition)),
                   "Look for the reason in `journalctl -k` and in the subnet manager's log."};
}

// An interface keeps its carrier when its group goes, so only traffic shows whether that matters.
bool seems_to_work(const Facts& facts, const PortInterface& interface) {
    for (const auto& path : facts.path.value_or(api::ProbeReply{}).paths)
        for (const auto& tried : path.interfaces)
            if (tried.netdev == interface.name && has_error(tried.findings)) return false;
    return interface.carrier;
}

// An address shows that an interface is needed. A network manager may hold that back until there
// is a carrier, so one that is up without either gets a warning.
Findings faulty_interfaces(const Facts& facts) {
    const auto worked_before = baseline_partitions(facts);
    Findings findings;
    for (const auto& port : facts.ports()) {
        if (!port.is_active() || !port.interfaces) continue;
        const auto before = worked_before.find(port.label());
        for (const auto& interface : *port.interfaces) {
            const bool is_needed = !interface.addresses.empty() ||
                                   (!interface.is_member && before != worked_before.end() &&
                                    contains(before->second.with_ipoib, interface.partition()) &&
                                    !has_working_interface(port, interface.partition()));
            if (!interface.pkey || interface.is_standby || (!is_needed && !interface.up)) continue;
            auto fault = interface_fault(facts, port, interface);
            if (!fault) continue;
            if (!is_needed || seems_to_work(facts, interface)) fault->severity = Severity::warning;
            findings.push_back(about(port.label(), std::move(*fault)));
        }
    }
    return findings;
}

// What the baseline has, and faulty_interfaces() cannot see because no interface shows it.
std::optional<Finding> loss_of(const Facts& facts, const host::Port& port, int partition,
                               bool had_ipoib) {
    const auto lost = [&](Code code, std::string_view what, std::string_view how) {
        return error_finding(code,
                             strf("the baseline has {} {} {}, and it has lost that", port.label(),
                                  what, host::partition_title(partition)),
                             strf("{} If this is meant, run `rdmactl baseline save`.", how));
    };
    const auto interface =
        std::ranges::find_if(*port.interfaces, [partition](const PortInterface& one) {
            return one.partition() == partition && !one.is_member;
        });
    const bool has_ipoib = interface != port.interfaces->end();
    const auto is_it = [partition](uint16_t key) {
        return (key & host::partition_bits) == partition;
    };
    if (const auto table = facts.pkeys.find(port.label());
        table != facts.pkeys.end() && !table->second.empty() &&
        std::ranges::none_of(table->second, is_it)) {
        if (has_ipoib && had_ipoib) return std::nullopt;
        auto finding = lost(Code::pkey_mismatch, "in",
                            "Add the port to it in the subnet manager's partitions.conf.");
        // Nothing shows that this host uses it, and it may have been retired for all.
        if (!had_ipoib) finding.where = Where::fabric;
        return finding;
    }
    if (!had_ipoib || has_working_interface(port, partition)) return std::nullopt;
    if (!has_ipoib)
        return lost(Code::ipoib_down, "with an IPoIB interface in", "Add the interface again.");
    if (!interface->carrier) return std::nullopt;
    return lost(Code::no_address, "with an IPoIB address in", "Add the address again.");
}

Findings lost_partitions(const Facts& facts) {
    const auto worked_before = baseline_partitions(facts);
    Findings findings;
    for (const auto& port : facts.ports()) {
        const auto before = worked_before.find(port.label());
        if (!port.is_active() || !port.interfaces || before == worked_before.end()) continue;
        for (const int partition : before->second.all)
            if (auto loss =
                    loss_of(facts, port, partition, contains(before->second.with_ipoib, partition)))
                findings.push_back(about(port.label(), std::move(*loss)));
    }
    return findings;
}

}  // namespace

Rules ipoib_rules() {
    return {
        {has<&Facts::hardware>, faulty_interfaces, Check::ipoib, always},
        {has<&Facts::hardware, &Facts::baseline>, lost_partitions, Check::ipoib},
    };
}

}  // namespace rdmactl::health
