#include "base/forked.hpp"

#include <poll.h>

#include <climits>
#include <list>

#include "base/debug.hpp"
#include "base/json.hpp"

namespace rdmactl {
namespace {

// For a child to hand over a result that is complete, and then to end by itself.
constexpr Duration handover_limit = 1s;
// A child writes one of these, then the JSON of its value or of its error, and then a NUL.
constexpr char value_tag = '+';
constexpr char error_tag = '-';

struct RunningChild {
    const ForkedWork& task;
    Result<std::string>& result;
    Fd socket;
    Child child;
    std::unique_ptr<DebugTimer> timer;
};

Result<RunningChild> start_child(const ForkedWork& task, Result<std::string>& result) {
    if (task.deadline.passed())
        return fail(Code::busy, strf("the time ran out before {} had its turn", task.name));
    auto timer = std::make_unique<DebugTimer>(task.name);
    auto ends = TRY(socket_pair());
    auto child = TRY(Child::fork(ends.second.get(), [&task](int socket) {
        // A child that is stuck must not keep a pipeline open. Libraries also print warnings that
        // the result explains better.
        if (!is_debugging()) silence(STDERR_FILENO);
        const auto made = task.work();
        const auto message = (made ? value_tag + *made : error_tag + to_json(made.error())) + '\0';
        (void)write_all(socket, message, Deadline(task.deadline.left() + handover_limit));
    }));
    return RunningChild{task, result, std::move(ends.first), std::move(child), std::move(timer)};
}

Result<std::string> take_result(RunningChild& running) {
    const auto& name = running.task.name;
    if (!wait_for_fd(running.socket.get(), POLLIN, Deadline(0ms)))
        return fail(Code::timeout, strf("{} did not finish in time", name), "journalctl -k -n 50");
    const Deadline handover(handover_limit);
    std::string message;
    while (!message.ends_with('\0')) {
        if (message.size() > max_captured)
            return fail(Code::too_large, strf("{} gave too much", name));
        if (TRY(read_some(running.socket.get(), message, max_captured, handover)) == 0)
            return fail(Code::system, strf("{} crashed", name), "journalctl -n 20");
    }
    (void)running.child.wait(running.task.deadline.within(handover_limit));
    auto json = message.substr(1, message.size() - 2);
    if (message[0] == error_tag) return Failure(TRY(from_json<Error>(json)));
    return json;
}

}  // namespace

std::vector<Result<std::string>> run_forked(const std::vector<ForkedWork>& all) {
    std::vector<Result<std::string>> results(all.size());
    std::list<RunningChild> running;
    for (size_t next = 0; next < all.size() || !running.empty();) {
        for (; next < all.size() && running.size() < max_children_at_once; ++next) {
            if (auto started = start_child(all[next], results[next]))
                running.push_back(std::move(*started));
            else
                results[next] = Failure(started.error());
        }
        std::vector<pollfd> watched;
        int timeout = running.empty() ? 0 : INT_MAX;
        for (const auto& each : running) {
            watched.push_back({each.socket.get(), POLLIN});
            timeout = std::min(timeout, each.task.deadline.poll_timeout());
        }
        poll(watched.data(), watched.size(), timeout);
        auto event = watched.begin();
        running.remove_if([&event](RunningChild& each) {
            if (event++->revents == 0 && !each.task.deadline.passed()) return false;
            each.result = take_result(each);
            if (!each.result) each.timer->set_outcome(name_of(each.result.error().code));
            return true;
        });
    }
    return results;
}

}  // namespace rdmactl
