#include "probe/client/diagnosis.hpp"

#include <algorithm>

#include "probe/client/ip_causes.hpp"
#include "probe/flows/finding.hpp"
#include "probe/protocol/bounds.hpp"

namespace rdmactl::probe {
namespace {

bool lost_outbound(const TrialResult& trial) {
    return trial.peer.received < trial.sent || trial.sent == 0;
}

std::optional<Finding> mtu_mismatch(const TrialResult& trial) {
    if (trial.local_mtu == trial.peer_mtu || trial.peer_mtu == 0 ||
        trial.pairing.local.port.transport == host::Transport::iwarp)
        return std::nullopt;
    const bool ours_larger = trial.local_mtu > trial.peer_mtu;
    const auto& larger = (ours_larger ? trial.pairing.local : trial.pairing.peer).port;
    const auto& smaller = (ours_larger ? trial.pairing.peer : trial.pairing.local).port;
    return Finding{
        Code::mtu_mismatch, Severity::warning, ours_larger ? Where::peer : Where::local,
        strf("{} has an MTU of {} and the peer's {} one of {}, so a program that uses the larger "
             "hangs",
             trial.pairing.local.port.label(), trial.local_mtu, trial.pairing.peer.port.label(),
             trial.peer_mtu),
        larger.netdev_mtu > smaller.netdev_mtu && smaller.transport == host::Transport::roce
            ? fix_by_keys({strf("ROCE_MTU={}", larger.netdev_mtu)}, Jobs::disturbed)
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

// For a trial in which nothing came back. It blames a filter only if TCP passes on the same path.
Finding cause_of_silence(const TrialResult& trial) {
    const auto filters = firewall_hint(trial.local, trial.peer);
    if (trial.local.no_neighbour || trial.peer.no_neighbour)
        return on_path(Code::neighbour_wrong,
                       strf("the next hop does not answer ARP or neighbour discovery {}",
                            direction(trial, trial.local.no_neighbour)),
                       "Check that both ports are cabled to the same network and VLAN." + filters);
    if (!trial.tcp_failure.empty())
        return on_path(
            Code::unknown,
            strf("neither RDMA nor TCP ({}) passes between {} and {}, although no address, "
                 "neighbour entry or route is wrong at either end; {} sent, {} arrived and {} came "
                 "back",
                 trial.tcp_failure, trial.pairing.local.title(), trial.pairing.peer.title(),
                 count_of(trial.sent, "message"), trial.peer.received, trial.local.received),
            strf("Find where `ping -I {} {}` is lost, in either host or between them.{}",
                 trial.pairing.local.address.netdev, trial.pairing.peer.address.text, filters));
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
             host::describe_rises(trial.local.counters), host::describe_rises(trial.peer.counters)),
        trial.out_of_time ? "Give it a longer --timeout." : "journalctl -k -n 20");
}

Findings cause_of_failure(const TrialResult& trial) {
    if (!trial.local.problems.empty()) return trial.local.problems;
    if (!trial.peer.problems.empty()) return at_peer(trial.peer.problems);
    if (!trial.findings.empty()) return trial.findings;

    const auto& [local, peer] = std::tie(trial.pairing.local, trial.pairing.peer);
    if (trial.stage <= Stage::greet || trial.small_passes == false) {
        if (auto cause = cause_on_ip_path({local, trial.local}, {peer, trial.peer}))
            return {*cause};
        const bool rejected = trial.stage <= Stage::connect && trial.peer.failure.empty() &&
                              local.port.transport == host::Transport::iwarp;
        if ((trial.silent || rejected || trial.peer.no_neighbour) && !trial.out_of_time)
            return {cause_of_silence(trial)};
    }
    if (auto cause = stuck_queue({local, trial.local}, {peer, trial.peer})) return {*cause};
    if (trial.silent && trial.small_passes == true && trial.stage == Stage::sizes &&
        trial.last_size > trial.largest_passed &&
        std::cmp_less(trial.largest_passed, trial.path.mtu))
        return {narrow_route({local, trial.local}, {peer, trial.peer})
                    .value_or(large_frames_dropped(trial))};
    if (auto loss = packet_loss(trial); loss && loss->severity == Severity::error) return {*loss};
    return {undecided(trial)};
}

}  // namespace

Finding on_path(Code code, std::string message, Remedy remedy) {
    return {code, Severity::error, Where::path, std::move(message), std::move(remedy)};
}

std::string direction(const TrialResult& trial, bool outbound) {
    const auto ours = "this host's " + trial.pairing.local.title();
    const auto theirs = "the peer's " + trial.pairing.peer.title();
    return strf("{}, from {} to {}", outbound ? "outbound" : "inbound", outbound ? ours : theirs,
                outbound ? theirs : ours);
}

Findings diagnose(const TrialResult& trial, const api::ProbeRequest& request) {
    if (auto finding = mtu_too_large(trial, request.tuning.mtu)) return {*finding};
    Findings findings;
    if (trial.stage != Stage::finished) {
        findings = cause_of_failure(trial);
    } else {
        findings = trial.findings;
        for (const auto& interface : trial.path.interfaces)
            append(findings, Findings(interface.findings));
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
    if (trial.has_failing_flows()) {
        const auto cause = flows_failing(trial.pairing, *trial.flows);
        // Whatever else has failed on the way may have taken a bad flow, as rdma_cm and TCP do by
        // chance.
        if (cause.is_error())
            std::erase_if(findings, [](const Finding& one) {
                return (one.where == Where::path && one.code != Code::data_corrupt) ||
                       has_property(one.code, Property::lost_traffic);
            });
        findings.insert(findings.begin(), cause);
    } else if (trial.flows && !has_error(findings)) {
        if (auto few = too_few_flows(trial.pairing, *trial.flows)) findings.push_back(*few);
    }
    if (auto mismatch = mtu_mismatch(trial)) findings.push_back(*mismatch);
    return with_qos(std::move(findings), trial.path);
}

Findings with_qos(Findings findings, const api::Path& path) {
    for (auto& finding : findings) {
        if (!has_property(finding.code, Property::lost_traffic)) continue;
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
        return {
            Code::peer_unreachable, Severity::error, Where::peer,
            "the host is up and TCP passes, but its responder does not answer: it cannot start, "
            "or is stopped, starved of CPU time, or stuck in the kernel or in a device's firmware",
            "rdmactl doctor; ps -o pid,stat,wchan:32,cmd -C rdmactl-probe; journalctl -k -n 50"};
    if (error.number != 0)
        return on_path(Code::peer_unreachable,
                       strf("the peer stopped answering over TCP ({})", errno_text(error.number)),
                       "Check that the host is up and that the network still carries TCP.");
    // A fix on the path would be taken for one to run here, so the responder's counts as advice.
    if (error.code == Code::data_corrupt)
        return on_path(error.code, error.message, error.remedy.text);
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
