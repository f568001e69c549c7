#include "daemon/rdmactld/hotplug.hpp"

#include <linux/netlink.h>
#include <sys/socket.h>

#include <algorithm>

#include "daemon/rdmactld/journal.hpp"

namespace rdmactl::daemon {
namespace {

// One adapter brings a burst of events.
constexpr Duration settle_time = 300ms;
constexpr Duration busy_pause = 10s;

void journal_outcome(const Result<api::ChangeReply>& reply) {
    if (!reply)
        return journal(LOG_WARNING, "cannot take up a new device: " + reply.error().message);
    for (const auto& step : reply->steps)
        if (step.outcome != api::Outcome::unchanged)
            journal(step.outcome == api::Outcome::done ? LOG_NOTICE : LOG_WARNING,
                    strf("hotplug: {} {} {}: {}", name_of(step.action), step.subject,
                         name_of(step.outcome), step.detail));
}

}  // namespace

// It reads udev's socket itself, because systemd 239 has no sd-device. Only root can send there.
Hotplug::Hotplug(sd_event* loop, Workers& workers)
    : loop_(loop),
      workers_(workers),
      socket_(socket(AF_NETLINK, SOCK_RAW | SOCK_CLOEXEC | SOCK_NONBLOCK, NETLINK_KOBJECT_UEVENT)) {
    constexpr uint32_t after_udev_rules = 2;
    const sockaddr_nl address{.nl_family = AF_NETLINK, .nl_groups = after_udev_rules};
    if (socket_ &&
        bind(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
        events_ = Source::io(loop, socket_.get(), EPOLLIN, [this] { on_event(); });
    else
        journal(LOG_WARNING, "cannot watch for new devices: " + errno_text(errno));
}

// An event is a binary header, and then NAME=value with a NUL after each.
void Hotplug::on_event() {
    std::string event(16384, '\0');
    const auto size = recv(socket_.get(), event.data(), event.size(), 0);
    if (size < 0 && errno == ENOBUFS) pending_ = {true, true};  // some were lost
    event.resize(std::max<ssize_t>(size, 0));
    const auto has = [&event](std::string_view name, const Strings& values) {
        return std::ranges::any_of(values, [&](const std::string& value) {
            return mentions(event, strf("{}={}", name, value) + '\0');
        });
    };
    if (has("ACTION", {"add", "move", "bind"})) {
        pending_.hardware = pending_.hardware || has("SUBSYSTEM", {"net", "pci"});
        pending_.rdma_device = pending_.rdma_device || has("SUBSYSTEM", {"infiniband"});
    }
    schedule();
}

void Hotplug::schedule() {
    if (!running_ && !timer_ && (pending_.hardware || pending_.rdma_device))
        timer_ = Source::timer(loop_, settle_time, [this] { reconcile(); });
}

void Hotplug::reconcile() {
    timer_ = {};
    const auto arrivals = std::exchange(pending_, {});
    // The queue may be full, or other changes may take too long.
    const auto try_again = [this, arrivals] {
        pending_ = {pending_.hardware || arrivals.hardware,
                    pending_.rdma_device || arrivals.rdma_device};
        timer_ = Source::timer(loop_, busy_pause, [this] { reconcile(); });
    };
    const auto finished = [this, try_again](const std::string& message, bool last) {
        if (!last) return;
        running_ = false;
        const auto reply = varlink::result_in<api::ChangeReply>(message);
        if (!reply &&
            (reply.error().code == Code::busy || reply.error().code == Code::change_stuck))
            return try_again();
        journal_outcome(reply);
        schedule();
    };
    const auto work = [arrivals](const Call& call) -> Result<std::string> {
        return to_json(TRY(stack::reconcile(arrivals, call)));
    };
    // A container host makes interfaces all day, so only what is done about one is journalled.
    running_ = workers_
                   .submit({.name = "Reconcile",
                            .is_change = true,
                            .work = {120s, work},
                            .call = {.privileged = true},
                            .deliver = finished,
                            .journalled = false})
                   .has_value();
    if (!running_) try_again();
}

}  // namespace rdmactl::daemon
