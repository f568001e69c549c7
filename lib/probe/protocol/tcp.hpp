// The TCP connection that carries a handshake.
#pragma once

#include "base/deadline.hpp"
#include "base/handle.hpp"
#include "host/network.hpp"

namespace rdmactl::probe {

// This may outlast any deadline: the resolver has its own.
Result<std::vector<sockaddr_storage>> resolve(const std::string& host);

// Tries each address in turn. The socket is non-blocking. A refusal is Code::responder_absent, and
// any other failure Code::peer_unreachable.
Result<Fd> dial(const std::vector<sockaddr_storage>& addresses, uint16_t port, Deadline deadline);

// On every address, IPv4 and IPv6.
Result<Fd> listen_on(uint16_t port);

struct Accepted {
    Fd socket;
    host::Ip from;
};
Result<Accepted> accept_from(int listener);

host::Ip own_address(int socket);
host::Ip peer_address(int socket);

// Succeeds if that host answers a connection through `netdev`, though only to refuse it.
Result<> knock(const sockaddr_storage& from, const sockaddr_storage& to, const std::string& netdev,
               Deadline deadline);

// Sends a TCP keep-alive in each second of silence.
void enable_keepalive(int socket);
// Whether that host has taken all that was sent, and still answers keep-alives.
bool answers_keepalive(int socket);

// Sends in pieces that fit any link, so that the ends can still talk about a path that drops
// large frames.
Result<> send_in_small_frames(int socket, std::string_view bytes, Deadline deadline);

// Appends to `into` until it has `size` bytes. The end of the stream has the number ECONNRESET.
Result<> read_up_to(int socket, std::string& into, size_t size, Deadline deadline);

}  // namespace rdmactl::probe
