#include "mesh/launcher.hpp"

#include <fcntl.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <sys/socket.h>

#include <array>
#include <csignal>
#include <random>

#include "base/debug.hpp"

namespace rdmactl::mesh {
namespace {

constexpr size_t max_line_size = size_t{64} << 10;

Duration now() {
    return std::chrono::ceil<Duration>(std::chrono::steady_clock::now().time_since_epoch());
}

// One run of clush or srun. While it exists, the signals that would end us wait until it has ended
// in good order: an srun that is killed outright keeps its allocation.
class LauncherProcess {
  public:
    LauncherProcess() {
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

    ~LauncherProcess() {
        // The agents end with their input. Only a connection to a dead host needs the signal.
        in_.reset();
        if (child_ && !child_->wait(Deadline(3s))) {
            kill(-child_->pid(), SIGTERM);
            (void)child_->wait(Deadline(5s));
        }
        // Nobody has read the signal descriptor, so a signal that came takes its effect here.
        sigprocmask(SIG_SETMASK, &mask_before_, nullptr);
    }

    Result<> start(Launch launch) {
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

    // Sends the pool's orders, waits for something to happen, and tells the pool.
    Result<> relay(AgentPool& pool) {
        unsent_ += pool.take_orders();
        const Deadline deadline(pool.timeout());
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
        return pool.on_output(lines, outputs_[0].fd || outputs_[1].fd, now());
    }

  private:
    struct Output {
        Fd fd;
        LineSplitter lines{max_line_size};
    };

    sigset_t mask_before_{};
    Fd signals_;
    std::optional<Child> child_;
    Fd in_;
    std::array<Output, 2> outputs_;  // standard output and error
    std::string unsent_;
};

}  // namespace

Result<Results> run_mesh(const Targets& targets, const MeshOptions& options,
                         const std::function<void(const std::string&)>& progress) {
    Results results(targets.names);
    AgentPool pool(targets, options, results);
    std::unique_ptr<LauncherProcess> launcher;
    const auto launch = [&]() -> Result<> {
        while (pool.state() == AgentPool::State::must_launch) {
            launcher.reset();
            const auto hosts = TRY(pool.launch(now()));
            const DebugTimer timer(strf("launch on {}", count_of(hosts.size(), "host")));
            launcher = std::make_unique<LauncherProcess>();
            TRY(launcher->start(launch_command(targets, hosts, options.host_timeout)));
            while (pool.state() == AgentPool::State::starting) {
                progress(pool.start_progress());
                TRY(launcher->relay(pool));
            }
        }
        return {};
    };
    TRY(launch());
    // A new order each time, so that repeated samples cover different pairs.
    const auto schedule = shuffled_schedule(results, std::random_device()());
    pool.set_up(schedule);
    TRY(run_rounds(results, schedule, options.rounds, [&](const Round& round) -> Result<> {
        const DebugTimer timer(
            strf("{}; {}", round.progress, count_of(round.pairs.size(), "pair")));
        progress(round.progress);
        pool.begin(round, now());
        while (pool.state() == AgentPool::State::probing) {
            TRY(launcher->relay(pool));
            if (pool.state() != AgentPool::State::must_launch) continue;
            TRY(launch());
            pool.set_up(schedule);
            pool.begin(pool.unfinished_round(), now());
        }
        return {};
    }));
    return results;
}

}  // namespace rdmactl::mesh
