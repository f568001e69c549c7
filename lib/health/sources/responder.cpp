// Whether this host answers probes.

#include <netinet/in.h>
#include <poll.h>
#include <sys/socket.h>

#include "health/sources.hpp"
#include "host/marker.hpp"
#include "host/processes.hpp"

namespace rdmactl::health {
namespace {

constexpr const char* service_unit = "rdmactl-responder.service";
constexpr const char* socket_unit = "rdmactl-responder.socket";

std::string cgroup_file(const Root& root, std::string_view name) {
    return root.attribute(strf("/sys/fs/cgroup/system.slice/{}/{}", service_unit, name));
}

Result<Facts> read_units(const Facts& /*known*/, const Call& call) {
    if (!call.root.exists("/run/systemd/system")) return Facts{};
    auto systemd = TRY(host::Systemd::connect(call.deadline));
    if (TRY(systemd.text(socket_unit, "ActiveState")) != "active")
        return Facts{.responder_trouble = strf("{} is not active", socket_unit)};
    if (const auto state = TRY(systemd.text(service_unit, "LoadState")); state != "loaded")
        return Facts{.responder_trouble = strf("{} is {}", service_unit, state)};
    // One that was killed comes back for the next caller.
    if (TRY(systemd.text(service_unit, "Result")) == "exit-code")
        return Facts{.responder_trouble = strf("{} has failed", service_unit)};
    return Facts{};
}

// A responder hangs up on a caller that has nothing to say.
Facts call_responder(const Facts& known, const Call& call) {
    if (!known.service || !known.service->responder_port) return {};
    const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0));
    const sockaddr_in address{.sin_family = AF_INET,
                              .sin_port = htons(*known.service->responder_port),
                              .sin_addr = {htonl(INADDR_LOOPBACK)}};
    if ((connect(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
         errno != EINPROGRESS) ||
        !wait_for_fd(socket.get(), POLLOUT, call.deadline))
        return {};
    shutdown(socket.get(), SHUT_WR);
    std::string reply;
    const auto read = read_some(socket.get(), reply, 1, call.deadline);
    if (read || read.error().code != Code::timeout) return {};
    return {.responder_trouble = "it takes connections, and never answers them"};
}

}  // namespace

// Asking systemd would double our time. With SO_REUSEADDR, only a listener makes a bind fail, and
// ours keeps nobody else from binding.
bool is_listened_on(int port) {
    const Fd socket(::socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
    const int on = 1;
    setsockopt(socket.get(), SOL_SOCKET, SO_REUSEADDR, &on, sizeof on);
    const sockaddr_in address{.sin_family = AF_INET, .sin_port = htons(port)};
    return bind(socket.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) < 0 &&
           errno == EADDRINUSE;
}

bool is_responder_idle(const Root& root) {
    const auto pids = split(cgroup_file(root, "cgroup.procs"));
    return (pids.empty() || root.attribute(strf("/proc/{}/comm", pids[0])) != "rdmactl-probe") &&
           host::read_marker(root).started;
}

bool is_responder_suspended(const Root& root) {
    const auto pids = split(cgroup_file(root, "cgroup.procs"));
    if (pids.empty()) return false;
    const auto status = root.attribute(strf("/proc/{}/status", pids[0]));
    return cgroup_file(root, "cgroup.freeze") == "1" || host::proc_row(status, "State:")[0] == "T";
}

Source responder_unit_source() {
    return {.name = "the responder's units",
            .check = Check::responder,
            .read = read_units,
            .limit = 4s};
}

Source responder_call_source() {
    return {
        .name = "the responder", .check = Check::responder, .read = call_responder, .limit = 6s};
}

}  // namespace rdmactl::health
