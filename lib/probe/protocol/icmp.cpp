#include "probe/protocol/icmp.hpp"

#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>
#include <poll.h>

#include <span>

#include "base/account.hpp"
#include "base/handle.hpp"

namespace rdmactl::probe {

namespace {

// A raw socket gets every ICMP packet from that address, and with IPv4 the header too.
bool is_echo_reply(std::span<const uint8_t> packet, const host::Ip& from, bool is_raw) {
    const size_t start = is_raw && from.is_ipv4() ? 4 * (packet[0] & 0xf) : 0;
    return packet[start] == (from.is_ipv4() ? ICMP_ECHOREPLY : ICMP6_ECHO_REPLY);
}

}  // namespace

Result<> ping(const host::Ip& to, const std::string& netdev, Deadline deadline) {
    constexpr Duration between_requests = 300ms;
    const bool is_raw = is_host_root();
    const auto target = to.with_port(0, netdev);
    const Fd socket(::socket(target.ss_family,
                             (is_raw ? SOCK_RAW : SOCK_DGRAM) | SOCK_CLOEXEC | SOCK_NONBLOCK,
                             to.is_ipv4() ? int{IPPROTO_ICMP} : int{IPPROTO_ICMPV6}));
    if (!socket) return fail(Code::not_permitted, "this user may not ping");
    setsockopt(socket.get(), SOL_SOCKET, SO_BINDTODEVICE, netdev.c_str(), netdev.size());
    if (connect(socket.get(), reinterpret_cast<const sockaddr*>(&target), sizeof target) < 0)
        return fail_errno("cannot ping");
    // With IPv4's checksum of such a request. The kernel makes that of IPv6.
    const std::array<uint8_t, 8> request{
        static_cast<uint8_t>(to.is_ipv4() ? ICMP_ECHO : ICMP6_ECHO_REQUEST), 0, 0xf7, 0xff};
    do {
        if (send(socket.get(), request.data(), request.size(), 0) < 0)
            return fail_errno("cannot ping");
        for (const auto next = deadline.within(between_requests);
             !next.passed() && wait_for_fd(socket.get(), POLLIN, next);)
            if (std::array<uint8_t, 64> reply{};
                recv(socket.get(), reply.data(), reply.size(), 0) > 0 &&
                is_echo_reply(reply, to, is_raw))
                return {};
    } while (!deadline.passed());
    return fail_errno("ping got no answer", ETIMEDOUT);
}

}  // namespace rdmactl::probe
