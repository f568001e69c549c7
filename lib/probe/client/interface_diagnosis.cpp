#include "probe/client/interface_diagnosis.hpp"

#include <algorithm>

#include "probe/client/diagnosis.hpp"
#include "probe/client/ip_causes.hpp"

namespace rdmactl::probe {
namespace {

using api::InterfaceStep;

bool is_ipoib(const InterfaceAttempt& attempt) {
    return attempt.local.port.transport == host::Transport::infiniband;
}

std::string ends_text(const InterfaceAttempt& attempt) {
    return strf("from {} on {} to {}", attempt.local.address.text, attempt.local.address.netdev,
                attempt.peer.address.text);
}

Finding wrong_route(const Address& own, const std::string& other, const std::string& leaves_by,
                    std::string_view consequence) {
    return error_finding(
        Code::route_mismatch,
        leaves_by.empty()
            ? strf("there is no route to {} through {}{}", other, own.netdev, consequence)
            : strf("{} is on {}, but the route to {} leaves by {}{}", own.text, own.netdev, other,
                   leaves_by, consequence),
        strf("Give {0} the route to {1}, or each rail a subnet of its own. See `ip route get {1}` "
             "and `ip rule`.",
             own.netdev, other));
}

// The caller's route decides its device and address. The listener checks the way back.
std::optional<Finding> wrong_route_for_rdma_cm(const InterfaceAttempt& attempt) {
    const auto& [from, to] = std::tie(attempt.local.address, attempt.peer.address);
    const auto& here = attempt.here;
    if (from.text == to.text || to.ip().is_link_local() || !here.holder.empty() ||
        !attempt.there.holder.empty())
        return std::nullopt;
    if (!attempt.needs_source && here.unbound_by != from.netdev)
        return wrong_route(from, to.text, here.unbound_by, ", so rdma_cm cannot connect");
    if (const auto own = ip_addresses(attempt.local.interface());
        !attempt.needs_source && !own.empty() &&
        std::ranges::count(own, here.unbound_source, &Address::text) == 0)
        return error_finding(
            Code::route_mismatch,
            strf("the route to {} has the source {}, which is no address of {}", to.text,
                 here.unbound_source, from.netdev),
            strf("Correct the route that `ip route get fibmatch {}` shows.", to.text));
    if (attempt.there.mac.empty() || attempt.there.routed_by == to.netdev) return std::nullopt;
    return at_peer({wrong_route(to, from.text, attempt.there.routed_by,
                                ", so it cannot take an rdma_cm connection")})[0];
}

// rdma_cm takes the caller's MTU, and never asks for the listener's.
std::optional<Finding> different_mtus(const InterfaceAttempt& attempt) {
    const auto [ours, theirs] = std::pair(attempt.local.interface(), attempt.peer.interface());
    if (attempt.step < InterfaceStep::connect ||
        attempt.local.port.transport != host::Transport::roce || theirs.mtu == 0 ||
        host::roce_mtu(ours.mtu) <= host::roce_mtu(theirs.mtu))
        return std::nullopt;
    return on_path(Code::mtu_mismatch,
                   strf("{} has an MTU of {} and the peer's {} one of {}, so rdma_cm fails {}",
                        ours.name, ours.mtu, theirs.name, theirs.mtu, ends_text(attempt)),
                   "Give both interfaces the same MTU.");
}

std::optional<Finding> under_a_vrf(const InterfaceAttempt& attempt) {
    for (const auto& [side, where] :
         {std::pair(&attempt.local, Where::local), std::pair(&attempt.peer, Where::peer)})
        if (const auto own = side->interface(); !own.master.empty() && side->port.software)
            return Finding{Code::netdev_enslaved, Severity::error, where,
                           strf("{} is under {}, and a software device does not follow it there",
                                own.name, own.master),
                           strf("Take {} out of {}.", own.name, own.master)};
    return std::nullopt;
}

std::optional<Finding> known_cause(const InterfaceAttempt& attempt) {
    // Of an adapter's packets, only those for ARP pass the host's queues.
    const auto relevant = [&attempt](const Side& side, Evidence evidence) {
        if (!side.port.software && attempt.step > InterfaceStep::neighbour) evidence.queue.reset();
        return evidence;
    };
    const auto here = relevant(attempt.local, attempt.here);
    const auto there = relevant(attempt.peer, attempt.there);
    const IpEnd local{attempt.local, here};
    const IpEnd peer{attempt.peer, there};
    for (const auto& cause : {under_a_vrf(attempt), wrong_route_for_rdma_cm(attempt),
                              cause_on_ip_path(local, peer), different_mtus(attempt)})
        if (cause) return cause;
    return attempt.step == InterfaceStep::send ? narrow_route(local, peer) : std::nullopt;
}

Finding failed_step(const InterfaceAttempt& attempt) {
    const auto filters = firewall_hint(attempt.here, attempt.there);
    if (attempt.step == InterfaceStep::neighbour)
        return on_path(
            Code::neighbour_wrong,
            strf("{} does not answer ARP or neighbour discovery on {}",
                 attempt.here.gateway.empty() ? attempt.peer.address.text
                                              : "the gateway " + attempt.here.gateway,
                 attempt.local.address.netdev),
            (is_ipoib(attempt) ? "Check that both ports have joined the partition's "
                                 "broadcast group, with `saquery -m`."
                               : "Check that the switches carry that VLAN to both ports.") +
                filters);
    auto message = strf("verbs traffic passes on {}, but rdma_cm fails at the step '{}' {}: {}",
                        attempt.local.port.label(), name_of(attempt.step), ends_text(attempt),
                        attempt.failure);
    if (!attempt.there.failure.empty()) message += "; at the peer, " + attempt.there.failure;
    // A rejection has crossed the network twice, so nothing there drops it.
    const auto remedy =
        attempt.was_rejected ? strf("Check which interface the peer takes for it: ip route get {}",
                                    attempt.local.address.text)
        : is_ipoib(attempt)
            ? "Check that the subnet manager answers `saquery -p`, and the partition's flags."
            : "Look for a filter that drops RoCE on that interface, or its unreliable datagrams, "
              "which carry the handshake." +
                  filters;
    return on_path(Code::cm_unreachable, std::move(message), remedy);
}

// Filters often drop only ping or only TCP, so it takes the loss of both to make an error.
Finding ip_is_blocked(const InterfaceAttempt& attempt) {
    const bool both = attempt.ping == Answer::missing && attempt.tcp == Answer::missing;
    auto finding =
        cause_on_ip_path({attempt.local, attempt.here}, {attempt.peer, attempt.there})
            .value_or(on_path(
                Code::ipoib_blocked,
                strf("rdma_cm works {}, but {} no answer there", ends_text(attempt),
                     both                              ? "ping and TCP get"
                     : attempt.ping == Answer::missing ? "ping gets"
                                                       : "TCP gets"),
                "Find where IP packets are lost." + firewall_hint(attempt.here, attempt.there)));
    if (!both) finding.severity = Severity::warning;
    return finding;
}

Finding slow_to_resolve(const InterfaceAttempt& attempt) {
    if (attempt.waited_for_ibacm)
        return warning_finding(
            Code::cm_slow,
            strf("ibacm keeps rdma_cm waiting for more than {:g} s for the route to {}, as it "
                 "does when the other host runs none",
                 to_seconds(slow_resolution), attempt.peer.address.text),
            persistent_fix("systemctl mask --now ibacm.socket ibacm.service"));
    return {Code::cm_slow, Severity::warning, Where::path,
            strf("rdma_cm takes {:.1f} s to resolve the address and route {}",
                 to_seconds(attempt.resolution), ends_text(attempt)),
            is_ipoib(attempt) ? "Look for a subnet manager that is slow to answer `saquery -p`."
                              : "Look for lost or delayed ARP packets."};
}

// Source routing is how rails in one subnet are meant to be kept apart.
std::optional<Finding> only_with_a_source(const InterfaceAttempt& attempt) {
    const auto& leaves_by = attempt.here.unbound_by;
    const auto source = host::Ip::parse(attempt.here.unbound_source);
    if (!attempt.needs_source || (source && attempt.local.address.subnet().contains(*source)))
        return std::nullopt;
    auto finding = wrong_route(attempt.local.address, attempt.peer.address.text, leaves_by,
                               ", unless a program names that source address");
    finding.severity = Severity::warning;
    return finding;
}

}  // namespace

Findings diagnose(const InterfaceAttempt& attempt) {
    Findings findings;
    if (!attempt.failure.empty()) {
        findings.push_back(known_cause(attempt).value_or(failed_step(attempt)));
    } else if (attempt.ip_has_failed()) {
        findings.push_back(ip_is_blocked(attempt));
    } else if (auto warning = only_with_a_source(attempt)) {
        findings.push_back(*warning);
    }
    if (attempt.waited_for_ibacm || (findings.empty() && attempt.resolution >= slow_resolution))
        findings.push_back(slow_to_resolve(attempt));
    return findings;
}

}  // namespace rdmactl::probe
