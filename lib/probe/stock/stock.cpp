#include "probe/stock/stock.hpp"

#include <algorithm>

#include "probe/client/traffic.hpp"
#include "probe/client/trial.hpp"
#include "probe/protocol/tcp.hpp"

namespace rdmactl::probe {
namespace {

using host::Transport;

constexpr std::byte filler{0x7b};
constexpr size_t smallest_page = 4096;

bool suits(const PortAdvert& port, const Address& address, const StockHints& hints) {
    if (!port.can_send_from(address)) return false;
    if (hints.gid_index) return address.gid_index == *hints.gid_index;
    if (!hints.remote) return true;
    if (port.transport == Transport::infiniband) return hints.remote->lid != 0;
    const auto remote = hints.remote->ip();
    return remote.is_unspecified() || (remote.is_ipv4() == address.ip().is_ipv4() &&
                                       remote.is_link_local() == address.ip().is_link_local());
}

auto rank(const PortAdvert& port, const Address& address, const StockHints& hints) {
    const auto ip = address.ip();
    const bool infiniband = port.transport == Transport::infiniband;
    const bool near = hints.remote && (hints.remote->ip().is_unspecified()
                                           ? infiniband
                                           : address.subnet().contains(hints.remote->ip()));
    return std::tuple(near, ip == hints.reached_at, infiniband || !ip.is_link_local(),
                      address.type != host::GidType::roce_v1, infiniband || ip.is_ipv4());
}

Failure none_suits(const PortAdvert& port, const StockHints& hints) {
    if (port.transport == Transport::iwarp)
        return fail(Code::unsupported,
                    strf("{} is an iWARP port, which ibv_rc_pingpong's protocol cannot connect",
                         port.label()),
                    "Use rdmactl probe, with a responder on the other host.");
    if (!port.is_usable()) return Failure(to_error(port.problems.front()));
    if (hints.gid_index)
        return fail(Code::no_address,
                    strf("{} has no GID at index {}", port.label(), *hints.gid_index),
                    "Leave out -g.");
    return fail(Code::no_address,
                strf("{} has no address of the same kind as the other end's, {}", port.label(),
                     hints.remote ? hints.remote->gid : ""),
                "Choose the other end's GID with -g.");
}

Error handshake_error(const Error& error) {
    if (error.number == ECONNRESET)
        return {Code::responder_absent, "the other end closed the connection during the handshake",
                "Look at its output; a responder does this when it is busy or denies this host."};
    if (error.number == ETIMEDOUT)
        return {Code::peer_unreachable, "the other end went silent during the handshake",
                "Check that it is ibv_rc_pingpong or rdmactl pingpong, and that it still runs."};
    return error;
}

Result<> run_against(Fd socket, const Side& side, const api::ProbeRequest& request,
                     Deadline deadline, api::Path& path) {
    const auto& tuning = request.tuning;
    const auto found = [&path](Findings findings) {
        path.findings = std::move(findings);
        return Result<>{};
    };
    const size_t half = std::max<size_t>(path.size, 1);
    auto opened = Link::open({.device = side.port.device,
                              .port = side.port.port,
                              .buffer_size = 2 * half,
                              .inline_size = path.size,
                              .receive_depth = tuning.rx_depth.value_or(stock_receive_depth),
                              .tuning = tuning},
                             0, half);
    if (!opened) return found(explain(opened.error(), side.port.device));
    Link& link = **opened;
    const auto remote =
        TRY(call_stock(socket.get(), link.endpoint().address(side.address.ip()), deadline));
    path.peer = {.gid = remote.ip().gid_text(), .address = remote.gid, .lid = remote.lid};
    TRY(connect_stock(link, side, remote,
                      {.mtu = path.mtu, .sl = tuning.sl, .tclass = request.tclass}));

    link.set_polling(!tuning.events);
    Traffic traffic(link, deadline.left() / 4, deadline, [] { return Result<>{}; });
    fill_stock(traffic.outgoing());
    mark_pages(traffic.outgoing());
    const uint32_t count = tuning.iterations.value_or(stock_iterations);
    Histogram times;
    const auto timed =
        traffic.time(path.size, count, false, Deadline(deadline.left() * 7 / 8), times);
    path.iterations = times.count();
    path.rtt_us = times.summary();
    if (request.histogram) path.histogram = times.buckets();
    if (!timed) return found({stock_failure(timed.error(), link, side, remote)});

    Attempt attempt{.pairing = {side, {{.device = "the stock server"}, {.text = remote.gid}}},
                    .stage = Stage::finished,
                    .findings = shortfall(times.count(), count),
                    .rtt_us = path.rtt_us};
    return found(diagnose(attempt, request));
}

}  // namespace

Result<Side> choose_stock_side(const std::vector<PortAdvert>& ports, const StockHints& hints) {
    std::optional<Side> best;
    for (const auto& port : ports)
        for (const auto& address : port.addresses)
            if (port.transport != Transport::iwarp && suits(port, address, hints) &&
                (!best || rank(port, address, hints) > rank(best->port, best->address, hints)))
                best = Side{port, address};
    if (!best) return none_suits(ports.at(0), hints);
    const bool wants_gid =
        hints.gid_index || (hints.remote && !hints.remote->ip().is_unspecified());
    if (best->port.transport == Transport::infiniband && !wants_gid) best->address.text = "::";
    return *best;
}

Result<> connect_stock(Link& link, const Side& side, const QpAddress& remote, Route route) {
    const auto other = remote.ip();
    if (side.port.transport == Transport::roce && other.is_unspecified())
        return fail(
            Code::no_address, "the other end sent no GID, and RoCE needs one",
            "Start ibv_rc_pingpong with -g and the index of its address; see rdmactl status.");
    if (side.port.transport == Transport::roce && other.is_ipv4() != side.address.ip().is_ipv4())
        return fail(
            Code::no_address,
            strf("the GIDs {} and {} are of different kinds", side.address.text, remote.gid),
            "Choose GIDs of one kind with -g.");
    route.to = remote;
    route.from = side.address;
    const auto connected = link.endpoint().connect(route, Deadline(neighbour_timeout));
    if (connected) return {};
    return Failure(to_error(stock_failure(connected.error(), link, side, remote)));
}

Result<QpAddress> call_stock(int socket, const QpAddress& own, Deadline deadline) {
    TRY(write_all(socket, encode_stock(own), deadline));
    auto remote = TRY(read_stock(socket, deadline));
    TRY(write_all(socket, stock_done, deadline));
    return remote;
}

Result<QpAddress> read_stock(int socket, Deadline deadline) {
    std::string message;
    TRY(read_up_to(socket, message, stock_address_size, deadline).map_error(handshake_error));
    return decode_stock(message);
}

Result<> answer_stock(int socket, const QpAddress& own, Deadline deadline) {
    TRY(write_all(socket, encode_stock(own), deadline));
    std::string done;
    return read_up_to(socket, done, stock_done.size(), deadline).map_error(handshake_error);
}

void fill_stock(std::span<std::byte> payload) {
    std::ranges::fill(payload, filler);
}

void mark_pages(std::span<std::byte> payload) {
    const auto page = static_cast<size_t>(getpagesize());
    for (size_t i = 0; i < payload.size(); i += page) payload[i] = std::byte{0};
}

Result<> check_stock(std::span<const std::byte> payload) {
    const auto page = static_cast<size_t>(getpagesize());
    for (size_t i = 0; i < payload.size(); ++i) {
        if (payload[i] == (i % page == 0 ? std::byte{0} : filler)) continue;
        // The client's pages may have another size than ours.
        const bool either = payload[i] == filler || payload[i] == std::byte{0};
        if (i > 0 && i % smallest_page == 0 && either) continue;
        return fail(Code::data_corrupt,
                    strf("invalid data in page {}: byte {} is {:#04x}", i / page, i,
                         static_cast<int>(payload[i])),
                    i == 0 && payload[i] == filler
                        ? "Give -c to the client too."
                        : "Suspect an adapter, its firmware or either host's memory.");
    }
    return {};
}

Finding stock_failure(const Error& error, const Link& link, const Side& side,
                      const QpAddress& remote) {
    if (error.code == Code::data_corrupt) return to_finding(error);
    if (error.number == EMSGSIZE)
        return error_finding(Code::unknown, error.message, "Give both ends the same -s and -m.");
    Evidence evidence;
    investigate(side.port, side.address, remote.ip(), evidence);
    evidence.firewall_refuses =
        side.port.software && link.sent() > 0 &&
        firewall_refuses_roce(side.address.ip(), remote.ip(), side.address.netdev);
    if (auto cause = cause_at_end(side, remote.gid, evidence)) return *cause;

    const auto detail = error.message.empty() ? "" : strf(" ({})", error.message);
    if (link.received() > 0)
        return {
            Code::unknown, Severity::error, Where::path,
            strf("the other end went silent after {}{}: it has ended, was given a smaller -n, or "
                 "the path began to drop packets",
                 count_of(link.received(), "message"), detail),
            "Look at the other end's output."};
    return {
        Code::rdma_traffic_blocked, Severity::error, Where::path,
        strf("TCP passed, but no RDMA message came from the other end{}: the path drops RDMA or "
             "large frames, or the ends differ in -m",
             detail),
        "With a responder on the other host, rdmactl probe tells which."};
}

api::Path probe_stock_server(Fd socket, const std::vector<PortAdvert>& ports,
                             const api::ProbeRequest& request, Deadline deadline) {
    api::Path path{.mtu = request.tuning.mtu.value_or(stock_mtu),
                   .size = request.tuning.size.value_or(stock_size)};
    const auto ran = [&]() -> Result<> {
        const auto side =
            TRY(choose_stock_side(ports, {request.tuning.gid_index, own_address(socket.get())}));
        path.local = path_end(side);
        path.transport = side.port.transport;
        const CounterWatch counters(side.port);
        TRY(run_against(std::move(socket), side, request, deadline, path));
        path.local.counters = counters.changes();
        return {};
    }();
    if (!ran) path.findings = {to_finding(ran.error())};
    path.ok = !has_error(path.findings);
    return path;
}

}  // namespace rdmactl::probe
