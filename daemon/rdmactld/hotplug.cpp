#include "daemon/rdmactld/hotplug.hpp"

#include "daemon/rdmactld/journal.hpp"

namespace rdmactl::daemon {
namespace {

// One adapter brings a burst of events.
constexpr Duration settle_time = 300ms;
constexpr Duration busy_pause = 10s;

void journal_outcome(const Result<api::ChangeReply>& reply) {
    if (!reply)
        return journal(LOG_WARNING,
                       "cannot take up a new device or setting: " + reply.error().message);
    for (const auto& step : reply->steps)
        if (step.outcome != api::Outcome::unchanged)
            journal(step.outcome == api::Outcome::done ? LOG_NOTICE : LOG_WARNING,
                    strf("hotplug: {} {} {}: {}", name_of(step.action), step.subject,
                         name_of(step.outcome), step.detail));
    for (const auto& finding : reply->findings)
        if (finding.code == Code::setting_lost)
            journal(LOG_WARNING, finding.message, {"RDMACTL_CODE=setting_lost"});
}

}  // namespace

// Through libudev, because the libsystemd of RHEL 8 has no sd-device.
Hotplug::Hotplug(sd_event* loop, Workers& workers, std::function<void()> on_rdma_event)
    : loop_(loop),
      workers_(workers),
      on_rdma_event_(std::move(on_rdma_event)),
      udev_(udev_new()),
      monitor_(udev_monitor_new_from_netlink(udev_.get(), "udev")) {
    int result = monitor_ ? 0 : -errno;
    for (const auto* subsystem : {"net", "pci", "infiniband"})
        if (result >= 0)
            result =
                udev_monitor_filter_add_match_subsystem_devtype(monitor_.get(), subsystem, nullptr);
    if (result >= 0) result = udev_monitor_enable_receiving(monitor_.get());
    if (result >= 0)
        events_ = EventSource::io(loop, udev_monitor_get_fd(monitor_.get()), EPOLLIN,
                                  [this] { on_event(); });
    else
        journal(LOG_WARNING, "cannot watch for new devices: " + errno_text(-result));
}

void Hotplug::on_event() {
    const Owned<udev_device, udev_device_unref> device(udev_monitor_receive_device(monitor_.get()));
    if (!device && errno == ENOBUFS)
        pending_ = {.hardware = true, .rdma_device = true};  // some were lost
    const auto property = [&device](const char* name) {
        const char* const value = udev_device_get_property_value(device.get(), name);
        return std::string_view(value != nullptr ? value : "");
    };
    if (device && contains(Strings{"add", "move", "bind"}, property("ACTION")))
        (property("SUBSYSTEM") == "infiniband" ? pending_.rdma_device : pending_.hardware) = true;
    if (!device || property("SUBSYSTEM") == "infiniband") on_rdma_event_();
    schedule();
}

void Hotplug::request(const stack::Arrivals& arrivals) {
    pending_.add(arrivals);
    schedule();
}

void Hotplug::schedule() {
    if (!running_ && !timer_ && pending_.any())
        timer_ = EventSource::timer(loop_, settle_time, [this] { reconcile(); });
}

void Hotplug::reconcile() {
    timer_ = {};
    const auto arrivals = std::exchange(pending_, {});
    // The queue may be full, or other changes may take too long.
    const auto try_again = [this, arrivals] {
        pending_.add(arrivals);
        timer_ = EventSource::timer(loop_, busy_pause, [this] { reconcile(); });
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
                            .reason = arrivals.hardware || arrivals.rdma_device
                                          ? "for a new device"
                                          : "for a setting of rdma.conf"})
                   .has_value();
    if (!running_) try_again();
}

}  // namespace rdmactl::daemon
