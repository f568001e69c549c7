// Whether a trial lost packets, by the counters of both ends.

#include <algorithm>

#include "probe/client/diagnosis.hpp"

namespace rdmactl::probe {
namespace {

uint64_t sum_of(const Evidence& evidence, std::initializer_list<const char*> names) {
    uint64_t sum = 0;
    for (const char* const name : names)
        if (const auto found = evidence.counters.find(name); found != evidence.counters.end())
            sum += found->second;
    return sum;
}

// Counters belong to a port and not to a connection, so a loss counts only if both ends saw it.
uint64_t retransmissions(const Evidence& sender, const Evidence& receiver) {
    const auto gaps = host::total_of(receiver.counters, host::CounterKind::gap_seen);
    const auto naks = host::total_of(sender.counters, host::CounterKind::gap_reported);
    if (gaps > 0 && naks > 0) return std::min(gaps, naks);
    // Soft-RoCE counts the NAK for the first packet of a message only as a retry.
    const auto retries = sum_of(sender, {"completer_retry_err"});
    if (gaps > 0 && retries > 0) return std::min(gaps, retries);
    // The last packet leaves no gap, and its sender times out. So does one whose acknowledgement
    // is merely late, so the receiver must have thrown a damaged packet away.
    return std::min(retries + sum_of(sender, {"local_ack_timeout_err", "to_retransmits"}),
                    sum_of(receiver, {"port_rcv_errors", "rx_icrc_encapsulated"}));
}

// A clause for a message, if the port that should have received the packets saw damaged ones.
std::string link_errors_at(std::string_view receiver, const host::Counters& rises) {
    const auto errors =
        host::judge_counters(host::of_kind(rises, host::CounterKind::link_error), {host::Per::test})
            .excessive;
    return errors.empty() ? ""
                          : strf("; {} port counted {}", receiver, host::describe_rises(errors));
}

std::string how_to_stop_loss(host::Transport transport, bool link_errors) {
    if (link_errors) return "Reseat or replace the cable of the port that counted errors.";
    if (transport == host::Transport::infiniband)
        return "Find the link whose error counters rise with ibqueryerrors, and reseat or replace "
               "its cable.";
    return "Check the cables, and the switch's error and drop counters; on RoCE also PFC and ECN.";
}

// Soft-RoCE counts the packets that its host's IP stack refused. More than the probe sent may be
// another program's, or the probe's own, sent again and again.
std::optional<Finding> refused_sends(const Side& side, const Evidence& evidence, uint64_t packets,
                                     bool port_was_idle) {
    const auto refused = sum_of(evidence, {"send_err"});
    if (refused == 0 || (refused > packets && !port_was_idle)) return std::nullopt;
    return error_finding(
        Code::packet_loss,
        strf("{} from {} never left the host, and about {} got through",
             count_of(refused, "packet"), side.title(), packets),
        "Look for a firewall rule or a queue that drops: nft list ruleset; tc -s qdisc");
}

// A port's packets to itself stay inside its device. Both ends then read the same counters, and any
// loss that those show is of other traffic.
bool is_loopback(const Pairing& pairing) {
    return pairing.local.port.label() == pairing.peer.port.label() &&
           pairing.local.port.lid == pairing.peer.port.lid &&
           std::ranges::any_of(pairing.local.port.addresses, [&pairing](const Address& own) {
               return own.text == pairing.peer.address.text;
           });
}

}  // namespace

bool shows_loss(const TrialResult& trial) {
    if (is_loopback(trial.pairing)) return false;
    return retransmissions(trial.local, trial.peer) + retransmissions(trial.peer, trial.local) +
               sum_of(trial.local, {"send_err"}) + sum_of(trial.peer, {"send_err"}) >
           0;
}

std::optional<Finding> packet_loss(const TrialResult& trial) {
    if (!shows_loss(trial)) return std::nullopt;
    const auto out = retransmissions(trial.local, trial.peer);
    const auto in = retransmissions(trial.peer, trial.local);
    if (out + in == 0) {
        if (auto loss =
                refused_sends(trial.pairing.local, trial.local, trial.packets, trial.port_was_idle))
            return loss;
        if (auto loss = refused_sends(trial.pairing.peer, trial.peer, trial.packets, false))
            return at_peer({*loss}).front();
        return std::nullopt;
    }
    const auto link_errors = (out > 0 ? link_errors_at("the peer's", trial.peer.counters) : "") +
                             (in > 0 ? link_errors_at("this host's", trial.local.counters) : "");
    auto finding =
        on_path(Code::packet_loss,
                strf("packets are lost and sent again {}{}: {} among about {} packets{}",
                     direction(trial, out > 0), out > 0 && in > 0 ? ", and inbound too" : "",
                     count_of(out + in, "retransmission"), trial.packets, link_errors),
                how_to_stop_loss(trial.pairing.local.port.transport, !link_errors.empty()));
    constexpr uint64_t far_more = 20;
    // One loss repeats at most a message. Far more duplicates mean late acknowledgements, and
    // their flood can overflow a software device's queue.
    constexpr uint64_t flood = 256;
    const auto duplicates =
        sum_of(trial.local, {"duplicate_request"}) + sum_of(trial.peer, {"duplicate_request"});
    if (!trial.port_was_idle &&
        std::min(host::packets_sent(trial.local.counters),
                 host::packets_sent(trial.peer.counters)) > far_more * trial.packets) {
        finding.severity = Severity::warning;
        finding.message += "; both ports carry other traffic, which may be what was lost";
    } else if (trial.starved || duplicates > flood * (out + in)) {
        finding.severity = Severity::warning;
        finding.message += strf("; {} is overloaded, and may have dropped them itself",
                                trial.starved ? "this host" : "one of the hosts");
    }
    return finding;
}

}  // namespace rdmactl::probe
