#include "api/client.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "base/build.hpp"
#include "base/debug.hpp"

namespace rdmactl::api {
namespace {

// Covers socket activation, and the daemon's own report of a worker that overran.
constexpr Duration daemon_grace = varlink::worker_grace + 8s;

}  // namespace

Result<Client> Client::connect(Deadline deadline) {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    // connect() blocks, for this long, only while the listener's backlog is full.
    const auto left = std::max(deadline.left(), 1ms);
    const timeval timeout{left / 1s, left % 1s / 1us};
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &timeout, sizeof timeout);
    sockaddr_un address{.sun_family = AF_UNIX};
    std::strncpy(address.sun_path, varlink::socket_path, sizeof address.sun_path - 1);
    if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0)
        return fail_errno("cannot connect to rdmactld");
    return Client(std::move(socket), std::nullopt);
}

Result<Client> Client::connect_or_start() {
    auto client = connect(Deadline(5s));
    return client ? std::move(client) : start_private();
}

Result<Client> Client::start_private(const Scope& scope) {
    auto ends = TRY(socket_pair());
    Launch launch{.argv = {helper_path("rdmactld"), "--private"}, .extra = ends.second.get()};
    if (!scope.root.empty()) launch.argv.push_back("--root=" + scope.root);
    if (!scope.config_file.empty()) launch.argv.push_back("--config=" + scope.config_file);
    if (scope.pid) launch.argv.push_back(strf("--pid={}", *scope.pid));
    auto daemon = TRY(Child::start(launch));
    return Client(std::move(ends.first), std::move(daemon));
}

Result<std::string> Client::receive(Deadline deadline) {
    while (true) {
        if (auto message = TRY(frames_.next())) return std::move(*message);
        std::string bytes;
        const auto count = read_some(socket_.get(), bytes, varlink::max_reply_size, deadline);
        if (!count && count.error().code == Code::timeout)
            return fail(Code::timeout, "rdmactld does not answer",
                        fix_until_reboot("systemctl restart rdmactld"));
        if (count.value_or(0) == 0)
            return fail(Code::daemon_unavailable,
                        "rdmactld ended before it answered; repeating the command is safe",
                        "journalctl -u rdmactld -n 20");
        frames_.feed(bytes);
    }
}

Result<> Client::ping(Deadline deadline) {
    TRY(write_all(socket_.get(), varlink::request_message({"org.varlink.service.GetInfo"}),
                  deadline));
    return varlink::result_in<Empty>(TRY(receive(deadline))).map([](Empty) {});
}

Deadline Client::usual_deadline(Access access, Duration limit) {
    return Deadline(limit + daemon_grace + (is_change(access) ? varlink::max_queue_time : 0ms));
}

Result<std::string> Client::exchange(std::string_view method, std::string parameters,
                                     Deadline deadline, const OnProgress& on_progress) {
    const DebugTimer timer(strf("call {} {}", method, parameters));
    const varlink::Request request{.method = strf("{}.{}", varlink::interface_name, method),
                                   .parameters = {std::move(parameters)},
                                   .more = static_cast<bool>(on_progress),
                                   .debug = is_debugging()};
    // A daemon that hangs up early has sent the reason, so read that and ignore EPIPE.
    (void)write_all(socket_.get(), varlink::request_message(request), deadline);
    while (true) {
        auto message = TRY(receive(deadline));
        if (!varlink::is_progress_message(message)) return message;
        const auto news = TRY(varlink::result_in<varlink::Progress>(message));
        relay_debug(news.debug);
        if (on_progress && !news.progress.empty()) on_progress(news.progress);
    }
}

}  // namespace rdmactl::api
