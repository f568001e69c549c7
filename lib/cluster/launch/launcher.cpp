#include "cluster/launch/launcher.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <unistd.h>

namespace rdmactl::cluster {

sigset_t defer_interrupts(sigset_t* mask_before) {
    sigset_t deferred;
    sigemptyset(&deferred);
    for (const int number : {SIGINT, SIGTERM, SIGHUP}) {
        struct sigaction action{};
        sigaction(number, nullptr, &action);
        if (action.sa_handler != SIG_IGN) sigaddset(&deferred, number);  // as under nohup
    }
    sigprocmask(SIG_BLOCK, &deferred, mask_before);
    return deferred;
}

Launcher::Launcher() {
    const auto deferred = defer_interrupts(&mask_before_);
    signals_.reset(signalfd(-1, &deferred, SFD_CLOEXEC | SFD_NONBLOCK));
}

Launcher::~Launcher() {
    // The agents end with their input. Only a connection to a dead host needs the signal.
    in_.reset();
    if (child_ && !child_->wait(Deadline(3s))) {
        kill(-child_->pid(), SIGTERM);
        (void)child_->wait(Deadline(5s));
    }
    // A signal that nobody has taken has its effect here.
    sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
}

Result<> Launcher::start(const Targets& targets, const Strings& hosts, Duration timeout,
                         std::string_view command) {
    auto launch = launch_command(targets, hosts, timeout, agent_script(command));
    std::vector<Fd> theirs;
    for (Fd* const ours : {&in_, &outputs_[0].fd, &outputs_[1].fd}) {
        std::tie(*ours, theirs.emplace_back()) = TRY(socket_pair());
        fcntl(theirs.back().get(), F_SETFL, 0);  // it expects to block
    }
    launch.in = theirs[0].get();
    launch.out = theirs[1].get();
    launch.err = theirs[2].get();
    launch.own_group = true;
    child_.emplace(TRY(Child::start(launch)));
    return {};
}

Result<Strings> Launcher::exchange(std::string_view input, Deadline deadline) {
    unsent_ += input;
    std::array<pollfd, 4> watched{{{outputs_[0].fd.get(), POLLIN},
                                   {outputs_[1].fd.get(), POLLIN},
                                   {unsent_.empty() ? -1 : in_.get(), POLLOUT},
                                   {signals_.get(), POLLIN}}};
    poll(watched.data(), watched.size(), deadline.poll_timeout());
    if (watched[3].revents != 0) return fail(Code::refused, "interrupted");
    if (watched[2].revents != 0) {
        const auto sent = send(in_.get(), unsent_.data(), unsent_.size(), MSG_NOSIGNAL);
        if (sent >= 0 || errno != EAGAIN) unsent_.erase(0, sent < 0 ? unsent_.size() : sent);
    }
    Strings lines;
    for (size_t i = 0; i < outputs_.size(); ++i) {
        if (watched[i].revents == 0) continue;
        std::string bytes;
        if (read_some(watched[i].fd, bytes, max_line_size, deadline).value_or(0) == 0)
            outputs_[i].fd.reset();
        append(lines, outputs_[i].lines.feed(bytes));
    }
    return lines;
}

bool Launcher::take_interrupt() {
    signalfd_siginfo info{};
    return read(signals_.get(), &info, sizeof info) > 0;
}

}  // namespace rdmactl::cluster
