#include "probe/client/client.hpp"

#include <algorithm>

#include "base/child.hpp"
#include "probe/local/side.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/protocol/wire.hpp"
#include "probe/responder/serve.hpp"
#include "varlink/isolate.hpp"

namespace rdmactl::probe {
namespace {

constexpr Duration fallback_timeout = 1s;

void for_each_finding(HostResult& result, const std::function<void(Finding&)>& change) {
    std::ranges::for_each(result.findings, change);
    for (auto& path : result.paths) {
        std::ranges::for_each(path.findings, change);
        for (auto& interface : path.interfaces) std::ranges::for_each(interface.findings, change);
    }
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

// Where interfaces share a subnet only one has the route, and the peer may be behind another.
Findings behind_another_rail(const Caller& caller, const host::Ip& target, Deadline deadline) {
    const auto routed_by = host::route_interface({}, target);
    if (!routed_by) return {};
    for (const auto& port : chosen_adverts(caller))
        for (const auto& interface : port.interfaces.value_or(host::PortInterfaces{}))
            for (const auto& own : ip_addresses(interface))
                if (own.netdev != routed_by && own.subnet().contains(target) &&
                    knock(own.ip().with_port(0), target.with_port(caller.responder_port),
                          own.netdev, deadline.within(1s)))
                    return {error_finding(
                        Code::route_mismatch,
                        strf("{} answers through {}, but the route to it leaves by {}",
                             target.text(), own.netdev, *routed_by),
                        "Give each rail a subnet of its own, or put that interface's route "
                        "first.")};
    return {};
}

Findings why_no_session(const Error& error, const Caller& caller, const host::Ip& target,
                        Deadline deadline) {
    if (error.code == Code::responder_absent) {
        if (std::ranges::none_of(caller.ports, &PortAdvert::is_usable))
            return local_cause(caller, target);
        return {{error.code, Severity::error, Where::peer,
                 error.message + "; no responder runs there, or a firewall rejects the port",
                 fix_until_reboot("rdmactl start")}};
    }
    auto findings = local_cause(caller, target);
    if (!has_error(findings)) append(findings, behind_another_rail(caller, target, deadline));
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
                                const api::ProbeRequest& request, Deadline deadline,
                                Lane lane = {}) {
    const auto addresses = TRY(resolve(host));
    auto socket = dial(addresses, caller.responder_port, deadline);
    // Sessions are short, so a busy responder is tried again while half of the time is left.
    const Deadline last_try(deadline.left() / 2);
    for (Duration pause = 50ms; socket; pause = std::min<Duration>(2 * pause, 1s)) {
        auto result = run_session(std::move(*socket), caller, request, deadline, lane);
        if (!has_code(result.findings, Code::responder_busy) || last_try.passed()) return result;
        last_try.pause(pause / 2 + Duration(random_number() % pause.count()));
        socket = dial(addresses, caller.responder_port, deadline);
    }

    if (lane.index > 0 && socket.error().code == Code::responder_absent) return HostResult{};
    if (socket.error().code == Code::responder_absent && request.fallback)
        if (const auto stock = dial(addresses, stock_port, deadline.within(fallback_timeout)))
            return probe_stock_server(stock->get(), chosen_adverts(caller), caller.configured,
                                      request, deadline);
    return HostResult{
        why_no_session(socket.error(), caller, host::Ip::of(addresses.front()), deadline)};
}

// As many sessions as a responder allows one caller, less one for this host's monitor.
Result<HostResult> probe_side_by_side(const std::string& host, const Caller& caller,
                                      const api::ProbeRequest& request, Deadline deadline) {
    const size_t rails = std::ranges::count_if(chosen_adverts(caller), &PortAdvert::is_usable);
    const size_t count = std::min(rails, max_sessions_per_address - 1);
    if (count < 2) return probe_remote(host, caller, request, deadline);
    std::vector<varlink::Isolated> lanes;
    lanes.reserve(count);
    for (size_t index = 0; index < count; ++index)
        lanes.push_back({"the probe of " + host, Deadline(deadline.left() + 500ms), [&, index] {
                             return varlink::encode(
                                 probe_remote(host, caller, request, deadline, {index, count}));
                         }});
    HostResult all;
    for (const auto& reply : varlink::isolate(lanes)) {
        auto result = TRY(varlink::result_in<HostResult>(reply));
        add_all_new(all.findings, result.findings);
        append(all.paths, std::move(result.paths));
        if (result.reached_others_s_ago) all.reached_others_s_ago = result.reached_others_s_ago;
    }
    all.fail_without_paths();
    std::ranges::stable_sort(all.paths, {}, [&caller](const api::Path& path) {
        return std::ranges::find(caller.chosen, strf("{}/{}", path.local.device, path.local.port));
    });
    return all;
}

}  // namespace

void set_host_of_fixes(HostResult& result, const std::string& peer) {
    for_each_finding(result, [&peer](Finding& finding) {
        auto& fix = finding.remedy.fix;
        if (!fix) return;
        fix->host = finding.where == Where::peer ? std::optional(peer) : std::nullopt;
        fix->steps.clear();  // the peer may have written them
    });
}

HostResult probe_host(const std::string& host, const Caller& caller,
                      const api::ProbeRequest& request, Deadline deadline) {
    auto result = request.loopback       ? probe_loopback(caller, request, deadline)
                  : request.side_by_side ? probe_side_by_side(host, caller, request, deadline)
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
