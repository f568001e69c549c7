#include "probe/client/diagnosis.hpp"

#include <algorithm>

namespace rdmactl::probe {
namespace {

Finding on_path(Code code, std::string message, std::string remedy) {
    return {code, Severity::error, Where::path, std::move(message), std::move(remedy)};
}

std::string title_of(const Side& side) {
    if (side.port.transport == host::Transport::infiniband)
        return strf("{} (LID {})", side.port.label(), side.port.lid);
    return strf("{} ({})", side.port.label(), side.address.text);
}

uint64_t sum_of(const Evidence& evidence, std::initializer_list<const char*> names) {
    uint64_t sum = 0;
    for (const char* const name : names)
        if (const auto found = evidence.counters.find(name); found != evidence.counters.end())
            sum += found->second;
    return sum;
}

// As rxe, mlx5, bnxt_re, and mlx4 call them. Timeouts and duplicates are left out, because a busy
// host causes those too.
uint64_t gaps_seen(const Evidence& receiver) {
    return sum_of(receiver, {"out_of_seq_request", "out_of_sequence", "oos_drop_count",
                             "res_oos_drop_count", "rq_num_oos"});
}

uint64_t gaps_told(const Evidence& sender) {
    return sum_of(sender, {"rcvd_seq_err", "packet_seq_err", "seq_err_naks_rcvd", "sq_num_oos"});
}

std::string describe_counters(const Evidence& evidence) {
    Strings changes;
    for (const auto& [name, change] : evidence.counters)
        changes.push_back(strf("{} +{}", name, change));
    return changes.empty() ? "none" : join(changes);
}

// "from A to B", for the message that was lost.
std::string direction(const Attempt& attempt, bool outbound) {
    const auto ours = "this host's " + title_of(attempt.pairing.local);
    const auto theirs = "the peer's " + title_of(attempt.pairing.peer);
    return strf("{}, from {} to {}", outbound ? "outbound" : "inbound", outbound ? ours : theirs,
                outbound ? theirs : ours);
}

bool lost_outbound(const Attempt& attempt) {
    return attempt.peer.received < attempt.sent || attempt.sent == 0;
}

// Soft-RoCE counts what its host's own stack would not send. A count beyond the probe's own packets
// is someone else's.
std::optional<Finding> refused_sends(const Side& side, const Evidence& evidence, uint64_t packets) {
    const auto refused = sum_of(evidence, {"send_err"});
    if (refused == 0 || refused > packets) return std::nullopt;
    return error_finding(
        Code::packet_loss,
        strf("{} from {} never left the host, among about {}", count_of(refused, "packet"),
             title_of(side), packets),
        "Look for a firewall rule or a queue that drops: nft list ruleset; tc -s qdisc");
}

// Counters belong to a port and not to a connection, so both ends must tell the same story.
std::optional<Finding> packet_loss(const Attempt& attempt) {
    const auto out = std::min(gaps_seen(attempt.peer), gaps_told(attempt.local));
    const auto in = std::min(gaps_seen(attempt.local), gaps_told(attempt.peer));
    if (out + in == 0) {
        if (auto loss = refused_sends(attempt.pairing.local, attempt.local, attempt.packets))
            return loss;
        if (auto loss = refused_sends(attempt.pairing.peer, attempt.peer, attempt.packets))
            return at_peer({*loss}).front();
        return std::nullopt;
    }
    auto finding = on_path(
        Code::packet_loss,
        strf("packets are lost and sent again {}{}: {} among about {} packets",
             direction(attempt, out > 0), out > 0 && in > 0 ? ", and inbound too" : "",
             count_of(out + in, "sequence error"), attempt.packets),
        "Check the cables, and the switch's error and drop counters; on RoCE also PFC and ECN.");
    constexpr uint64_t far_more = 20;
    // One loss repeats at most a message. Far more duplicates mean late acknowledgements, and
    // their flood can overflow a software device's queue.
    constexpr uint64_t flood = 256;
    const auto duplicates =
        sum_of(attempt.local, {"duplicate_request"}) + sum_of(attempt.peer, {"duplicate_request"});
    const auto port_packets = [](const Evidence& end) {
        return sum_of(end, {"sent_pkts", "port_xmit_packets"});
    };
    if (std::min(port_packets(attempt.local), port_packets(attempt.peer)) >
        far_more * attempt.packets) {
        finding.severity = Severity::warning;
        finding.message += "; both ports carry other traffic, which may be what was lost";
    } else if (attempt.starved || duplicates > flood * (out + in)) {
        finding.severity = Severity::warning;
        finding.message += strf("; {} is overloaded, and may have dropped them itself",
                                attempt.starved ? "this host" : "one of the hosts");
    }
    return finding;
}

std::optional<Finding> mtu_mismatch(const Attempt& attempt) {
    if (attempt.local_mtu == attempt.peer_mtu || attempt.peer_mtu == 0 ||
        attempt.pairing.local.port.transport == host::Transport::iwarp)
        return std::nullopt;
    const bool ours_larger = attempt.local_mtu > attempt.peer_mtu;
    const auto& larger = (ours_larger ? attempt.pairing.local : attempt.pairing.peer).port;
    const auto& smaller = (ours_larger ? attempt.pairing.peer : attempt.pairing.local).port;
    return Finding{
        Code::mtu_mismatch, Severity::warning, ours_larger ? Where::local : Where::peer,
        strf("{} has an MTU of {} and the peer's {} one of {}, so a program that uses the larger "
             "hangs",
             attempt.pairing.local.port.label(), attempt.local_mtu,
             attempt.pairing.peer.port.label(), attempt.peer_mtu),
        smaller.netdev_mtu > 0
            ? strf("ip link set dev {} mtu {}", shell_quote(larger.netdev), smaller.netdev_mtu)
            : "Give both ports the same MTU."};
}

std::optional<Finding> mtu_too_large(const Attempt& attempt, std::optional<int> wanted) {
    if (!wanted || attempt.peer_mtu == 0 ||
        *wanted <= std::min(attempt.local_mtu, attempt.peer_mtu))
        return std::nullopt;
    auto finding = mtu_mismatch(attempt).value_or(
        error_finding(Code::mtu_mismatch, strf("both ports have an MTU of {}", attempt.local_mtu),
                      "Leave out -m, or raise the MTU of both ports."));
    finding.severity = Severity::error;
    finding.message = strf("-m {} cannot work: {}", *wanted, finding.message);
    return finding;
}

// Linux answers ARP for any of its addresses on any interface, and the RDMA device hears only its
// own.
std::optional<Finding> wrong_interface(const Side& side, const Evidence& own,
                                       const Evidence& other) {
    for (const auto& [netdev, mac] : own.other_interfaces)
        if (mac == other.neighbour)
            return error_finding(
                Code::route_mismatch,
                strf("{} is on {}, but the other host sends its packets to {}, which is {}",
                     title_of(side), side.address.netdev, mac, netdev),
                "Set net.ipv4.conf.all.arp_ignore=1, and clear the other host's neighbour entry.");
    return std::nullopt;
}

Finding blocked(const Attempt& attempt) {
    const auto& local = attempt.pairing.local;
    if (attempt.local.no_neighbour || attempt.peer.no_neighbour)
        return on_path(Code::rdma_traffic_blocked,
                       strf("TCP passes, but RDMA does not {}: the next hop does not answer ARP or "
                            "neighbour discovery",
                            direction(attempt, attempt.local.no_neighbour)),
                       "Check that both ports are cabled to the same network and VLAN.");
    const char* remedy = "Allow UDP port 4791 in both hosts' firewalls and in the switches' ACLs.";
    if (local.port.transport == host::Transport::infiniband)
        remedy = "Check the switches' routing and partitions, and the service level.";
    if (local.port.transport == host::Transport::iwarp)
        remedy = "Allow TCP between the two addresses, on any port, in both hosts' firewalls.";
    return on_path(
        Code::rdma_traffic_blocked,
        strf("TCP passes, but RDMA is dropped {}: {} sent, {} arrived and {} came back{}",
             direction(attempt, lost_outbound(attempt)), count_of(attempt.sent, "message"),
             attempt.peer.received, attempt.local.received,
             attempt.local.failure.empty() ? "" : strf(" ({})", attempt.local.failure)),
        remedy);
}

Finding large_frames_dropped(const Attempt& attempt) {
    return on_path(Code::large_frames_dropped,
                   strf("messages of {} bytes pass, and those of {} are dropped {}, although both "
                        "ports allow {}",
                        attempt.largest_passed, attempt.last_size,
                        direction(attempt, lost_outbound(attempt)), attempt.mtu),
                   "Raise the MTU of the switches and filters in between, or lower both ports'.");
}

Finding undecided(const Attempt& attempt) {
    auto what = attempt.out_of_time ? std::string("the time ran out") : attempt.local.failure;
    if (what.empty()) what = "no reply came";
    if (attempt.starved) what += " while this host was overloaded";
    if (!attempt.peer.failure.empty()) what += "; at the peer, " + attempt.peer.failure;
    return on_path(Code::unknown,
                   strf("{}, after {} of up to {} bytes between {} and {}. Counters here: {}. At "
                        "the peer: {}",
                        what, count_of(attempt.local.received, "round trip"), attempt.last_size,
                        title_of(attempt.pairing.local), title_of(attempt.pairing.peer),
                        describe_counters(attempt.local), describe_counters(attempt.peer)),
                   attempt.out_of_time ? "Give it a longer --timeout." : "journalctl -k -n 20");
}

Findings cause_of_failure(const Attempt& attempt) {
    if (!attempt.local.problems.empty()) return attempt.local.problems;
    if (!attempt.peer.problems.empty()) return at_peer(attempt.peer.problems);
    if (!attempt.findings.empty()) return attempt.findings;

    const auto& [local, peer] = std::tie(attempt.pairing.local, attempt.pairing.peer);
    if (attempt.stage <= Stage::greeting || attempt.small_passes == false) {
        if (auto cause = cause_at_end(local, peer.address.text, attempt.local)) return {*cause};
        if (auto cause = cause_at_end(peer, local.address.text, attempt.peer))
            return at_peer({*cause});
        if (auto cause = wrong_interface(local, attempt.local, attempt.peer)) return {*cause};
        if (auto cause = wrong_interface(peer, attempt.peer, attempt.local))
            return at_peer({*cause});
        const bool rejected = attempt.stage == Stage::connecting && attempt.peer.failure.empty() &&
                              local.port.transport == host::Transport::iwarp;
        if ((attempt.silent || rejected || attempt.peer.no_neighbour) && !attempt.out_of_time)
            return {blocked(attempt)};
    }
    if (attempt.silent && attempt.small_passes == true && attempt.stage == Stage::sizes &&
        attempt.last_size > attempt.largest_passed &&
        std::cmp_less(attempt.largest_passed, attempt.mtu))
        return {large_frames_dropped(attempt)};
    if (auto loss = packet_loss(attempt); loss && loss->severity == Severity::error) return {*loss};
    return {undecided(attempt)};
}

// Makes replies from the port's address leave by the port's interface.
std::string source_routing(const Side& side, const std::string& other) {
    const auto subnet = side.address.subnet();
    if (!subnet.contains(host::Ip::parse(other).value_or(host::Ip{})))
        return strf("Route {} through {} for packets from {}.", other, side.address.netdev,
                    side.address.text);
    // Any number will do that each address has to itself.
    const int table = 1000 + (subnet.address.bytes[14] << 8 | subnet.address.bytes[15]);
    return strf("{0} route add {1} dev {2} table {3} && {0} rule add from {4} table {3}",
                subnet.address.is_ipv4() ? "ip" : "ip -6", subnet.text(),
                shell_quote(side.address.netdev), table, subnet.address.text());
}

}  // namespace

std::optional<Finding> cause_at_end(const Side& side, const std::string& other,
                                    const Evidence& evidence) {
    if (!evidence.problems.empty()) return evidence.problems.front();
    if (evidence.firewall_refuses)
        return error_finding(Code::rdma_traffic_blocked,
                             strf("TCP passes, but the firewall drops outbound RoCE from {} to {}: "
                                  "sending to UDP port 4791 is not permitted",
                                  title_of(side), other),
                             "Allow outbound UDP port 4791; see: nft list ruleset");
    const auto& netdev = side.address.netdev;
    const bool elsewhere = !evidence.routed_by.empty() && evidence.routed_by != netdev;
    if (elsewhere && (!evidence.strict_filter.empty() || !evidence.has_route))
        return error_finding(Code::route_mismatch,
                             strf("{} is on {}, but the route to {} leaves by {}{}", title_of(side),
                                  netdev, other, evidence.routed_by,
                                  evidence.has_route ? strf(", and {} then ignores it on {}",
                                                            evidence.strict_filter, netdev)
                                                     : ""),
                             source_routing(side, other));
    if (evidence.has_route) return std::nullopt;
    if (side.address.subnet().contains(host::Ip::parse(other).value_or(host::Ip{})))
        return error_finding(
            Code::route_mismatch,
            strf("{} has no route to {} through {}", title_of(side), other, netdev),
            source_routing(side, other));
    return error_finding(
        Code::no_address,
        strf("{} has no address in the subnet of {}, and no route to it", title_of(side), other),
        strf("Give {} an address in that subnet, or a route to it.", netdev));
}

Findings diagnose(const Attempt& attempt, const api::ProbeRequest& request) {
    if (auto finding = mtu_too_large(attempt, request.tuning.mtu)) return {*finding};
    Findings findings;
    if (attempt.stage != Stage::finished) {
        findings = cause_of_failure(attempt);
    } else {
        findings = attempt.findings;
        // Retransmissions are slow, so loss explains any latency.
        if (auto loss = packet_loss(attempt)) findings.push_back(*loss);
        if (!has_error(findings) && request.max_rtt_us && attempt.rtt_us.p50 > *request.max_rtt_us)
            findings.push_back(on_path(
                Code::high_latency,
                strf("the median round trip between {} and {} takes {:.1f} us, over the limit of "
                     "{:g} us, with no sign of loss",
                     title_of(attempt.pairing.local), title_of(attempt.pairing.peer),
                     attempt.rtt_us.p50, *request.max_rtt_us),
                "Look for congestion, a longer route, traffic shaping, or busy or sleeping CPUs."));
    }
    if (auto mismatch = mtu_mismatch(attempt)) findings.push_back(*mismatch);
    return findings;
}

void order_findings(Findings& findings) {
    // The codes are declared from the bottom of the stack up.
    const auto rank = [](const Finding& finding) {
        return std::tuple(finding.severity, finding.code == Code::unknown, finding.code);
    };
    Findings ordered;
    for (const auto& finding : findings)
        if (!contains(ordered, finding))
            ordered.insert(std::ranges::upper_bound(ordered, rank(finding), {}, rank), finding);
    findings = std::move(ordered);
}

}  // namespace rdmactl::probe
