#include "daemon/rdmactld/hotplug.hpp"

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

Hotplug::Hotplug(sd_event* loop, Workers& workers) : loop_(loop), workers_(workers) {
    int result = sd_device_monitor_new(Out(monitor_));
    for (const auto* subsystem : {"net", "pci", "infiniband"})
        if (result >= 0)
            result = sd_device_monitor_filter_add_match_subsystem_devtype(monitor_.get(), subsystem,
                                                                          nullptr);
    if (result >= 0) result = sd_device_monitor_attach_event(monitor_.get(), loop);
    if (result >= 0) result = sd_device_monitor_start(monitor_.get(), on_event, this);
    if (result < 0) journal(LOG_WARNING, "cannot watch for new devices: " + errno_text(-result));
}

int Hotplug::on_event(sd_device_monitor* /*monitor*/, sd_device* device, void* self) noexcept {
    const char* action = "";
    sd_device_get_property_value(device, "ACTION", &action);
    if (!contains(Strings{"add", "move", "bind"}, action)) return 0;
    const char* subsystem = "";
    sd_device_get_subsystem(device, &subsystem);
    auto& hotplug = *static_cast<Hotplug*>(self);
    (std::string_view(subsystem) == "infiniband" ? hotplug.pending_.rdma_device
                                                 : hotplug.pending_.hardware) = true;
    hotplug.schedule();
    return 0;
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
