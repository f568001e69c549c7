#include "daemon/rdmactld/monitor.hpp"

#include <sys/epoll.h>
#include <sys/inotify.h>

#include <random>

#include "config/config.hpp"
#include "daemon/rdmactld/journal.hpp"
#include "monitor/tick.hpp"

namespace rdmactl::daemon {
namespace {

// inotify reports most edits at once. This is for the rest, such as those behind a link.
constexpr Duration idle_time = 10min;
constexpr Duration retry_time = 30s;

struct TurnReply {
    int64_t wait_ms = 0;
    RDMACTL_FIELDS(TurnReply, wait_ms)
};

// Lets a burst of edits end, and spreads out the hosts that got them at the same moment.
Duration settling_time() {
    return 1s + Duration(std::random_device()() % 1000);
}

void announce(const monitor::Change& change) {
    Strings fields{
        strf("RDMACTL_HEALTH={}", change.cause ? name_of(change.cause->severity) : "ok")};
    if (!change.peer.empty()) fields.push_back("RDMACTL_PEER=" + change.peer);
    if (!change.port.empty()) fields.push_back("RDMACTL_PORT=" + change.port);
    if (const auto& cause = change.cause) {
        fields.push_back(strf("RDMACTL_CODE={}", name_of(cause->code)));
        fields.push_back(strf("RDMACTL_WHERE={}", name_of(cause->where)));
        if (!cause->remedy.empty()) fields.push_back("RDMACTL_REMEDY=" + cause->remedy.line());
    }
    const int priority = !change.cause                               ? LOG_NOTICE
                         : change.cause->severity == Severity::error ? LOG_ERR
                                                                     : LOG_WARNING;
    journal(priority, change.message, fields);
}

// Changes go to the loop as progress. A worker has closed the socket that libsystemd keeps for the
// journal, and is often gone before journald can tell which unit it belonged to.
Result<std::string> run_turn(const Call& call) {
    const auto relay = [&call](const monitor::Change& change) { call.progress(to_json(change)); };
    return to_json(TurnReply{TRY(monitor::tick(call, relay)).value_or(idle_time).count()});
}

Result<monitor::Change> change_in(std::string_view message) {
    return from_json<monitor::Change>(TRY(varlink::result_in<varlink::Progress>(message)).progress);
}

Result<Duration> wait_in(std::string_view message) {
    return Duration(TRY(varlink::result_in<TurnReply>(message)).wait_ms);
}

}  // namespace

Monitor::Monitor(sd_event* loop, Workers& workers)
    : loop_(loop), workers_(workers), inotify_(inotify_init1(IN_NONBLOCK | IN_CLOEXEC)) {
    if (inotify_)
        changes_ = EventSource::io(loop_, inotify_.get(), EPOLLIN, [this] { on_file_changed(); });
    schedule(settling_time());
}

Monitor::~Monitor() {
    if (turn_) workers_.abandon(*turn_);
}

// Before each turn, because a directory may have appeared. The last one holds the stack's marker.
void Monitor::watch_files() {
    for (const std::string& directory :
         {parent_of(config::main_file), std::string(config::drop_in_directory),
          parent_of(varlink::socket_path)})
        inotify_add_watch(
            inotify_.get(), directory.c_str(),
            IN_ATTRIB | IN_CLOSE_WRITE | IN_CREATE | IN_DELETE | IN_MOVE | IN_ONLYDIR);
}

void Monitor::on_file_changed() {
    std::string events;
    (void)read_some(inotify_.get(), events, varlink::max_request_size, Deadline(0ms));
    if (!std::exchange(files_changed_, true) && !turn_) schedule(settling_time());
}

void Monitor::schedule(Duration delay) {
    timer_ = EventSource::timer(loop_, delay, [this] { begin_turn(); });
}

void Monitor::begin_turn() {
    watch_files();
    files_changed_ = false;
    const auto ticket = workers_.submit({
        .name = "Monitor",
        .work = {monitor::tick_limit, run_turn},
        .call = {.privileged = true},
        .deliver =
            [this](const std::string& message, bool last) {
                if (last)
                    end_turn(wait_in(message));
                else if (const auto change = change_in(message))
                    announce(*change);
            },
    });
    if (ticket)
        turn_ = *ticket;
    else
        end_turn(Failure(ticket.error()));
}

void Monitor::end_turn(const Result<Duration>& wait) {
    turn_.reset();
    const auto failure = wait ? std::nullopt : std::optional(wait.error().code);
    if (std::exchange(last_failure_, failure) != failure && failure)
        announce({.message = "the monitor failed: " + wait.error().message,
                  .cause = to_finding(wait.error(), Severity::warning)});
    schedule(files_changed_ ? settling_time() : wait.value_or(retry_time));
}

}  // namespace rdmactl::daemon
