// A copy of this process for work that may hang in a driver or the resolver.
#pragma once

#include <functional>

#include "base/error.hpp"
#include "base/handle.hpp"

namespace rdmactl::probe {

class Forked {
  public:
    // `work` gets its end of a socket pair, and no other descriptor.
    static Result<Forked> start(const std::function<void(int socket)>& work);

    Forked(Forked&& other) noexcept
        : pid_(std::exchange(other.pid_, -1)), socket_(std::move(other.socket_)) {}
    Forked& operator=(Forked&&) = delete;
    // Kills the child, and leaves behind one that is stuck in the kernel.
    ~Forked();

    int socket() const { return socket_.get(); }
    Fd take_socket() { return std::move(socket_); }

  private:
    Forked(pid_t pid, Fd socket) : pid_(pid), socket_(std::move(socket)) {}

    pid_t pid_;
    Fd socket_;
};

// In a new child: dies with its parent, keeps only `socket`, runs `work` on it and exits.
[[noreturn]] void run_as_child(pid_t parent, int socket, const std::function<void(int)>& work);

}  // namespace rdmactl::probe
