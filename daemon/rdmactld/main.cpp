// rdmactld: the privileged daemon, or with --private a read-only one for a single caller.

#include <fcntl.h>
#include <systemd/sd-daemon.h>

#include <csignal>
#include <cstdio>

#include "base/build.hpp"
#include "daemon/rdmactld/hotplug.hpp"
#include "daemon/rdmactld/monitor.hpp"
#include "daemon/rdmactld/recorder.hpp"
#include "daemon/rdmactld/server.hpp"
#include "daemon/rdmactld/upkeep.hpp"
#include "monitor/tick.hpp"

namespace rdmactl::daemon {
namespace {

constexpr int inherited_socket = SD_LISTEN_FDS_START;

constexpr const char* usage =
    "Usage: rdmactld [--version | --interface | --remove-metrics]\n"
    "       rdmactld --private [--root=DIR] [--config=FILE] [--pid=PID]\n"
    "systemd starts rdmactld through rdmactld.socket. See rdmactld(8).\n";

Result<Scope> parse_scope(const Strings& arguments) {
    Scope scope;
    for (const auto& argument : arguments) {
        const auto value = argument.substr(argument.find('=') + 1);
        if (argument.starts_with("--root="))
            scope.root = value;
        else if (argument.starts_with("--config="))
            scope.config_file = value;
        else if (argument.starts_with("--pid=") && parse_int<pid_t>(value))
            scope.pid = parse_int<pid_t>(value);
        else if (argument != "--private")
            return fail(Code::usage, strf("unknown argument '{}'", argument));
    }
    return scope;
}

struct Shutdown {
    sd_event* loop;
    Server& server;
    Workers& workers;
};

// An upgrade restarts the daemon, and must not cut a change in half.
int on_terminate(sd_event_source* /*source*/, const signalfd_siginfo* /*info*/,
                 void* data) noexcept {
    auto& shutdown = *static_cast<Shutdown*>(data);
    sd_notify(0, "STOPPING=1");
    shutdown.server.stop_listening();
    shutdown.workers.drain([loop = shutdown.loop] { sd_event_exit(loop, 0); });
    return 0;
}

Result<> serve(const Strings& arguments) {
    const auto mode = contains(arguments, "--private") ? Mode::private_ : Mode::system;
    if (mode == Mode::system && (!arguments.empty() || sd_listen_fds(1) != 1))
        return fail(Code::usage, "systemd passed no socket");
    auto scope = TRY(parse_scope(arguments));
    if (fcntl(inherited_socket, F_SETFD, FD_CLOEXEC) < 0)
        return fail(Code::usage, "descriptor 3 is not open");

    sigset_t blocked;
    sigemptyset(&blocked);
    sigaddset(&blocked, SIGCHLD);
    if (mode == Mode::system) sigaddset(&blocked, SIGTERM);
    sigprocmask(SIG_BLOCK, &blocked, nullptr);
    signal(SIGCHLD, SIG_DFL);
    signal(SIGPIPE, SIG_IGN);

    Owned<sd_event, sd_event_unref> loop;
    if (const int result = sd_event_new(Out(loop)); result < 0)
        return fail_errno("sd-event", -result);
    Workers workers(loop.get());
    Server server(loop.get(), workers, mode, std::move(scope));
    Shutdown shutdown{loop.get(), server, workers};
    std::optional<Recorder> recorder;
    std::optional<Hotplug> hotplug;
    std::optional<Upkeep> upkeep;
    std::optional<Monitor> monitor;
    if (mode == Mode::private_) {
        server.adopt(Fd(inherited_socket));
    } else {
        server.listen(Fd(inherited_socket));
        recorder.emplace(loop.get());
        hotplug.emplace(loop.get(), workers, [&recorder] { recorder->on_device_event(); });
        upkeep.emplace(loop.get(), [&hotplug] { hotplug->request({.network = true}); });
        monitor.emplace(loop.get(), workers);
        sd_event_add_signal(loop.get(), nullptr, SIGTERM, on_terminate, &shutdown);
        sd_event_set_watchdog(loop.get(), 1);
        sd_notify(0, "READY=1");
    }
    if (const int result = sd_event_loop(loop.get()); result < 0)
        return fail_errno("sd-event", -result);
    return {};
}

int run(const Strings& arguments) {
    if (contains(arguments, "--help")) {
        std::fputs(usage, stdout);
    } else if (contains(arguments, "--version")) {
        std::puts(strf("rdmactld {}", version()).c_str());
    } else if (contains(arguments, "--interface")) {
        std::fputs(interface_description().c_str(), stdout);
    } else if (contains(arguments, "--remove-metrics")) {
        return monitor::forget({}) ? 0 : 1;
    } else if (const auto served = serve(arguments); !served) {
        std::fprintf(stderr, "rdmactld: %s\n%s", printable(served.error().message).c_str(),
                     served.error().code == Code::usage ? usage : "");
        return static_cast<int>(exit_for(served.error().code));
    }
    return 0;
}

}  // namespace
}  // namespace rdmactl::daemon

int main(int argc, char** argv) try {
    return rdmactl::daemon::run({argv + 1, argv + argc});
} catch (const std::exception& exception) {
    std::fprintf(stderr, "rdmactld: %s\n", exception.what());
    return 1;
}
