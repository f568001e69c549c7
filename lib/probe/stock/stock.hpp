// Working with ibv_rc_pingpong, which trades one address each way and then closes the connection.
#pragma once

#include "probe/local/side.hpp"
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
    bool requires_grh = false;  // known only once the port is open
};

// The port and address that suit the other end best. On InfiniBand the address is empty unless a
// GID was asked for, the port requires one or the other end has one.
Result<Side> choose_stock_side(const std::vector<PortAdvert>& ports, const StockHints& hints);

// With ibv_rc_pingpong's defaults. An error is already explained.
Result<std::unique_ptr<Link>> open_stock_link(const PortAdvert& port, const api::Tuning& tuning,
                                              size_t receive_offset = 0);
// Connects the link to the other end. It fills in the two ends of `path`.
Result<> connect_stock(Link& link, const Side& side, const QpAddress& remote, QpPath path);

// The client's half: gives the server's address.
Result<QpAddress> exchange_with_stock_server(int socket, const QpAddress& own, Deadline deadline);
// The server's, with connect_stock() in between.
Result<QpAddress> read_stock_address(int socket, Deadline deadline);
Result<> answer_stock_client(int socket, const QpAddress& own, Deadline deadline);

// What both ends' buffers start as.
void fill_stock(std::span<std::byte> payload);
// A client with -c then zeroes the first byte of each page.
void mark_pages(std::span<std::byte> payload);
// Code::data_corrupt, unless the payload is filled and marked.
Result<> check_stock(std::span<const std::byte> payload);

// Why the traffic stopped, as far as one end can tell.
Finding stock_failure(const Error& error, const Link& link, const Side& side,
                      const QpAddress& remote, int tclass = 0);

}  // namespace rdmactl::probe
