#include "daemon/rdmactld/workers.hpp"

#include <sys/epoll.h>
#include <systemd/sd-daemon.h>

#include <algorithm>
#include <csignal>

#include "base/child.hpp"
#include "base/debug.hpp"
#include "config/config.hpp"
#include "daemon/rdmactld/bounds.hpp"
#include "daemon/rdmactld/journal.hpp"
#include "health/notes.hpp"
#include "host/marker.hpp"

namespace rdmactl::daemon {
namespace {

// The queue orders this daemon's changes. The lock covers one that a dead daemon left stuck.
Result<Fd> lock_changes() {
    auto lock = Root{}.lock(host::change_lock, Deadline(10s));
    if (lock || lock.error().code != Code::busy) return lock;
    return fail(Code::change_stuck, "a change of an earlier rdmactld is stuck in the kernel",
                "journalctl -k -n 50");
}

Result<std::string> run_task(const Task& task) try {
    const DebugTimer timer(strf("worker {}", task.name));
    const auto lock = TRY(task.is_change && task.call.root.is_live() ? lock_changes() : Fd{});
    return task.work.run(task.call);
} catch (const std::exception& exception) {
    return fail(Code::system, strf("{} failed: {}", task.name, exception.what()));
}

// A worker loses the journal's descriptor with all the others, so only the loop may call journal().
void run_worker(Task& task, int socket) {
    setpgid(0, 0);
    if (task.debug)
        start_debugging();
    else if (task.call.privileged &&
             config::Config::load({}).text(config::Key::log_level) == "debug")
        start_debugging(SD_DEBUG);

    const auto send = [socket](const std::string& message) {
        (void)write_all(socket, message, Deadline(10s));
    };
    task.call.deadline = Deadline(task.work.limit);
    // In a child of this worker, the same descriptor carries that child's result.
    task.call.progress = [send, worker = getpid()](const std::string& text) {
        if (getpid() == worker) send(varlink::progress_message({text}));
    };
    send(varlink::reply_message(run_task(task)));
}

std::string describe_pid(pid_t pid) {
    const auto function = Root{}.attribute(strf("/proc/{}/wchan", pid));
    return function.size() > 1 ? strf("pid {}, waiting in {}", pid, function) : strf("pid {}", pid);
}

Error stuck_error(const std::string& name, pid_t pid) {
    return {Code::change_stuck,
            strf("an earlier {} is stuck in the kernel ({}), so no other change can run", name,
                 describe_pid(pid)),
            "journalctl -k -n 50"};
}

void journal_change(const Task& task, int priority, std::string_view what) {
    if (!task.reason.empty()) return;
    journal(priority,
            strf("{} {} for uid {}, pid {}: {}", task.name, task.parameters, task.call.uid,
                 task.call.pid, what),
            {"RDMACTL_METHOD=" + task.name, strf("RDMACTL_CALLER_UID={}", task.call.uid),
             strf("RDMACTL_CALLER_PID={}", task.call.pid)});
}

// What the replies of all changes have in common. One with an error was refused, or failed half
// way.
struct ChangeOutcome {
    std::optional<Error> error;
    bool changed = true;
    bool dry_run = false;
    RDMACTL_FIELDS(ChangeOutcome, error, changed, dry_run)
};

// The parameters and the error may quote a private setting.
void record_change(const Task& task, int64_t began, const std::optional<Error>& error) {
    const auto caller =
        task.reason.empty() ? strf("by uid {}, pid {}", task.call.uid, task.call.pid) : task.reason;
    std::ignore = health::leave_note(
        task.call.root,
        {.event = health::StoredEvent{
             .began = began,
             .ended = time(nullptr),
             .code = Code::changed,
             .message = strf("{} was run {}{}", task.name, caller, error ? ", and failed" : ""),
             .confidential = error ? error->message : task.parameters}});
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
        worker.timer = EventSource::timer(loop_, varlink::max_queue_time, [this, &worker] {
            retire(worker, {Code::busy, "other changes kept this one waiting for too long",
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
    // For a caller's --debug, the standard error of the worker and its children comes to the loop.
    auto log = TRY(worker.task.debug ? socket_pair() : std::pair<Fd, Fd>{});
    const auto work = [&worker](int socket) { run_worker(worker.task, socket); };
    const pid_t pid = TRY(Child::fork(ends.second.get(), work, log.second.get())).release();
    setpgid(pid, pid);
    if (worker.task.is_change) journal_change(worker.task, LOG_NOTICE, "started");

    worker.pid = pid;
    worker.began = time(nullptr);
    worker.socket = std::move(ends.first);
    worker.log = std::move(log.first);
    if (worker.log)
        worker.log_readable =
            EventSource::io(loop_, worker.log.get(), EPOLLIN, [&worker] { relay_log(worker); });
    worker.exited = EventSource::child(loop_, pid, [this, &worker] { on_exit(worker); });
    worker.readable =
        EventSource::io(loop_, worker.socket.get(), EPOLLIN, [this, &worker] { relay(worker); });
    worker.timer = EventSource::timer(loop_, worker.task.work.limit + varlink::worker_grace,
                                      [this, &worker] { on_overdue(worker); });
    return {};
}

void Workers::relay_log(Worker& worker) {
    std::string lines;
    if (read_some(worker.log.get(), lines, varlink::max_request_size, Deadline(0ms)) == 0U)
        worker.log_readable = {};
    if (const auto deliver = worker.task.deliver; deliver && !lines.empty())
        deliver(varlink::progress_message({.debug = lines}), false);
}

// False once there is nothing to read.
bool Workers::relay(Worker& worker) {
    std::string bytes;
    const auto count =
        read_some(worker.socket.get(), bytes, varlink::max_reply_size, Deadline(0ms));
    if (count == 0U) worker.readable = {};
    worker.frames.feed(bytes);
    while (!worker.answered) {
        const auto message = worker.frames.next();
        if (!message)
            answer(worker, varlink::error_message(message.error()));
        else if (!*message)
            break;
        else if (!varlink::is_progress_message(**message))
            answer(worker, **message + '\0');
        else if (const auto deliver = worker.task.deliver)
            deliver(**message + '\0', false);
    }
    return !bytes.empty();
}

void Workers::answer(Worker& worker, const std::string& message) {
    if (std::exchange(worker.answered, true)) return;
    worker.readable = {};
    if (worker.log) relay_log(worker);
    if (worker.task.is_change) {
        const auto outcome = varlink::result_in<ChangeOutcome>(message);
        const auto error = outcome ? outcome->error : outcome.error();
        // A worker that was killed may have changed anything.
        const bool may_have_changed =
            outcome
                ? outcome->changed && !outcome->dry_run
                : worker.pid != 0 && contains(std::array{Code::timeout, Code::system}, error->code);
        if (may_have_changed && worker.task.call.privileged)
            record_change(worker.task, worker.began, error);
        journal_change(worker.task, error ? LOG_WARNING : LOG_INFO,
                       error ? error->message : "done");
    }
    if (const auto deliver = std::exchange(worker.task.deliver, {})) deliver(message, true);
}

void Workers::on_overdue(Worker& worker) {
    const Error error{Code::timeout,
                      strf("{} did not finish within {} s ({})", worker.task.name,
                           to_seconds(worker.task.work.limit), describe_pid(worker.pid)),
                      "journalctl -k -n 50"};
    kill(-worker.pid, SIGKILL);
    answer(worker, varlink::error_message(error));
    worker.timer = EventSource::timer(loop_, 1s, [this, &worker] {
        worker.overdue = true;
        advance_queue();
    });
}

void Workers::on_exit(Worker& worker) {
    while (!worker.answered && relay(worker)) {
    }
    retire(worker, {Code::system,
                    strf("the worker for {} died; repeating the command is safe", worker.task.name),
                    "journalctl -u rdmactld -n 20"});
    advance_queue();
}

// Removes the worker. Its caller gets the error, unless it has had an answer.
void Workers::retire(Worker& worker, const Error& error) {
    answer(worker, varlink::error_message(error));
    workers_.remove_if([&worker](const Worker& other) { return &other == &worker; });
}

void Workers::advance_queue() {
    while (true) {
        const Worker* const ahead = running_change();
        if (ahead != nullptr && !ahead->overdue) return;
        if (drained_) return drained_();
        const auto next = std::ranges::find(workers_, 0, &Worker::pid);
        if (next == workers_.end()) return;
        if (ahead != nullptr)
            retire(*next, stuck_error(ahead->task.name, ahead->pid));
        else if (const auto started = start(*next); !started)
            retire(*next, started.error());
    }
}

void Workers::abandon(Ticket ticket) {
    const auto worker = std::ranges::find(workers_, ticket, &Worker::ticket);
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
