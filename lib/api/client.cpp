#include "api/client.hpp"

#include <sys/socket.h>
#include <sys/un.h>

#include <cstring>

#include "base/build.hpp"

namespace rdmactl::api {
namespace {

// Covers socket activation, and the daemon's own report of a worker that overran.
constexpr Duration daemon_grace = worker_grace + 8s;

}  // namespace

Result<Client> Client::connect() {
    Fd socket(::socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0));
    // connect() blocks, for this long, only while the listener's backlog is full.
    const timeval patience{.tv_sec = 5};
    setsockopt(socket.get(), SOL_SOCKET, SO_SNDTIMEO, &patience, sizeof patience);
    sockaddr_un address{.sun_family = AF_UNIX};
    std::strncpy(address.sun_path, socket_path, sizeof address.sun_path - 1);
    if (::connect(socket.get(), reinterpret_cast<sockaddr*>(&address), sizeof address) < 0)
        return start_private();
    return Client(std::move(socket), std::nullopt);
}

Result<Client> Client::start_private(const Scope& scope, std::function<Result<>()> prepare) {
    auto ends = TRY(socket_pair());
    Launch launch{.argv = {helper_path("rdmactld"), "--private"},
                  .extra = ends.second.get(),
                  .prepare = std::move(prepare)};
    if (!scope.root.empty()) launch.argv.push_back("--root=" + scope.root);
    if (!scope.config_file.empty()) launch.argv.push_back("--config=" + scope.config_file);
    if (scope.pid) launch.argv.push_back(strf("--pid={}", *scope.pid));
    auto daemon = TRY(Child::start(launch));
    return Client(std::move(ends.first), std::move(daemon));
}

Result<Reply> Client::receive(Deadline deadline) {
    while (true) {
        if (const auto message = TRY(frames_.next())) return from_json<Reply>(*message);
        std::string bytes;
        const auto count = read_some(socket_.get(), bytes, max_reply_size, deadline);
        if (!count && count.error().code == Code::timeout)
            return fail(Code::timeout, "rdmactld does not answer", "systemctl restart rdmactld");
        if (count.value_or(0) == 0)
            return fail(Code::daemon_unavailable,
                        "rdmactld ended before it answered; repeating the command is safe",
                        "journalctl -u rdmactld -n 20");
        frames_.feed(bytes);
    }
}

Result<std::string> Client::exchange(std::string_view method, Access access, std::string parameters,
                                     Duration limit, const OnProgress& on_progress) {
    const Deadline deadline(limit + daemon_grace +
                            (access == Access::change ? max_queue_time : 0ms));
    const Request request{strf("{}.{}", interface_name, method),
                          {std::move(parameters)},
                          static_cast<bool>(on_progress)};
    // A daemon that hangs up early says why, and that is worth more than EPIPE.
    (void)write_all(socket_.get(), request_message(request), deadline);
    while (true) {
        auto reply = TRY(receive(deadline));
        if (reply.error) return Failure(error_of(reply));
        if (!reply.continues) return std::move(reply.parameters.text);
        if (on_progress) on_progress(progress_text(reply));
    }
}

}  // namespace rdmactl::api
