#include "daemon/rdmactld/server.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include "daemon/rdmactld/bounds.hpp"

namespace rdmactl::daemon {
namespace {

// Progress is dropped, rather than stored, for a client that lags this far behind.
constexpr size_t max_unsent_progress = size_t{64} << 10;

void send_last_error(int socket, const Error& error) {
    (void)write_all(socket, varlink::error_message(error), Deadline(0ms));
}

}  // namespace

void Server::listen(Fd listener) {
    listener_ = std::move(listener);
    fcntl(listener_.get(), F_SETFL, O_NONBLOCK);
    accepting_ = EventSource::io(loop_, listener_.get(), EPOLLIN, [this] {
        if (Fd socket{accept4(listener_.get(), nullptr, nullptr, SOCK_CLOEXEC | SOCK_NONBLOCK)})
            adopt(std::move(socket));
    });
}

void Server::adopt(Fd socket) {
    ucred peer{.pid = getppid(), .uid = geteuid()};
    socklen_t size = sizeof peer;
    if (mode_ == Mode::system &&
        getsockopt(socket.get(), SOL_SOCKET, SO_PEERCRED, &peer, &size) < 0)
        return;
    std::vector<uid_t> holders;
    holders.reserve(connections_.size());
    for (const auto& other : connections_) holders.push_back(other.caller.uid);
    if (const auto admitted = admit(peer.uid, holders, "connections"); !admitted)
        return send_last_error(socket.get(), admitted.error());

    auto& connection = connections_.emplace_back();
    connection.socket = std::move(socket);
    connection.caller = {.uid = peer.uid,
                         .pid = peer.pid,
                         .privileged = mode_ == Mode::system,
                         .scope = scope_,
                         .root = Root(scope_.root)};
    if (mode_ == Mode::system && peer.uid != 0) connection.caller.root = Root{}.for_anyone();
    connection.io = EventSource::io(loop_, connection.socket.get(), EPOLLIN,
                                    [this, &connection] { on_ready(connection); });
    pump(connection);
}

void Server::on_ready(Connection& connection) {
    if (connection.call) {
        // Only a full hang-up counts: a client may shut its sending side and wait for the reply.
        if (wait_for_fd(connection.socket.get(), 0, Deadline(0ms))) return close(connection);
    } else if (connection.output.empty()) {
        std::string bytes;
        const auto count =
            read_some(connection.socket.get(), bytes, varlink::max_request_size, Deadline(0ms));
        connection.ended = count ? *count == 0 : count.error().code != Code::timeout;
        connection.requests.feed(bytes);
    }
    pump(connection);
}

void Server::begin(Connection& connection, const std::string& message) {
    connection.idle_timer = {};
    const auto request = varlink::parse_request(message);
    if (!request) {
        connection.output += varlink::error_message(request.error());
        connection.ended = true;
        return;
    }
    const auto reply = [&connection, oneway = request->oneway](const std::string& text) {
        if (!oneway) connection.output += text;
    };
    auto routed = route(*request, connection.caller, mode_);
    if (const auto* text = std::get_if<std::string>(&routed)) return reply(*text);

    auto& task = std::get<Task>(routed);
    // Nobody would take the answer, and nobody could end the call by hanging up.
    if (request->oneway && !task.is_change) return;
    task.debug = request->debug;
    task.deliver = [this, &connection, reply, more = request->more || request->debug](
                       const std::string& text, bool last) {
        if (last || (more && connection.output.size() < max_unsent_progress)) reply(text);
        if (last) connection.call.reset();
        pump(connection);
    };
    // The sender of a one-way call hangs up at once, and must not cancel it by that.
    if (request->oneway) task.deliver = {};
    const auto ticket = workers_.submit(std::move(task));
    if (!ticket) return reply(varlink::error_message(ticket.error()));
    if (!request->oneway) connection.call = *ticket;
}

// Sends what is pending, begins the next request, and says what to wait for.
void Server::pump(Connection& connection) {
    auto& output = connection.output;
    while (true) {
        if (!output.empty()) {
            const auto sent = send(connection.socket.get(), output.data(), output.size(),
                                   MSG_NOSIGNAL | MSG_DONTWAIT);
            if (sent < 0 && errno != EAGAIN) return close(connection);
            output.erase(0, std::max<ssize_t>(sent, 0));
        }
        if (connection.call || !output.empty()) break;
        if (connection.ended) return close(connection);
        const auto message = connection.requests.next();
        if (!message) {
            send_last_error(connection.socket.get(), message.error());
            return close(connection);
        }
        if (!*message) break;
        begin(connection, **message);
    }

    const uint32_t when_sent = connection.call ? 0U : EPOLLIN;
    connection.io.set_events(output.empty() ? when_sent : EPOLLOUT);
    if (connection.call || connection.idle_timer || mode_ == Mode::private_) return;
    connection.idle_timer = EventSource::timer(loop_, client_timeout, [this, &connection] {
        if (connection.output.empty())
            send_last_error(connection.socket.get(),
                            {Code::timeout, strf("no whole request arrived within {} s",
                                                 to_seconds(client_timeout))});
        close(connection);
    });
}

void Server::close(Connection& connection) {
    if (connection.call) workers_.abandon(*connection.call);
    connections_.remove_if(
        [&connection](const Connection& other) { return &other == &connection; });
    if (mode_ == Mode::private_) sd_event_exit(loop_, 0);
}

}  // namespace rdmactl::daemon
