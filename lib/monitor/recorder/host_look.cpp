#include "monitor/recorder/host_look.hpp"

#include <poll.h>
#include <sys/wait.h>

#include "health/sources.hpp"
#include "host/marker.hpp"

namespace rdmactl::monitor {
namespace {

using health::Facts;

Result<Facts> look_at_host(const Root& root) {
    const Call call{.privileged = true, .root = root, .deadline = Deadline(20s)};
    Facts facts{.now = health::Moment::now()};
    health::gather_here(facts, {health::config_source(), health::hardware_source()}, call);
    if (!facts.hardware) return fail(Code::unknown, "the devices could not be read");
    // In the middle of a stop, ports would be forgotten.
    if (!host::is_stack_up(root)) return facts;
    health::gather_here(facts, health::neighbour_sources(facts, root), call);
    health::remember_ports(root, facts, health::Past::keep);
    health::gather_here(facts, {health::service_source()}, call);
    facts = health::gather(health::down_reason_sources(facts), call, facts);
    facts.history.reset();
    return facts;
}

}  // namespace

Result<HostLook> HostLook::begin(const Root& root) {
    // Earlier ones that were stuck in the kernel when they were killed.
    while (waitpid(-1, nullptr, WNOHANG) > 0) {
    }
    const auto now = health::Moment::now();
    auto ends = TRY(socket_pair());
    auto child = TRY(Child::fork(ends.second.get(), [&root](int socket) {
        if (const auto facts = look_at_host(root))
            std::ignore = write_all(socket, to_json(*facts), Deadline(10s));
    }));
    return HostLook(std::move(ends.first), std::move(child), now);
}

bool HostLook::is_over() const {
    return deadline_.passed() || wait_for_fd(socket_.get(), POLLIN, Deadline(0ms));
}

Result<Facts> HostLook::result() {
    const Deadline handover(1s);
    auto facts = from_json<Facts>(TRY(read_all(socket_.get(), max_captured, handover)));
    std::ignore = child_.wait(handover);
    return facts;
}

}  // namespace rdmactl::monitor
