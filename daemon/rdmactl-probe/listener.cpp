// The responder's first process. It admits callers and forks for each, and never opens a device or
// parses what they send.

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/wait.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <deque>

#include "base/child.hpp"
#include "base/debug.hpp"
#include "daemon/rdmactl-probe/roles.hpp"
#include "probe/protocol/tcp.hpp"
#include "probe/responder/serve.hpp"

namespace rdmactl::probe {
namespace {

// A refused caller is answered once its first byte shows which handshake it speaks.
constexpr size_t max_waiting_refusals = 256;
constexpr Duration refusal_timeout = 1s;
constexpr Duration subnets_lifespan = 1s;

void log(const host::Ip& from, const Error& error) {
    std::fprintf(stderr, SD_NOTICE "%s: %s\n", from.text().c_str(),
                 printable(error.message).c_str());
}

class Listener {
  public:
    Listener(SessionTable table, int sockets, Fd signals)
        : table_(std::move(table)), sockets_(sockets), signals_(std::move(signals)) {}

    Result<> run() {
        while (true) {
            std::vector<pollfd> watched{{signals_.get(), POLLIN}};
            for (int i = 0; i < sockets_; ++i) watched.push_back({SD_LISTEN_FDS_START + i, POLLIN});
            for (const auto& refusal : refusals_) watched.push_back({refusal.socket.get(), POLLIN});
            const int timeout = refusals_.empty() ? -1 : refusals_.front().due.poll_timeout();
            if (poll(watched.data(), watched.size(), timeout) < 0 && errno != EINTR)
                return fail_errno("poll");

            reap();
            auto event = watched.begin() + 1 + sockets_;
            for (auto& refusal : refusals_)
                if (event++->revents != 0 || refusal.due.passed()) deliver(refusal);
            std::erase_if(refusals_, [](const Refusal& refusal) { return !refusal.socket; });
            for (int i = 1; i <= sockets_; ++i)
                if (watched[i].revents != 0) accept(watched[i].fd);
        }
    }

  private:
    using State = SessionTable::State;
    struct SessionProcess {
        pid_t pid = 0;
        host::Ip from;
    };
    struct Refusal {
        Fd socket;
        Error reason;
        Deadline due{refusal_timeout};
    };

    static void deliver(Refusal& refusal) {
        refuse(refusal.socket.get(), refusal.reason);
        refusal.socket.reset();
    }

    void reap() {
        signalfd_siginfo signal{};
        while (read(signals_.get(), &signal, sizeof signal) > 0) {
        }
        for (pid_t pid = 0; (pid = waitpid(-1, nullptr, WNOHANG)) > 0;) {
            const auto slot = std::ranges::find(sessions_, pid, &SessionProcess::pid);
            if (slot == sessions_.end()) continue;
            *slot = {};
            table_.set_state(slot - sessions_.begin(), State::free);
        }
    }

    void accept(int listener) {
        auto caller = accept_from(listener);
        // When descriptors or memory have run out, the socket stays readable and we would spin.
        if (!caller && caller.error().number != EAGAIN) Deadline(10ms).pause(10ms);
        if (!caller) return;
        const auto started = admit(*caller);
        if (started) return;
        log(caller->from, started.error());
        if (refusals_.size() == max_waiting_refusals) {
            deliver(refusals_.front());
            refusals_.pop_front();
        }
        refusals_.push_back({std::move(caller->socket), started.error()});
    }

    Result<> admit(const Accepted& caller) {
        const auto config = config::Config::load(Root{});
        TRY(check_allowed(caller.from, config, [this] { return own_subnets(); }));
        if (!has_room(caller.from)) end_idle_session(caller.from);
        TRY(has_room(caller.from));
        return start(caller, config.text(config::Key::log_level) == "debug");
    }

    Result<> has_room(const host::Ip& from) const {
        std::vector<host::Ip> holders;
        for (const auto& slot : sessions_)
            if (slot.pid != 0) holders.push_back(slot.from);
        return check_room(from, holders);
    }

    void end_idle_session(const host::Ip& from) {
        for (size_t i = 0; i < sessions_.size(); ++i) {
            if (sessions_[i].from != from || table_.state(i) != State::idle) continue;
            kill(sessions_[i].pid, SIGKILL);
            table_.set_state(i, State::active);
            const auto is_free = [this, i] {
                reap();
                return sessions_[i].pid == 0;
            };
            wait_until(Deadline(1s), is_free, 2ms);
            return;
        }
    }

    std::vector<host::Subnet> own_subnets() {
        if (!subnets_fresh_.passed()) return subnets_;
        subnets_.clear();
        const auto assigned =
            host::read_addresses().value_or(std::vector<host::InterfaceAddress>{});
        for (const auto& port : host::ports_of(host::list_devices(Root{})))
            for (const auto& [netdev, subnet, is_static] : assigned)
                if (netdev == port.netdev ||
                    std::ranges::count(port.gids, netdev, &host::Gid::netdev) > 0)
                    subnets_.push_back(subnet);
        subnets_fresh_ = Deadline(subnets_lifespan);
        return subnets_;
    }

    Result<> start(const Accepted& caller, bool debug) {
        const size_t slot =
            std::ranges::find(sessions_, 0, &SessionProcess::pid) - sessions_.begin();
        table_.set_state(slot, State::active);
        auto child = Child::fork(caller.socket.get(), [&](int socket) {
            if (debug) start_debugging(SD_DEBUG);
            const DebugTimer timer("session with " + caller.from.text());
            if (const auto served = serve_session(socket, table_, slot); !served)
                log(caller.from, served.error());
        });
        if (!child) {
            table_.set_state(slot, State::free);
            return fail(Code::responder_busy, "the responder cannot start another process",
                        "Try again in a moment.");
        }
        sessions_[slot] = {child->release(), caller.from};
        return {};
    }

    SessionTable table_;
    int sockets_;
    Fd signals_;
    std::array<SessionProcess, max_sessions> sessions_;
    std::deque<Refusal> refusals_;
    std::vector<host::Subnet> subnets_;
    Deadline subnets_fresh_{0ms};
};

}  // namespace

Result<> respond() {
    const int sockets = sd_listen_fds(1);
    if (sockets <= 0)
        return fail(Code::usage, "the responder takes its socket from systemd",
                    fix_until_reboot("rdmactl start"));
    for (int i = 0; i < sockets; ++i) fcntl(SD_LISTEN_FDS_START + i, F_SETFL, O_NONBLOCK);

    sigset_t children;
    sigemptyset(&children);
    sigaddset(&children, SIGCHLD);
    sigprocmask(SIG_BLOCK, &children, nullptr);
    Fd signals(signalfd(-1, &children, SFD_NONBLOCK | SFD_CLOEXEC));
    if (!signals) return fail_errno("signalfd");
    return Listener(TRY(SessionTable::create()), sockets, std::move(signals)).run();
}

}  // namespace rdmactl::probe
