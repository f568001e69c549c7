#include "probe/client/diagnosis.hpp"

#include <algorithm>

#include "host/counters.hpp"
#include "probe/protocol/bounds.hpp"

namespace rdmactl::probe {
namespace {

Finding on_path(Code code, std::string message, std::string remedy) {
    return {code, Severity::error, Where::path, std::move(message), std::move(remedy)};
}

uint64_t sum_of(const Evidence& evidence, std::initializer_list<const char*> names) {
    uint64_t sum = 0;
    for (const char* const name : names)
        if (const auto found = evidence.counters.find(name); found != evidence.counters.end())
            sum += found->second;
    return sum;
}

// Counters belong to a port and not to a connection, so a loss counts only if both ends saw it.
uint64_t sequence_errors(const Evidence& sender, const Evidence& receiver) {
    return std::min(host::total_of(sender.counters, host::CounterKind::gap_reported),
                    host::total_of(receiver.counters, host::CounterKind::gap_seen));
}

std::string describe_counters(const host::Counters& counters) {
    Strings changes;
    for (const auto& [name, change] : counters) changes.push_back(strf("{} +{}", name, change));
    return changes.empty() ? "none" : join(changes);
}

// A clause for a message, if the port that should have received the packets saw damaged ones.
std::string link_errors_at(std::string_view receiver, host::Counters counters) {
    std::erase_if(counters, [](const auto& counter) {
        const auto* const known = host::find_counter(counter.first);
        return known == nullptr || known->kind != host::CounterKind::link_error;
    });
    return counters.empty() ? ""
                            : strf("; {} port counted {}", receiver, describe_counters(counters));
}

std::string how_to_stop_loss(host::Transport transport, bool link_errors) {
    if (link_errors) return "Reseat or replace the cable of the port that counted errors.";
    if (transport == host::Transport::infiniband)
        return "Find the link whose error counters rise with ibqueryerrors, and reseat or replace "
               "its cable.";
    return "Check the cables, and the switch's error and drop counters; on RoCE also PFC and ECN.";
}

// "from A to B", for the message that was lost.
std::string direction(const TrialResult& trial, bool outbound) {
    const auto ours = "this host's " + trial.pairing.local.title();
    const auto theirs = "the peer's " + trial.pairing.peer.title();
    return strf("{}, from {} to {}", outbound ? "outbound" : "inbound", outbound ? ours : theirs,
                outbound ? theirs : ours);
}

bool lost_outbound(const TrialResult& trial) {
    return trial.peer.received < trial.sent || trial.sent == 0;
}

// Soft-RoCE counts the packets that its host's IP stack refused. More than the probe sent must be
// another program's.
std::optional<Finding> refused_sends(const Side& side, const Evidence& evidence, uint64_t packets) {
    const auto refused = sum_of(evidence, {"send_err"});
    if (refused == 0 || refused > packets) return std::nullopt;
    return error_finding(
        Code::packet_loss,
        strf("{} from {} never left the host, among about {}", count_of(refused, "packet"),
             side.title(), packets),
        "Look for a firewall rule or a queue that drops: nft list ruleset; tc -s qdisc");
}

std::optional<Finding> packet_loss(const TrialResult& trial) {
    const auto out = sequence_errors(trial.local, trial.peer);
    const auto in = sequence_errors(trial.peer, trial.local);
    if (out + in == 0) {
        if (auto loss = refused_sends(trial.pairing.local, trial.local, trial.packets)) return loss;
        if (auto loss = refused_sends(trial.pairing.peer, trial.peer, trial.packets))
            return at_peer({*loss}).front();
        return std::nullopt;
    }
    const auto link_errors = (out > 0 ? link_errors_at("the peer's", trial.peer.counters) : "") +
                             (in > 0 ? link_errors_at("this host's", trial.local.counters) : "");
    auto finding =
        on_path(Code::packet_loss,
                strf("packets are lost and sent again {}{}: {} among about {} packets{}",
                     direction(trial, out > 0), out > 0 && in > 0 ? ", and inbound too" : "",
                     count_of(out + in, "sequence error"), trial.packets, link_errors),
                how_to_stop_loss(trial.pairing.local.port.transport, !link_errors.empty()));
    constexpr uint64_t far_more = 20;
    // One loss repeats at most a message. Far more duplicates mean late acknowledgements, and
    // their flood can overflow a software device's queue.
    constexpr uint64_t flood = 256;
    const auto duplicates =
        sum_of(trial.local, {"duplicate_request"}) + sum_of(trial.peer, {"duplicate_request"});
    const auto port_packets = [](const Evidence& end) {
        return sum_of(end, {"sent_pkts", "port_xmit_packets"});
    };
    if (std::min(port_packets(trial.local), port_packets(trial.peer)) > far_more * trial.packets) {
        finding.severity = Severity::warning;
        finding.message += "; both ports carry other traffic, which may be what was lost";
    } else if (trial.starved || duplicates > flood * (out + in)) {
        finding.severity = Severity::warning;
        finding.message += strf("; {} is overloaded, and may have dropped them itself",
                                trial.starved ? "this host" : "one of the hosts");
    }
    return finding;
}

std::optional<Finding> mtu_mismatch(const TrialResult& trial) {
    if (trial.local_mtu == trial.peer_mtu || trial.peer_mtu == 0 ||
        trial.pairing.local.port.transport == host::Transport::iwarp)
        return std::nullopt;
    const bool ours_larger = trial.local_mtu > trial.peer_mtu;
    const auto& larger = (ours_larger ? trial.pairing.local : trial.pairing.peer).port;
    const auto& smaller = (ours_larger ? trial.pairing.peer : trial.pairing.local).port;
    return Finding{
        Code::mtu_mismatch, Severity::warning, ours_larger ? Where::local : Where::peer,
        strf("{} has an MTU of {} and the peer's {} one of {}, so a program that uses the larger "
             "hangs",
             trial.pairing.local.port.label(), trial.local_mtu, trial.pairing.peer.port.label(),
             trial.peer_mtu),
        smaller.netdev_mtu > 0
            ? strf("ip link set dev {} mtu {}", shell_quote(larger.netdev), smaller.netdev_mtu)
            : "Give both ports the same MTU."};
}

std::optional<Finding> mtu_too_large(const TrialResult& trial, std::optional<int> wanted) {
    if (!wanted || trial.peer_mtu == 0 || *wanted <= std::min(trial.local_mtu, trial.peer_mtu))
        return std::nullopt;
    auto finding = mtu_mismatch(trial).value_or(
        error_finding(Code::mtu_mismatch, strf("both ports have an MTU of {}", trial.local_mtu),
                      "Leave out -m, or raise the MTU of both ports."));
    finding.severity = Severity::error;
    finding.message = strf("-m {} cannot work: {}", *wanted, finding.message);
    return finding;
}

// Linux answers ARP for any of its addresses on any interface, but an RDMA device receives only
// what arrives on its own interface.
std::optional<Finding> wrong_interface(const Side& side, const Evidence& own,
                                       const Evidence& other) {
    for (const auto& [netdev, mac] : own.other_interfaces)
        if (mac == other.neighbour)
            return error_finding(
                Code::route_mismatch,
                strf("{} is on {}, but the other host sends its packets to {}, which is {}",
                     side.title(), side.address.netdev, mac, netdev),
                "Set net.ipv4.conf.all.arp_ignore=1, and clear the other host's neighbour entry.");
    return std::nullopt;
}

// "the peer's firewall" or the like, for the ends that are named. Empty for neither.
std::string firewalls(bool local, bool peer) {
    if (local && peer) return "both hosts' firewalls";
    return local ? "this host's firewall" : peer ? "the peer's firewall" : "";
}

// An adapter builds its packets itself, so a host's firewall sees only those of a software device.
std::string how_to_unblock(const PortAdvert& local, const PortAdvert& peer) {
    if (local.transport == host::Transport::infiniband)
        return "Check the switches' routing and partitions, and the service level.";
    const bool iwarp = local.transport == host::Transport::iwarp;
    const char* const traffic =
        iwarp ? "TCP between the two addresses, on any port," : "UDP port 4791";
    auto remedy = strf(
        "Check that the switches' ACLs let {} through, and that they carry both ports' VLAN and "
        "the traffic class.",
        traffic);
    if (const auto hosts = firewalls(local.software, peer.software); !hosts.empty())
        remedy = strf("Allow {} in {}. {}", traffic, hosts, remedy);
    if (const auto hosts = firewalls(!local.software, !peer.software); iwarp && !hosts.empty())
        remedy += strf(" Allow UDP port 3935, for the port mapper iwpmd, in {}.", hosts);
    return remedy;
}

Finding blocked(const TrialResult& trial) {
    if (trial.local.no_neighbour || trial.peer.no_neighbour)
        return on_path(Code::rdma_traffic_blocked,
                       strf("TCP passes, but RDMA does not {}: the next hop does not answer ARP or "
                            "neighbour discovery",
                            direction(trial, trial.local.no_neighbour)),
                       "Check that both ports are cabled to the same network and VLAN.");
    return on_path(
        Code::rdma_traffic_blocked,
        strf("TCP passes, but RDMA is dropped {}: {} sent, {} arrived and {} came back{}",
             direction(trial, lost_outbound(trial)), count_of(trial.sent, "message"),
             trial.peer.received, trial.local.received,
             trial.local.failure.empty() ? "" : strf(" ({})", trial.local.failure)),
        how_to_unblock(trial.pairing.local.port, trial.pairing.peer.port));
}

Finding large_frames_dropped(const TrialResult& trial) {
    return on_path(Code::large_frames_dropped,
                   strf("messages of {} bytes pass, and those of {} are dropped {}, although both "
                        "ports allow {}",
                        trial.largest_passed, trial.last_size,
                        direction(trial, lost_outbound(trial)), trial.path.mtu),
                   "Raise the MTU of the switches and filters in between, or lower both ports'.");
}

Finding undecided(const TrialResult& trial) {
    auto what = trial.out_of_time ? std::string("the time ran out") : trial.local.failure;
    if (what.empty()) what = "no reply came";
    if (trial.starved) what += " while this host was overloaded";
    if (!trial.peer.failure.empty()) what += "; at the peer, " + trial.peer.failure;
    return on_path(
        Code::unknown,
        strf("{}, after {} of up to {} bytes between {} and {}. Counters here: {}. At "
             "the peer: {}",
             what, count_of(trial.local.received, "round trip"), trial.last_size,
             trial.pairing.local.title(), trial.pairing.peer.title(),
             describe_counters(trial.local.counters), describe_counters(trial.peer.counters)),
        trial.out_of_time ? "Give it a longer --timeout." : "journalctl -k -n 20");
}

Findings cause_of_failure(const TrialResult& trial) {
    if (!trial.local.problems.empty()) return trial.local.problems;
    if (!trial.peer.problems.empty()) return at_peer(trial.peer.problems);
    if (!trial.findings.empty()) return trial.findings;

    const auto& [local, peer] = std::tie(trial.pairing.local, trial.pairing.peer);
    if (trial.stage <= Stage::greet || trial.small_passes == false) {
        if (auto cause = cause_at_end(local, peer.address.text, trial.local)) return {*cause};
        if (auto cause = cause_at_end(peer, local.address.text, trial.peer))
            return at_peer({*cause});
        if (auto cause = wrong_interface(local, trial.local, trial.peer)) return {*cause};
        if (auto cause = wrong_interface(peer, trial.peer, trial.local)) return at_peer({*cause});
        const bool rejected = trial.stage <= Stage::connect && trial.peer.failure.empty() &&
                              local.port.transport == host::Transport::iwarp;
        if ((trial.silent || rejected || trial.peer.no_neighbour) && !trial.out_of_time)
            return {blocked(trial)};
    }
    if (trial.silent && trial.small_passes == true && trial.stage == Stage::sizes &&
        trial.last_size > trial.largest_passed &&
        std::cmp_less(trial.largest_passed, trial.path.mtu))
        return {large_frames_dropped(trial)};
    if (auto loss = packet_loss(trial); loss && loss->severity == Severity::error) return {*loss};
    return {undecided(trial)};
}

}  // namespace

Findings diagnose(const TrialResult& trial, const api::ProbeRequest& request) {
    if (auto finding = mtu_too_large(trial, request.tuning.mtu)) return {*finding};
    Findings findings;
    if (trial.stage != Stage::finished) {
        findings = cause_of_failure(trial);
    } else {
        findings = trial.findings;
        // Retransmissions are slow, so loss explains any latency.
        if (auto loss = packet_loss(trial)) findings.push_back(*loss);
        if (!has_error(findings) && request.max_rtt_us &&
            trial.path.rtt_us.p50 > *request.max_rtt_us)
            findings.push_back(on_path(
                Code::high_latency,
                strf("the median round trip between {} and {} takes {:.1f} us, over the limit of "
                     "{:g} us, with no sign of loss",
                     trial.pairing.local.title(), trial.pairing.peer.title(), trial.path.rtt_us.p50,
                     *request.max_rtt_us),
                "Look for congestion, a longer route, traffic shaping, or busy or sleeping CPUs."));
    }
    if (auto mismatch = mtu_mismatch(trial)) findings.push_back(*mismatch);
    return with_qos(std::move(findings), trial.path);
}

Findings with_qos(Findings findings, const api::Path& path) {
    constexpr Code losses[] = {Code::rdma_traffic_blocked, Code::large_frames_dropped,
                               Code::packet_loss};
    for (auto& finding : findings) {
        if (!contains(losses, finding.code)) continue;
        if (path.tclass != 0)
            finding.message +=
                strf("; the traffic class was {} (DSCP {})", path.tclass, path.tclass >> 2);
        if (path.sl != 0) finding.message += strf("; the service level was {}", path.sl);
    }
    return findings;
}

Finding on_path(const Error& error) {
    return on_path(error.code, error.message, error.remedy);
}

Finding responder_failure(const Error& error, bool host_answers_keepalive) {
    if (error.number == ECONNRESET)
        return {Code::responder_absent, Severity::error, Where::peer,
                "the responder closed the connection before the probe was over",
                "journalctl -u rdmactl-responder -n 20"};
    if (error.number == ETIMEDOUT && host_answers_keepalive)
        return {Code::peer_unreachable, Severity::error, Where::peer,
                "the host is up and TCP passes, but its responder does not answer: it is stopped, "
                "starved of CPU time, or stuck in the kernel or in a device's firmware",
                "ps -o pid,stat,wchan:32,cmd -C rdmactl-probe; journalctl -k -n 50"};
    if (error.number != 0)
        return on_path(Code::peer_unreachable,
                       strf("the peer stopped answering over TCP ({})", errno_text(error.number)),
                       "Check that the host is up and that the network still carries TCP.");
    if (error.code == Code::data_corrupt) return on_path(error);
    return {error.code == Code::protocol ? Code::responder_absent : error.code, Severity::error,
            Where::peer, error.message, error.remedy};
}

Findings too_few_round_trips(uint64_t made, uint64_t wanted) {
    if (made >= wanted) return {};
    return {warning_finding(Code::timeout,
                            strf("there was time for only {} of {} round trips", made, wanted),
                            strf("Give it a longer --timeout; a session lasts at most {:g} s.",
                                 to_seconds(session_limit)))};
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
