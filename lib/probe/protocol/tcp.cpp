#include "probe/protocol/tcp.hpp"

#include <netdb.h>
#include <netinet/tcp.h>
#include <poll.h>

#include <cstring>

namespace rdmactl::probe {
namespace {

constexpr int small_frame = 448;  // with TCP and IPv6 headers, still under 576

void set_option(int socket, int level, int name, int value) {
    setsockopt(socket, level, name, &value, sizeof value);
}

const sockaddr* generic(const sockaddr_storage& address) {
    return reinterpret_cast<const sockaddr*>(&address);
}

// Gives the errno.
int connect_until(Deadline deadline, int socket, const sockaddr_storage& address) {
    if (connect(socket, generic(address), sizeof address) < 0 && errno != EINPROGRESS) return errno;
    int problem = ETIMEDOUT;
    socklen_t size = sizeof problem;
    if (wait_for_fd(socket, POLLOUT, deadline))
        getsockopt(socket, SOL_SOCKET, SO_ERROR, &problem, &size);
    return problem;
}

Result<Fd> dial_one(sockaddr_storage address, uint16_t port, Deadline deadline) {
    // Both families keep the port at the same offset.
    reinterpret_cast<sockaddr_in&>(address).sin_port = htons(port);
    const auto what =
        strf("cannot connect to TCP port {} of {}", port, host::Ip::of(address).text());
    Fd socket(::socket(address.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    if (!socket) return fail_errno(what);
    set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    if (const int problem = connect_until(deadline, socket.get(), address))
        return fail_errno(what, problem);
    return socket;
}

}  // namespace

Result<std::vector<sockaddr_storage>> resolve(const std::string& host) {
    const addrinfo hints{.ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
    Owned<addrinfo, freeaddrinfo> found;
    const int status = getaddrinfo(host.c_str(), nullptr, &hints, Out(found));
    if (status != 0)
        return fail(Code::peer_unreachable,
                    strf("cannot find the address of {}: {}", host, gai_strerror(status)),
                    "Check the name, or give an address.");
    std::vector<sockaddr_storage> addresses;
    for (const auto* entry = found.get(); entry != nullptr; entry = entry->ai_next)
        std::memcpy(&addresses.emplace_back(), entry->ai_addr, entry->ai_addrlen);
    return addresses;
}

Result<Fd> dial(const std::vector<sockaddr_storage>& addresses, uint16_t port, Deadline deadline) {
    Error best;
    auto untried = std::ssize(addresses);
    for (const auto& address : addresses) {
        auto socket = dial_one(address, port, Deadline(deadline.left() / untried--));
        if (socket) return socket;
        // A refusal shows that the host is there, which is the most useful thing to know.
        if (best.number != ECONNREFUSED) best = socket.error();
    }
    best.code = best.number == ECONNREFUSED ? Code::responder_absent : Code::peer_unreachable;
    return Failure(best);
}

Result<Fd> listen_on(uint16_t port) {
    constexpr int type = SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK;
    auto any = host::Ip{};
    Fd socket(::socket(AF_INET6, type, 0));
    if (socket) {
        set_option(socket.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    } else {
        socket.reset(::socket(AF_INET, type, 0));
        any = *host::Ip::parse("0.0.0.0");
    }
    set_option(socket.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    const auto address = any.with_port(port);
    if (bind(socket.get(), generic(address), sizeof address) < 0 ||
        listen(socket.get(), SOMAXCONN) < 0)
        return fail_errno(strf("cannot listen on TCP port {}", port));
    return socket;
}

Result<Accepted> accept_from(int listener) {
    sockaddr_storage from{};
    socklen_t size = sizeof from;
    Fd socket(
        accept4(listener, reinterpret_cast<sockaddr*>(&from), &size, SOCK_CLOEXEC | SOCK_NONBLOCK));
    if (!socket) return fail_errno("cannot accept a connection");
    set_option(socket.get(), IPPROTO_TCP, TCP_NODELAY, 1);
    return Accepted{std::move(socket), host::Ip::of(from)};
}

Result<> knock(const sockaddr_storage& from, const sockaddr_storage& to, const std::string& netdev,
               Deadline deadline) {
    const Fd socket(::socket(to.ss_family, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, netdev.c_str(), netdev.size());
    if (bind(socket.get(), generic(from), sizeof from) < 0) return fail_errno("bind");
    const int problem = connect_until(deadline, socket.get(), to);
    if (problem == 0 || problem == ECONNREFUSED) return {};
    return fail_errno("connect", problem);
}

host::Ip peer_address(int socket) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    getpeername(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return host::Ip::of(address);
}

host::Ip own_address(int socket) {
    sockaddr_storage address{};
    socklen_t size = sizeof address;
    getsockname(socket, reinterpret_cast<sockaddr*>(&address), &size);
    return host::Ip::of(address);
}

void enable_keepalive(int socket) {
    set_option(socket, IPPROTO_TCP, TCP_KEEPIDLE, 1);
    set_option(socket, IPPROTO_TCP, TCP_KEEPINTVL, 1);
    // The most that Linux allows, so that the caller's deadline ends the connection and not this.
    set_option(socket, IPPROTO_TCP, TCP_KEEPCNT, 127);
    set_option(socket, SOL_SOCKET, SO_KEEPALIVE, 1);
}

bool answers_keepalive(int socket) {
    tcp_info state{};
    socklen_t size = sizeof state;
    if (getsockopt(socket, IPPROTO_TCP, TCP_INFO, &state, &size) != 0) return false;
    const Duration since_ack(state.tcpi_last_ack_recv);
    const Duration since_sending(state.tcpi_last_data_sent);
    // Only an acknowledgement that came well after our last data can be that of a keep-alive.
    return state.tcpi_unacked == 0 && since_ack < 2500ms && since_sending > since_ack + 900ms;
}

Result<> send_in_small_frames(int socket, std::string_view bytes, Deadline deadline) {
    while (!bytes.empty()) {
        // MSG_EOR keeps TCP from joining the pieces again.
        const auto sent = send(socket, bytes.data(), std::min<size_t>(bytes.size(), small_frame),
                               MSG_EOR | MSG_NOSIGNAL | MSG_DONTWAIT);
        if (sent >= 0) {
            bytes.remove_prefix(sent);
        } else if (errno == EAGAIN) {
            TRY(wait_for_fd(socket, POLLOUT, deadline));
        } else if (errno != EINTR) {
            return fail_errno("cannot write", errno == EPIPE ? ECONNRESET : errno);
        }
    }
    return {};
}

Result<> read_up_to(int socket, std::string& into, size_t size, Deadline deadline) {
    while (into.size() < size)
        if (TRY(read_some(socket, into, size - into.size(), deadline)) == 0)
            return Failure(Error{Code::system, "the connection was closed", {}, {}, ECONNRESET});
    return {};
}

}  // namespace rdmactl::probe
