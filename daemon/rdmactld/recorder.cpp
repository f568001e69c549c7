#include "daemon/rdmactld/recorder.hpp"

#include <poll.h>
#include <sys/epoll.h>
#include <sys/socket.h>

#include <csignal>

#include "daemon/rdmactld/journal.hpp"
#include "host/processes.hpp"

namespace rdmactl::daemon {
namespace {

constexpr size_t max_stuck_recorders = 8;
constexpr Duration first_report_time = 40s;
// For one that is late without being blocked in the kernel, as on a host that is overloaded.
constexpr Duration starving_time = 60s;
constexpr Duration least_time_between_crashes = 10s;

void journal_event(const health::StoredEvent& event) {
    Strings fields{strf("RDMACTL_EVENT={}", name_of(event.code)),
                   strf("RDMACTL_BEGAN={}", event.began)};
    if (event.ended) fields.push_back(strf("RDMACTL_ENDED={}", *event.ended));
    if (!event.port.empty()) fields.push_back("RDMACTL_PORT=" + event.port);
    for (const auto& user : event.users) {
        add_new(fields, "RDMACTL_USER=" + user.user);
        if (user.job_id) add_new(fields, "RDMACTL_JOB_ID=" + *user.job_id);
        if (user.container) add_new(fields, "RDMACTL_CONTAINER=" + *user.container);
    }
    auto message = event.whole_message();
    if (event.ended > event.began)
        message += strf(" (ended after {} s)", *event.ended - event.began);
    if (!event.users.empty()) message += "; in use by " + api::users_text(event.users);
    journal(!event.ended && drains(event.code) == Drains::yes ? LOG_WARNING : LOG_INFO, message,
            fields);
}

}  // namespace

Recorder::Recorder(sd_event* loop) : loop_(loop) {
    start();
}

Recorder::~Recorder() {
    if (pid_ == 0) return;
    shutdown(socket_.get(), SHUT_WR);
    std::string reports;
    for (const Deadline deadline(3s);
         read_some(socket_.get(), reports, varlink::max_request_size, deadline).value_or(0) > 0;)
        reports.clear();
}

void Recorder::on_device_event() const {
    if (socket_) std::ignore = write_all(socket_.get(), "\n", Deadline(0ms));
}

void Recorder::start_after(Duration delay) {
    pid_ = 0;
    readable_ = {};
    socket_.reset();
    timer_ = EventSource::timer(loop_, delay, [this] { start(); });
}

void Recorder::start() {
    if (exits_.size() >= max_stuck_recorders) return start_after(least_time_between_crashes);
    auto ends = socket_pair();
    auto child = ends.and_then([](const auto& pair) {
        return Child::fork(pair.second.get(),
                           [](int socket) { monitor::run_recorder({}, socket); });
    });
    if (!child) {
        journal(LOG_WARNING, "cannot start the recorder: " + child.error().message);
        return start_after(least_time_between_crashes);
    }
    pid_ = child->release();
    socket_ = std::move(ends->first);
    frames_ = varlink::Frames(varlink::max_request_size);
    exits_[pid_] = EventSource::child(loop_, pid_, [this, pid = pid_] { on_exit(pid); });
    readable_ = EventSource::io(loop_, socket_.get(), EPOLLIN, [this] { on_readable(); });
    take({first_report_time.count()});
}

void Recorder::on_readable() {
    std::string bytes;
    if (read_some(socket_.get(), bytes, varlink::max_request_size, Deadline(0ms)) == 0U)
        readable_ = {};
    frames_.feed(bytes);
    while (const auto message = frames_.next().value_or(std::nullopt))
        if (const auto report = from_json<monitor::RecorderReport>(*message)) take(*report);
}

void Recorder::take(const monitor::RecorderReport& report) {
    if (report.news) journal_event(*report.news);
    if (report.trouble) journal(LOG_WARNING, *report.trouble);
    const Duration time(report.next_within_ms);
    patience_ = Deadline(time + starving_time);
    timer_ = EventSource::timer(loop_, time, [this] { on_overdue(); });
}

void Recorder::on_overdue() {
    const auto status = Root{}.attribute(strf("/proc/{}/status", pid_));
    const bool has_reported = wait_for_fd(socket_.get(), POLLIN, Deadline(0ms)).has_value();
    if (has_reported || (host::proc_row(status, "State:")[0] != "D" && !patience_.passed())) {
        timer_ = EventSource::timer(loop_, 1s, [this] { on_overdue(); });
        return;
    }
    journal(LOG_INFO, strf("the recorder (pid {}) is stuck, so another takes its place", pid_));
    kill(pid_, SIGKILL);
    start_after(0ms);
}

void Recorder::on_exit(pid_t pid) {
    if (pid == pid_) {
        on_readable();
        journal(LOG_WARNING, "the recorder died, and is started again");
        start_after(crash_pause_.left());
        crash_pause_ = Deadline(crash_pause_.left() + least_time_between_crashes);
    }
    exits_.erase(pid);
}

}  // namespace rdmactl::daemon
