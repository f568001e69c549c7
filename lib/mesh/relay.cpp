#include "mesh/relay.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

namespace rdmactl::mesh {
namespace {

// Returns the engine's end, on which it expects to block.
Result<Fd> connect(Fd& ours) {
    auto ends = TRY(socket_pair());
    ours = std::move(ends.first);
    fcntl(ends.second.get(), F_SETFL, 0);
    return std::move(ends.second);
}

}  // namespace

Relay::Relay() {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction action{};
        sigaction(number, nullptr, &action);
        if (action.sa_handler != SIG_IGN) sigaddset(&deferred, number);  // as under nohup
    }
    sigprocmask(SIG_BLOCK, &deferred, &mask_before_);
    signals_.reset(signalfd(-1, &deferred, SFD_CLOEXEC));
}

Relay::~Relay() {
    // The agents end with their input. Only a connection to a dead host needs the signal.
    in_.reset();
    if (child_ && !child_->wait(Deadline(3s))) {
        kill(-child_->pid(), SIGTERM);
        (void)child_->wait(Deadline(5s));
    }
    // Nobody has read the signal descriptor, so a signal that came takes its effect here.
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

Result<> Relay::start(Launch launch) {
    const auto in = TRY(connect(in_));
    const auto out = TRY(connect(streams_[0].fd));
    const auto err = TRY(connect(streams_[1].fd));
    launch.in = in.get();
    launch.out = out.get();
    launch.err = err.get();
    launch.own_group = true;
    child_.emplace(TRY(Child::start(launch)));
    return {};
}

Result<Strings> Relay::exchange(Deadline deadline) {
    std::array<pollfd, 4> watched{{{streams_[0].fd.get(), POLLIN},
                                   {streams_[1].fd.get(), POLLIN},
                                   {unsent_.empty() ? -1 : in_.get(), POLLOUT},
                                   {signals_.get(), POLLIN}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout());
    if (watched[3].revents != 0) return fail(Code::refused, "interrupted");
    if (watched[2].revents != 0) {
        const auto sent = send(in_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
        if (sent >= 0 || errno != EAGAIN) unsent_.erase(0, sent < 0 ? unsent_.size() : sent);
    }
    Strings lines;
    for (size_t i = 0; i < streams_.size(); ++i) {
        if (watched[i].revents == 0) continue;
        std::string bytes;
        if (read_some(watched[i].fd, bytes, max_line_size, deadline).value_or(0) == 0)
            streams_[i].fd.reset();
        append(lines, streams_[i].lines.feed(bytes));
    }
    return lines;
}

}  // namespace rdmactl::mesh
