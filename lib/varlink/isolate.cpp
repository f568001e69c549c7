#include "varlink/isolate.hpp"

#include <poll.h>

#include <climits>
#include <list>

#include "base/debug.hpp"

namespace rdmactl::varlink {
namespace {

// For a child to hand over a result that is complete, and then to end by itself.
constexpr Duration handover_limit = 1s;

struct Running {
    const Isolated& task;
    std::string& reply;
    Fd socket;
    Child child;
    std::unique_ptr<DebugTimer> timer;
};

Result<Running> start_child(const Isolated& task, std::string& reply) {
    if (task.deadline.passed())
        return fail(Code::busy, strf("the time ran out before {} had its turn", task.name));
    auto timer = std::make_unique<DebugTimer>(task.name);
    auto ends = TRY(socket_pair());
    auto child = TRY(Child::fork(ends.second.get(), [&task](int socket) {
        // A child that is stuck must not keep a pipeline open. Libraries also print warnings that
        // the result explains better.
        if (!is_debugging()) silence(STDERR_FILENO);
        const auto message = reply_message(task.work());
        (void)write_all(socket, message, Deadline(task.deadline.left() + handover_limit));
    }));
    return Running{task, reply, std::move(ends.first), std::move(child), std::move(timer)};
}

Result<> take_reply(Running& running) {
    const auto& name = running.task.name;
    if (!wait_for_fd(running.socket.get(), POLLIN, Deadline(0ms)))
        return fail(Code::timeout, strf("{} did not finish in time", name), "journalctl -k -n 50");
    const Deadline handover(handover_limit);
    while (!running.reply.ends_with('\0') && running.reply.size() < max_reply_size)
        if (TRY(read_some(running.socket.get(), running.reply, max_reply_size, handover)) == 0)
            return fail(Code::system, strf("{} crashed", name), "journalctl -n 20");
    (void)running.child.wait(running.task.deadline.within(handover_limit));
    return {};
}

}  // namespace

Strings isolate(const std::vector<Isolated>& all) {
    Strings replies(all.size());
    std::list<Running> running;
    for (size_t next = 0; next < all.size() || !running.empty();) {
        for (; next < all.size() && running.size() < max_children_at_once; ++next) {
            if (auto started = start_child(all[next], replies[next]))
                running.push_back(std::move(*started));
            else
                replies[next] = error_message(started.error());
        }
        std::vector<pollfd> watched;
        int timeout = running.empty() ? 0 : INT_MAX;
        for (const auto& each : running) {
            watched.push_back({each.socket.get(), POLLIN});
            timeout = std::min(timeout, each.task.deadline.poll_timeout());
        }
        poll(watched.data(), watched.size(), timeout);
        auto event = watched.begin();
        running.remove_if([&event](Running& each) {
            if (event++->revents == 0 && !each.task.deadline.passed()) return false;
            if (const auto taken = take_reply(each); !taken) {
                each.reply = error_message(taken.error());
                each.timer->set_outcome(name_of(taken.error().code));
            }
            return true;
        });
    }
    return replies;
}

int print_reply(const Result<std::string>& parameters) {
    return write_all(STDOUT_FILENO, reply_message(parameters), Deadline(10s)) ? 0 : 1;
}

}  // namespace rdmactl::varlink
