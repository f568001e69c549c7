// The Varlink server. It accepts, authorises and relays, and never blocks.
#pragma once

#include <list>

#include "daemon/rdmactld/route.hpp"

namespace rdmactl::daemon {

class Server {
  public:
    Server(sd_event* loop, Workers& workers, Mode mode, Scope scope)
        : loop_(loop), workers_(workers), mode_(mode), scope_(std::move(scope)) {}

    void listen(Fd listener);
    // Leaves new clients in the socket's backlog, for the next daemon.
    void stop_listening() { accepting_ = {}; }
    // A private server's loop ends when this connection does.
    void adopt(Fd socket);

  private:
    struct Connection {
        Fd socket;
        Call caller;
        varlink::Frames requests{varlink::max_request_size};
        std::string output;
        std::optional<Workers::Ticket> call;
        bool ended = false;  // no more requests are taken
        EventSource io;
        EventSource idle_timer;
    };

    void on_ready(Connection& connection);
    void begin(Connection& connection, const std::string& message);
    void pump(Connection& connection);
    void close(Connection& connection);

    sd_event* loop_;
    Workers& workers_;
    Mode mode_;
    Scope scope_;
    Fd listener_;
    EventSource accepting_;
    std::list<Connection> connections_;
};

}  // namespace rdmactl::daemon
