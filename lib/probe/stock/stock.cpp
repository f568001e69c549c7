#include "probe/stock/stock.hpp"

#include <algorithm>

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

}  // namespace

Result<Side> choose_stock_side(const std::vector<PortAdvert>& ports, const StockHints& hints) {
    std::optional<Side> best;
    for (const auto& port : ports)
        for (const auto& address : port.addresses)
            if (port.transport != Transport::iwarp && suits(port, address, hints) &&
                (!best || rank(port, address, hints) > rank(best->port, best->address, hints)))
                best = Side{port, address};
    if (!best) return none_suits(ports.at(0), hints);
    const bool wants_gid = hints.requires_grh || hints.gid_index ||
                           (hints.remote && !hints.remote->ip().is_unspecified());
    if (best->port.transport == Transport::infiniband && !wants_gid) best->address.text = "::";
    return *best;
}

Result<std::unique_ptr<Link>> open_stock_link(const PortAdvert& port, const api::Tuning& tuning,
                                              size_t receive_offset) {
    const uint32_t size = tuning.size.value_or(stock_size);
    auto link = Link::open({.device = port.device,
                            .port = port.port,
                            .buffer_size = receive_offset + std::max(size, 1U),
                            .receive_offset = receive_offset,
                            .inline_size = size,
                            .receive_depth = tuning.rx_depth.value_or(stock_receive_depth),
                            .tuning = tuning});
    if (!link) return Failure(to_error(explain(link.error(), port.device).front()));
    (*link)->set_polling(!tuning.events);
    return link;
}

Result<> connect_stock(Link& link, const Side& side, const QpAddress& remote, QpPath path) {
    const auto other = remote.ip();
    if (side.port.transport == Transport::roce && !other.is_unspecified() &&
        other.is_ipv4() != side.address.ip().is_ipv4())
        return fail(
            Code::no_address,
            strf("the GIDs {} and {} are of different kinds", side.address.text, remote.gid),
            "Choose GIDs of one kind with -g.");
    path.to = remote;
    path.from = side.address;
    const auto connected = link.endpoint().connect(path, Deadline(neighbour_timeout));
    if (connected) return {};
    return Failure(to_error(stock_failure(connected.error(), link, side, remote, path.tclass)));
}

Result<QpAddress> exchange_with_stock_server(int socket, const QpAddress& own, Deadline deadline) {
    TRY(write_all(socket, encode_stock(own), deadline));
    auto remote = TRY(read_stock_address(socket, deadline));
    TRY(write_all(socket, stock_done, deadline));
    return remote;
}

Result<QpAddress> read_stock_address(int socket, Deadline deadline) {
    std::string message;
    TRY(read_up_to(socket, message, stock_address_size, deadline).map_error(handshake_error));
    return decode_stock(message);
}

Result<> answer_stock_client(int socket, const QpAddress& own, Deadline deadline) {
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
                      const QpAddress& remote, int tclass) {
    if (error.code == Code::data_corrupt || error.code == Code::no_address ||
        error.code == Code::unsupported)
        return to_finding(error);
    if (error.number == EMSGSIZE)
        return error_finding(Code::unknown, error.message, "Give both ends the same -s and -m.");
    Evidence evidence;
    investigate(side.port, side.address, remote.ip(), evidence);
    evidence.firewall_refuses = link.sent() > 0 && firewall_refuses_roce(side, remote.ip(), tclass);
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

}  // namespace rdmactl::probe
