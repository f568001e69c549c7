// Runs each call in a forked worker with a deadline. Even a sysfs read can hang beyond the reach
// of SIGKILL, and the daemon must outlive that.
#pragma once

#include <list>

#include "daemon/rdmactld/loop.hpp"
#include "daemon/rdmactld/methods.hpp"
#include "varlink/message.hpp"

namespace rdmactl::daemon {

struct Task {
    std::string name;
    std::string parameters;  // for the journal
    bool is_change = false;
    Work work;
    Call call;
    // Gets whole Varlink messages: any progress, then exactly one that is the last. It is never
    // called from within submit().
    std::function<void(const std::string& message, bool last)> deliver;
    // Of a change that the daemon makes by itself. Only those of callers are journalled here.
    std::string reason;
    bool debug = false;  // the debug log is delivered among the progress
};

class Workers {
  public:
    using Ticket = uint64_t;

    explicit Workers(sd_event* loop) : loop_(loop) {}
    ~Workers();

    // Starts the task, or queues it if it is a change and another is running.
    Result<Ticket> submit(Task task);
    // The caller has gone. A change that has begun runs to its end; anything else is dropped.
    void abandon(Ticket ticket);
    // Calls back once no change is running, and starts no further one.
    void drain(std::function<void()> done);

  private:
    struct Worker {
        Ticket ticket = 0;
        Task task;
        pid_t pid = 0;  // 0 while it is queued
        int64_t began = 0;
        bool answered = false;
        bool overdue = false;
        Fd socket;
        varlink::Frames frames{varlink::max_reply_size};
        Fd log;
        EventSource readable;
        EventSource log_readable;
        EventSource exited;
        EventSource timer;
    };

    Result<> start(Worker& worker);
    static void relay_log(Worker& worker);
    bool relay(Worker& worker);
    void answer(Worker& worker, const std::string& message);
    void on_overdue(Worker& worker);
    void on_exit(Worker& worker);
    void retire(Worker& worker, const Error& error);
    void advance_queue();
    Worker* running_change();

    sd_event* loop_;
    std::list<Worker> workers_;
    Ticket last_ticket_ = 0;
    std::function<void()> drained_;
};

}  // namespace rdmactl::daemon
