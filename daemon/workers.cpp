#include "daemon/workers.hpp"

#include <fcntl.h>
#include <sys/epoll.h>
#include <sys/file.h>
#include <sys/prctl.h>

#include <algorithm>
#include <csignal>

#include "base/child.hpp"
#include "daemon/bounds.hpp"
#include "daemon/journal.hpp"

namespace rdmactl::daemon {
namespace {

// The queue orders this daemon's changes. The lock covers one that a dead daemon left stuck.
Result<Fd> lock_changes() {
    Fd lock(open("/run/rdmactl/change.lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600));
    if (!lock) return fail_errno("cannot open /run/rdmactl/change.lock");
    if (wait_until(Deadline(10s), [&lock] { return flock(lock.get(), LOCK_EX | LOCK_NB) == 0; }))
        return lock;
    return fail(Code::change_stuck, "a change of an earlier rdmactld is stuck in the kernel",
                "journalctl -k -n 50");
}

[[noreturn]] void run_worker(Task& task, int socket) noexcept {
    constexpr int reply_fd = 3;
    setpgid(0, 0);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (socket != reply_fd) dup3(socket, reply_fd, O_CLOEXEC);
    // The journal's descriptor goes too, so only the loop may call journal().
    close_descriptors_from(reply_fd + 1);
    sigset_t none;
    sigemptyset(&none);
    sigprocmask(SIG_SETMASK, &none, nullptr);

    const auto send = [](const std::string& message) {
        (void)write_all(reply_fd, message, Deadline(10s));
    };
    task.call.deadline = Deadline(task.work.limit);
    task.call.progress = [send](const std::string& text) { send(api::progress_message(text)); };
    try {
        const auto lock = task.is_change ? lock_changes() : Fd{};
        const auto reply = lock ? task.work.run(task.call) : Failure(lock.error());
        send(reply ? api::reply_message(*reply) : api::error_message(reply.error()));
    } catch (const std::exception& exception) {
        send(
            api::error_message({Code::system, strf("{} failed: {}", task.name, exception.what())}));
    }
    // Not _exit(): libraries give back what they hold on the fabric in their destructors.
    std::exit(0);
}

std::string whereabouts(pid_t pid) {
    const auto function = Root{}.attribute(strf("/proc/{}/wchan", pid));
    return function.size() > 1 ? strf("pid {}, waiting in {}", pid, function) : strf("pid {}", pid);
}

Error stuck_error(const std::string& name, pid_t pid) {
    return {Code::change_stuck,
            strf("an earlier {} is stuck in the kernel ({}), so no other change can run", name,
                 whereabouts(pid)),
            "journalctl -k -n 50"};
}

void journal_change(const Task& task, int priority, std::string_view what) {
    if (!task.journalled) return;
    journal(priority,
            strf("{} {} for uid {}, pid {}: {}", task.name, task.parameters, task.call.uid,
                 task.call.pid, what),
            {"RDMACTL_METHOD=" + task.name, strf("RDMACTL_CALLER_UID={}", task.call.uid),
             strf("RDMACTL_CALLER_PID={}", task.call.pid)});
}

// A reply that carries its own "error" is a change that was refused or that failed half way.
struct Outcome {
    std::optional<Error> error;
    RDMACTL_FIELDS(Outcome, error)
};

std::optional<Error> failure_in(std::string_view message) {
    const auto outcome = api::result_in<Outcome>(message);
    return outcome ? outcome->error : outcome.error();
}

}  // namespace

Workers::~Workers() {
    for (const auto& worker : workers_)
        if (worker.pid != 0) kill(-worker.pid, SIGKILL);
}

Workers::Worker* Workers::running_change() {
    for (auto& worker : workers_)
        if (worker.task.is_change && worker.pid != 0) return &worker;
    return nullptr;
}

Result<Workers::Ticket> Workers::submit(Task task) {
    // Workers that cannot be killed outlast their connections, so they have a bound of their own.
    std::vector<uid_t> owners;
    owners.reserve(workers_.size());
    for (const auto& worker : workers_) owners.push_back(worker.task.call.uid);
    TRY(admit(task.call.uid, owners, "calls"));

    const Worker* const ahead = task.is_change ? running_change() : nullptr;
    if (ahead != nullptr && ahead->overdue)
        return Failure(stuck_error(ahead->task.name, ahead->pid));

    auto& worker = workers_.emplace_back();
    worker.ticket = ++last_ticket_;
    worker.task = std::move(task);
    if (ahead != nullptr) {
        worker.timer = Source::timer(loop_, api::max_queue_time, [this, &worker] {
            refuse(worker, {Code::busy, "other changes kept this one waiting for too long",
                            "journalctl -u rdmactld -n 20"});
        });
    } else if (auto started = start(worker); !started) {
        workers_.pop_back();
        return Failure(started.error());
    }
    return last_ticket_;
}

Result<> Workers::start(Worker& worker) {
    auto ends = TRY(socket_pair());
    const pid_t pid = fork();
    if (pid < 0) return fail_errno("cannot fork a worker");
    if (pid == 0) run_worker(worker.task, ends.second.get());
    setpgid(pid, pid);
    if (worker.task.is_change) journal_change(worker.task, LOG_NOTICE, "started");

    worker.pid = pid;
    worker.socket = std::move(ends.first);
    worker.exited = Source::child(loop_, pid, [this, &worker] { on_exit(worker); });
    worker.readable =
        Source::io(loop_, worker.socket.get(), EPOLLIN, [this, &worker] { relay(worker); });
    worker.timer = Source::timer(loop_, worker.task.work.limit + api::worker_grace,
                                 [this, &worker] { on_overdue(worker); });
    return {};
}

// False once there is nothing to read.
bool Workers::relay(Worker& worker) {
    std::string bytes;
    const auto count = read_some(worker.socket.get(), bytes, api::max_reply_size, Deadline(0ms));
    if (count == 0U) worker.readable = {};
    worker.frames.feed(bytes);
    while (!worker.answered) {
        const auto message = worker.frames.next();
        if (!message)
            answer(worker, api::error_message(message.error()));
        else if (!*message)
            break;
        else if (!api::is_progress_message(**message))
            answer(worker, **message + '\0');
        else if (const auto deliver = worker.task.deliver)
            deliver(**message + '\0', false);
    }
    return !bytes.empty();
}

void Workers::answer(Worker& worker, const std::string& message) {
    if (std::exchange(worker.answered, true)) return;
    worker.readable = {};
    if (worker.task.is_change) {
        const auto error = failure_in(message);
        journal_change(worker.task, error ? LOG_WARNING : LOG_INFO,
                       error ? error->message : "done");
    }
    if (const auto deliver = std::exchange(worker.task.deliver, {})) deliver(message, true);
}

void Workers::on_overdue(Worker& worker) {
    const Error error{Code::timeout,
                      strf("{} did not finish within {} s ({})", worker.task.name,
                           to_seconds(worker.task.work.limit), whereabouts(worker.pid)),
                      "journalctl -k -n 50"};
    kill(-worker.pid, SIGKILL);
    answer(worker, api::error_message(error));
    worker.timer = Source::timer(loop_, 1s, [this, &worker] {
        worker.overdue = true;
        advance_queue();
    });
}

void Workers::on_exit(Worker& worker) {
    while (!worker.answered && relay(worker)) {
    }
    answer(worker, api::error_message({Code::system,
                                       strf("the worker for {} died; repeating the command is safe",
                                            worker.task.name),
                                       "journalctl -u rdmactld -n 20"}));
    workers_.remove_if([&worker](const Worker& other) { return &other == &worker; });
    advance_queue();
}

void Workers::refuse(Worker& worker, const Error& error) {
    answer(worker, api::error_message(error));
    workers_.remove_if([&worker](const Worker& other) { return &other == &worker; });
}

void Workers::advance_queue() {
    while (true) {
        const Worker* const ahead = running_change();
        if (ahead != nullptr && !ahead->overdue) return;
        if (drained_) return drained_();
        const auto next = std::find_if(workers_.begin(), workers_.end(),
                                       [](const Worker& worker) { return worker.pid == 0; });
        if (next == workers_.end()) return;
        if (ahead != nullptr)
            refuse(*next, stuck_error(ahead->task.name, ahead->pid));
        else if (const auto started = start(*next); !started)
            refuse(*next, started.error());
    }
}

void Workers::abandon(Ticket ticket) {
    const auto worker = std::find_if(workers_.begin(), workers_.end(),
                                     [ticket](const Worker& one) { return one.ticket == ticket; });
    if (worker == workers_.end() || worker->answered) return;
    worker->task.deliver = {};
    if (worker->pid == 0)
        workers_.erase(worker);
    else if (!worker->task.is_change)
        kill(-worker->pid, SIGKILL);
}

void Workers::drain(std::function<void()> done) {
    drained_ = std::move(done);
    advance_queue();
}

}  // namespace rdmactl::daemon
