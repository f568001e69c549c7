#include "probe/client/client.hpp"

#include <algorithm>

#include "base/child.hpp"
#include "probe/client/traffic.hpp"
#include "probe/client/trial.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/responder/session.hpp"
#include "probe/stock/stock.hpp"

namespace rdmactl::probe {
namespace {

constexpr Duration longest_timeout = 2s;
constexpr Duration fallback_timeout = 1s;

bool has_route(const Address& from, const Address& to) {
    return host::route_interface(from.ip(), to.ip(), from.netdev).has_value();
}

std::vector<PortAdvert> chosen_adverts(const Caller& caller) {
    auto ports = caller.ports;
    std::erase_if(ports, [&caller](const PortAdvert& port) {
        return !contains(caller.chosen, port.label());
    });
    return ports;
}

// HOST is often an address on the fabric itself, and then a fault of ours also stops TCP.
Findings local_cause(const Caller& caller, const host::Ip& target) {
    const auto ports = chosen_adverts(caller);
    const auto routed_by = host::route_interface({}, target);
    Findings findings;
    for (const auto& port : ports) {
        if (!port.is_usable() && port.netdev == routed_by) return port.problems;
        for (const auto& address : port.addresses) {
            if (address.ip().is_link_local() || !address.subnet().contains(target)) continue;
            if (port.is_usable() && address.netdev == routed_by) return {};
            Evidence evidence{.problems = port.problems};
            if (port.is_usable()) investigate(port, address, target, evidence);
            // TCP does not choose its source, so it is the plain route that counts.
            evidence.routed_by = routed_by.value_or("");
            evidence.has_route = evidence.has_route && !evidence.strict_filter.empty();
            if (auto cause = cause_at_end({port, address}, target.text(), evidence))
                findings.push_back(*cause);
        }
    }
    if (!findings.empty()) return findings;
    const bool none_works = std::ranges::none_of(ports, &PortAdvert::is_usable);
    if (!none_works && routed_by) return {};
    for (const auto& port : ports) append(findings, Findings(port.problems));
    // The missing route may have been such a port's, but nothing shows that it was.
    if (!none_works)
        for (auto& finding : findings) finding.severity = Severity::warning;
    return findings;
}

Findings why_no_session(const Error& error, const Caller& caller, const host::Ip& target) {
    if (error.code == Code::responder_absent) {
        if (std::ranges::none_of(caller.ports, &PortAdvert::is_usable))
            return local_cause(caller, target);
        return {{error.code, Severity::error, Where::peer,
                 error.message + "; no responder runs there, or a firewall rejects the port",
                 "rdmactl start"}};
    }
    auto findings = local_cause(caller, target);
    if (!has_error(findings))
        findings.push_back({error.code, Severity::error, Where::path, error.message,
                            strf("Check that the host is up and that TCP port {} gets through, or "
                                 "probe its management address.",
                                 caller.responder_port)});
    return findings;
}

// Shares the time that is left among the attempts that are still to come.
Schedule schedule_for(size_t attempts, Deadline deadline) {
    const Duration share = deadline.left() / attempts;
    // A stall takes two timeouts to see, and two more to tell what kind it is.
    const auto timeout = std::min(share / 6, longest_timeout);
    return {timeout, Deadline(share - 2 * timeout), Deadline(deadline.left() * 9 / 10)};
}

class Prober {
  public:
    Prober(Responder& responder, const api::ProbeRequest& request, Deadline deadline)
        : responder_(responder), request_(request), deadline_(deadline) {}

    HostResult run(PortPairing plan) {
        // Every rail gets its first choice before any gets a second.
        std::vector<Tried> first;
        for (const auto& rail : plan.rails)
            if (!responder_.loss())
                first.push_back(attempt(rail.candidates.front(), plan.rails.size() - first.size()));

        HostResult result{.findings = std::move(plan.findings)};
        for (size_t i = 0; i < first.size(); ++i) {
            auto path = reached_nothing(first[i]) ? try_others(plan.rails[i], first[i].path)
                                                  : first[i].path;
            append(result.findings, Findings(path.findings));
            // Not ok with warnings alone: the port could not be tried, through no fault.
            if (path.ok || has_error(path.findings)) result.paths.push_back(std::move(path));
        }
        if (result.paths.empty())
            for (auto& finding : result.findings) finding.severity = Severity::error;
        return result;
    }

  private:
    static bool reached_nothing(const Tried& tried) {
        constexpr Code of_the_pairing[] = {Code::rdma_traffic_blocked, Code::route_mismatch,
                                           Code::no_address, Code::pkey_mismatch};
        return tried.stage <= Stage::greeting && !tried.path.findings.empty() &&
               contains(of_the_pairing, tried.path.findings.front().code);
    }

    Tried attempt(const Pairing& pairing, size_t attempts_left) {
        return try_pairing(responder_, pairing, request_, schedule_for(attempts_left, deadline_));
    }

    api::Path try_others(const Rail& rail, api::Path failed) {
        const auto& first = rail.candidates.front();
        for (size_t i = 1; i < rail.candidates.size(); ++i) {
            const auto& other = rail.candidates[i];
            const bool hopeless = other.affinity == Affinity::none &&
                                  first.affinity != other.affinity &&
                                  other.local.port.transport != host::Transport::infiniband;
            if (hopeless || responder_.loss() ||
                deadline_.left() < from_seconds(request_.timeout) / 4)
                break;
            auto tried = attempt(other, rail.candidates.size() - i);
            if (tried.stage <= Stage::greeting) continue;
            // Ports in one IP subnet were meant to reach each other. Elsewhere it was a guess.
            if (first.affinity == Affinity::same_subnet && !first.local.address.netdev.empty()) {
                failed.findings.front().severity = Severity::warning;
                tried.path.findings.push_back(failed.findings.front());
            }
            return tried.path;
        }
        if (!rail.peer_problems.empty()) failed.findings = rail.peer_problems;
        return failed;
    }

    Responder& responder_;
    const api::ProbeRequest& request_;
    Deadline deadline_;
};

HostResult converse(Fd socket, const Caller& caller, const api::ProbeRequest& request,
                    Deadline overall) {
    const auto deadline = overall.within(session_limit - 1s);
    Responder responder(std::move(socket), deadline);
    const bool greeted =
        !!responder.tell({.verb = Verb::hello, .timeout = to_seconds(deadline.left())});
    const auto answer = greeted ? responder.hear() : Answer{};
    if (responder.loss()) return {{*responder.loss()}};
    if (!answer->survey || (answer->survey->ports.empty() && !has_error(answer->survey->findings)))
        return {at_peer({error_finding(Code::unknown, "the responder did not list its ports")})};
    if (answer->survey->ports.empty()) return {at_peer(answer->survey->findings)};
    auto result = Prober(responder, request, deadline)
                      .run(plan_paths(caller.ports, answer->survey->ports, caller.chosen, request,
                                      has_route));
    const bool session_ran_out =
        deadline.left() < session_limit / 8 && overall.left() > deadline.left() + 1s;
    if (has_error(result.findings) && session_ran_out && is_starved())
        return {at_peer({error_finding(Code::responder_busy,
                                       strf("the responder allows {:g} s for a session, and this "
                                            "host is too overloaded to finish in that time",
                                            to_seconds(session_limit)),
                                       "Run fewer probes at once.")})};
    return result;
}

Result<HostResult> probe_loopback(const Caller& caller, const api::ProbeRequest& request,
                                  Deadline deadline) {
    auto ledger = TRY(Ledger::create());
    auto ends = TRY(socket_pair());
    const auto child = TRY(Child::fork(
        ends.second.get(), [&ledger](int socket) { (void)serve_session(socket, ledger, 0); }));
    ends.second.reset();
    auto result = converse(std::move(ends.first), caller, request, deadline);
    const auto make_local = [](Findings& findings) {
        for (auto& finding : findings) finding.where = Where::local;
    };
    make_local(result.findings);
    for (auto& path : result.paths) make_local(path.findings);
    return result;
}

Result<HostResult> probe_remote(const std::string& host, const Caller& caller,
                                const api::ProbeRequest& request, Deadline deadline) {
    const auto addresses = TRY(resolve(host));
    auto socket = dial(addresses, caller.responder_port, deadline);
    if (socket) return converse(std::move(*socket), caller, request, deadline);

    if (socket.error().code == Code::responder_absent && request.fallback) {
        if (auto stock = dial(addresses, stock_port, deadline.within(fallback_timeout))) {
            auto path =
                probe_stock_server(std::move(*stock), chosen_adverts(caller), request, deadline);
            path.findings.push_back(
                {Code::fallback, Severity::warning, Where::peer,
                 strf(
                     "there is no responder, so the ibv_rc_pingpong server on port {} was used; it "
                     "reports nothing, and tests one port and one size{}",
                     stock_port, request.bandwidth ? " and no bandwidth" : ""),
                 "rdmactl start"});
            return HostResult{path.findings, {path}};
        }
    }
    return HostResult{why_no_session(socket.error(), caller, host::Ip::of(addresses.front()))};
}

}  // namespace

HostResult probe_host(const std::string& host, const Caller& caller,
                      const api::ProbeRequest& request, Deadline deadline) {
    auto result = request.loopback ? probe_loopback(caller, request, deadline)
                                   : probe_remote(host, caller, request, deadline);
    if (!result) {
        auto finding = to_finding(result.error());
        if (finding.code == Code::peer_unreachable) finding.where = Where::path;
        return {{finding}};
    }
    for (auto& path : result->paths) path.host = host;
    return *result;
}

}  // namespace rdmactl::probe
