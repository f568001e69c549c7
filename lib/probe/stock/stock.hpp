// Working with ibv_rc_pingpong, which trades one address each way and then closes the connection.
#pragma once

#include "probe/client/pairing.hpp"
#include "probe/verbs/link.hpp"

namespace rdmactl::probe {

inline constexpr uint32_t stock_size = 4096;
inline constexpr uint32_t stock_iterations = 1000;
inline constexpr int stock_mtu = 1024;
inline constexpr int stock_receive_depth = 500;

struct StockHints {
    std::optional<int> gid_index;
    host::Ip reached_at;  // our end of the TCP connection
    std::optional<QpAddress> remote;
};

// The port and address that suit the other end best. On InfiniBand the address is empty unless a
// GID was asked for or the other end has one.
Result<Side> choose_stock_side(const std::vector<PortAdvert>& ports, const StockHints& hints);

// Connects the link to the other end. `route` lacks only its two ends.
Result<> connect_stock(Link& link, const Side& side, const QpAddress& remote, Route route);

// The client's half: gives the server's address.
Result<QpAddress> call_stock(int socket, const QpAddress& own, Deadline deadline);
// The server's, with connect_stock() in between.
Result<QpAddress> read_stock(int socket, Deadline deadline);
Result<> answer_stock(int socket, const QpAddress& own, Deadline deadline);

// What both ends' buffers start as.
void fill_stock(std::span<std::byte> payload);
// A client with -c then zeroes the first byte of each page.
void mark_pages(std::span<std::byte> payload);
// Code::data_corrupt, unless the payload is filled and marked.
Result<> check_stock(std::span<const std::byte> payload);

// Why the traffic stopped, as far as one end can tell.
Finding stock_failure(const Error& error, const Link& link, const Side& side,
                      const QpAddress& remote);

// A probe of a stock server, which has accepted `socket`.
api::Path probe_stock_server(Fd socket, const std::vector<PortAdvert>& ports,
                             const api::ProbeRequest& request, Deadline deadline);

}  // namespace rdmactl::probe
