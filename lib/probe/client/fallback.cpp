// Probes an ibv_rc_pingpong server, on a host that has no responder.

#include "probe/client/client.hpp"
#include "probe/client/diagnosis.hpp"
#include "probe/client/traffic.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/stock/stock.hpp"

namespace rdmactl::probe {
namespace {

// Fills in `path` as far as it gets.
Result<Findings> time_stock_server(int socket, const std::vector<PortAdvert>& ports, Qos configured,
                                   const api::ProbeRequest& request, Deadline deadline,
                                   api::Path& path) {
    const auto& tuning = request.tuning;
    StockHints hints{tuning.gid_index, own_address(socket)};
    auto side = TRY(choose_stock_side(ports, hints));
    path.local = side.path_end({});
    path.transport = side.port.transport;
    const auto qos = configured.for_port(side.port, request);
    path.sl = qos.sl;
    path.tclass = qos.tclass;
    const CounterWatch counters(side.port);
    const auto link = TRY(open_stock_link(side.port, tuning, std::max(path.size, 1U)));
    hints.requires_grh = link->endpoint().requires_grh();
    side = TRY(choose_stock_side({side.port}, hints));
    const auto remote = TRY(
        exchange_with_stock_server(socket, link->endpoint().address(side.address.ip()), deadline));
    path.peer = {.gid = remote.ip().gid_text(), .address = remote.gid, .lid = remote.lid};
    TRY(connect_stock(*link, side, remote,
                      {.mtu = path.mtu, .sl = path.sl, .tclass = path.tclass}));

    Traffic traffic(*link, deadline.left() / 4, deadline, [] { return Result<>{}; });
    fill_stock(traffic.outgoing());
    mark_pages(traffic.outgoing());
    const uint32_t count = tuning.iterations.value_or(stock_iterations);
    const auto timed =
        traffic.time(count, false, Deadline(deadline.left() * 7 / 8), request.histogram, path);
    path.local.counters = counters.changes();
    if (!timed)
        return with_qos({stock_failure(timed.error(), *link, side, remote, path.tclass)}, path);
    return diagnose({.pairing = {side, {{.device = "the stock server"}, {.text = remote.gid}}},
                     .stage = Stage::finished,
                     .findings = too_few_round_trips(path.iterations, count),
                     .path = path},
                    request);
}

}  // namespace

HostResult probe_stock_server(int socket, const std::vector<PortAdvert>& ports, Qos configured,
                              const api::ProbeRequest& request, Deadline deadline) {
    api::Path path{.mtu = request.tuning.mtu.value_or(stock_mtu),
                   .size = request.tuning.size.value_or(stock_size)};
    const auto findings = time_stock_server(socket, ports, configured, request, deadline, path);
    path.findings = findings ? *findings : Findings{to_finding(findings.error())};
    path.ok = !has_error(path.findings);
    path.findings.push_back(
        {Code::fallback, Severity::warning, Where::peer,
         strf("there is no responder, so the ibv_rc_pingpong server on port {} was used; it "
              "reports nothing, and tests one port and one size{}",
              stock_port, request.bandwidth ? " and no bandwidth" : ""),
         fix_until_reboot("rdmactl start")});
    return {path.findings, {path}};
}

}  // namespace rdmactl::probe
