#include "probe/client/cm_plan.hpp"

#include <algorithm>

namespace rdmactl::probe {
namespace {

using IpoibAdverts = std::vector<IpoibAdvert>;

// The port's IPoIB interfaces in this partition, or nothing if they are not known.
std::optional<IpoibAdverts> interfaces_in(const PortAdvert& port, int partition) {
    if (port.ipoib_interfaces) {
        auto found = *port.ipoib_interfaces;
        std::erase_if(found, [partition](const IpoibAdvert& one) {
            return (one.pkey & partition_bits) != partition;
        });
        return found;
    }
    // 0.2.0 tells only of the port's own interface, which is in the table's first partition.
    if ((port.pkeys.front() & partition_bits) != partition) return std::nullopt;
    return IpoibAdverts{
        {.netdev = port.netdev, .up = true, .carrier = true, .addresses = {port.ipoib}}};
}

std::vector<Address> ipoib_addresses(const IpoibAdvert& interface) {
    std::vector<Address> found;
    for (const auto& text : interface.addresses)
        if (auto address = parse_address(text, interface.netdev))
            found.push_back(std::move(*address));
    return found;
}

std::optional<CmEnds> in_one_subnet(const IpoibAdvert& ours, const IpoibAdvert& theirs) {
    for (const auto& from : ipoib_addresses(ours))
        for (const auto& to : ipoib_addresses(theirs))
            if (from.subnet().contains(to.ip())) return CmEnds{from, to};
    return std::nullopt;
}

std::string partition_title(int partition) {
    return strf("partition {:#06x}", partition | (partition_bits + 1));
}

Finding cm_unusable(int partition, const std::string& why, Remedy remedy) {
    return error_finding(Code::cm_unreachable,
                         strf("verbs traffic passes in {}, but rdma_cm cannot use it: {}",
                              partition_title(partition), why),
                         std::move(remedy));
}

Findings link_fault(const IpoibAdvert& interface, int partition) {
    if (!interface.up)
        return {cm_unusable(
            partition, interface.netdev + " is switched off",
            fix_until_reboot(strf("ip link set {} up", shell_quote(interface.netdev))))};
    if (interface.carrier) return {};
    return {cm_unusable(partition, interface.netdev + " has no carrier",
                        "Check that the partition has the flag ipoib in the subnet manager's "
                        "partitions.conf.")};
}

// Why one end has no working interface with an address.
Findings end_fault(const PortAdvert& port, const IpoibAdverts& interfaces, int partition) {
    if (interfaces.empty())
        return {cm_unusable(partition, port.label() + " has no IPoIB interface there",
                            "Add an IPoIB interface with that P_Key, and give it an address.")};
    if (std::ranges::none_of(interfaces, &IpoibAdvert::carrier))
        return link_fault(interfaces.front(), partition);
    if (std::ranges::any_of(interfaces, [](auto& one) { return !ipoib_addresses(one).empty(); }))
        return {};
    return {cm_unusable(partition, port.label() + " has no IPoIB address there",
                        "Give the partition's IPoIB interface an address.")};
}

Findings cm_untried(int partition, std::string_view why, Remedy remedy) {
    return {warning_finding(
        Code::unknown, strf("rdma_cm was not tried in {}: {}", partition_title(partition), why),
        std::move(remedy))};
}

// For a partition in which the ends have no addresses in one subnet.
Findings why_no_ends(const Pairing& pairing, const IpoibAdverts& ours, const IpoibAdverts& theirs,
                     int partition) {
    const auto* const try_by_hand = "Try it with rping.";
    if (std::ranges::any_of(ours, &IpoibAdvert::enslaved) ||
        std::ranges::any_of(theirs, &IpoibAdvert::enslaved))
        return cm_untried(partition, "an IPoIB interface is under a bond or VRF", try_by_hand);
    auto findings = end_fault(pairing.local.port, ours, partition);
    append(findings, at_peer(end_fault(pairing.peer.port, theirs, partition)));
    if (!findings.empty()) return findings;
    return cm_untried(partition, "the two ends' IPoIB addresses share no subnet", try_by_hand);
}

}  // namespace

CmPlan plan_rdma_cm(const Pairing& pairing, PkeyIndexes pkeys, bool is_named) {
    const auto& [local, peer] = std::tie(pairing.local, pairing.peer);
    if (local.port.transport != host::Transport::infiniband)
        return {CmEnds{local.address, peer.address}};

    const int partition = local.port.pkeys.at(pkeys.local) & partition_bits;
    const auto ours = interfaces_in(local.port, partition);
    const auto theirs = interfaces_in(peer.port, partition);
    if (!ours || !theirs) {
        if (!is_named) return {};
        if (!ours)
            return {.findings = cm_untried(partition, "the IPoIB interfaces could not be read",
                                           "ip -details link show type ipoib")};
        return {.findings =
                    at_peer(cm_untried(partition, "the peer does not list its IPoIB interfaces",
                                       "Install the same release of rdmactl on both hosts."))};
    }

    CmPlan plan;
    for (const auto& from : *ours)
        for (const auto& to : *theirs) {
            auto ends = in_one_subnet(from, to);
            if (!ends) continue;
            plan.findings = link_fault(from, partition);
            append(plan.findings, at_peer(link_fault(to, partition)));
            if (plan.findings.empty()) return {std::move(ends)};
        }
    if (plan.findings.empty() && is_named)
        plan.findings = why_no_ends(pairing, *ours, *theirs, partition);
    return plan;
}

}  // namespace rdmactl::probe
