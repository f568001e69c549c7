#include "probe/client/client.hpp"

#include <algorithm>

#include "base/child.hpp"
#include "probe/local/side.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/protocol/wire.hpp"
#include "probe/responder/serve.hpp"

namespace rdmactl::probe {
namespace {

constexpr Duration fallback_timeout = 1s;

void for_each_finding(HostResult& result, const std::function<void(Finding&)>& change) {
    std::ranges::for_each(result.findings, change);
    for (auto& path : result.paths) std::ranges::for_each(path.findings, change);
}

std::vector<PortAdvert> chosen_adverts(const Caller& caller) {
    auto ports = caller.ports;
    std::erase_if(ports, [&caller](const PortAdvert& port) {
        return !contains(caller.chosen, port.label());
    });
    return ports;
}

// Why TCP failed, if it is this host's fault: the target is often an address on the fabric itself.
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
            // Our TCP socket is bound to no address, so the route without a source counts.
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
    return none_works ? findings : as_warnings(findings);
}

Findings why_no_session(const Error& error, const Caller& caller, const host::Ip& target) {
    if (error.code == Code::responder_absent) {
        if (std::ranges::none_of(caller.ports, &PortAdvert::is_usable))
            return local_cause(caller, target);
        return {{error.code, Severity::error, Where::peer,
                 error.message + "; no responder runs there, or a firewall rejects the port",
                 fix_until_reboot("rdmactl start")}};
    }
    auto findings = local_cause(caller, target);
    if (!has_error(findings))
        findings.push_back({error.code, Severity::error, Where::path, error.message,
                            strf("Check that the host is up and that TCP port {} gets through, or "
                                 "probe its management address.",
                                 caller.responder_port)});
    return findings;
}

Result<HostResult> probe_loopback(const Caller& caller, const api::ProbeRequest& request,
                                  Deadline deadline) {
    auto table = TRY(SessionTable::create());
    auto ends = TRY(socket_pair());
    const auto child = TRY(Child::fork(
        ends.second.get(), [&table](int socket) { (void)serve_session(socket, table, 0); }));
    ends.second.reset();
    auto result = run_session(std::move(ends.first), caller, request, deadline);
    for_each_finding(result, [](Finding& finding) {
        // Both ends are ours, and no network lies between them.
        if (finding.code == Code::peer_unreachable)
            finding = error_finding(
                Code::unknown, "the loopback ran out of time, for a device or this host is slow",
                "Probe with a longer --timeout, and read `journalctl -k -n 50`.");
        finding.where = Where::local;
    });
    return result;
}

Result<HostResult> probe_remote(const std::string& host, const Caller& caller,
                                const api::ProbeRequest& request, Deadline deadline) {
    const auto addresses = TRY(resolve(host));
    auto socket = dial(addresses, caller.responder_port, deadline);
    // Sessions are short, so a busy responder is tried again while half of the time is left.
    const Deadline last_try(deadline.left() / 2);
    for (Duration pause = 50ms; socket; pause = std::min<Duration>(2 * pause, 1s)) {
        auto result = run_session(std::move(*socket), caller, request, deadline);
        if (!has_code(result.findings, Code::responder_busy) || last_try.passed()) return result;
        last_try.pause(pause / 2 + Duration(random_number() % pause.count()));
        socket = dial(addresses, caller.responder_port, deadline);
    }

    if (socket.error().code == Code::responder_absent && request.fallback)
        if (const auto stock = dial(addresses, stock_port, deadline.within(fallback_timeout)))
            return probe_stock_server(stock->get(), chosen_adverts(caller), caller.configured,
                                      request, deadline);
    return HostResult{why_no_session(socket.error(), caller, host::Ip::of(addresses.front()))};
}

}  // namespace

void set_host_of_fixes(HostResult& result, const std::string& peer) {
    for_each_finding(result, [&peer](Finding& finding) {
        if (auto& fix = finding.remedy.fix)
            fix->host = finding.where == Where::peer ? std::optional(peer) : std::nullopt;
    });
}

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
    set_host_of_fixes(*result, host);
    return *result;
}

}  // namespace rdmactl::probe
