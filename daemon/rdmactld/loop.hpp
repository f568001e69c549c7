// sd-event, with callbacks that may destroy their own source.
#pragma once

#include <systemd/sd-event.h>

#include <functional>

#include "base/deadline.hpp"
#include "base/handle.hpp"

namespace rdmactl::daemon {

inline void disable_and_unref(sd_event_source* source) {
    sd_event_source_set_enabled(source, SD_EVENT_OFF);
    sd_event_source_unref(source);
}

// The callback runs until its EventSource is destroyed. Running out of memory for one throws.
class EventSource {
  public:
    using Callback = std::function<void()>;

    EventSource() = default;
    static EventSource io(sd_event* loop, int fd, uint32_t events, Callback callback);
    static EventSource timer(sd_event* loop, Duration delay, Callback callback);  // fires once
    // Fires when the child has ended, and reaps it. SIGCHLD must be blocked.
    static EventSource child(sd_event* loop, pid_t pid, Callback callback);

    explicit operator bool() const { return source_ != nullptr; }
    void set_events(uint32_t events) { sd_event_source_set_io_events(source_.get(), events); }

  private:
    explicit EventSource(Callback callback)
        : callback_(std::make_unique<Callback>(std::move(callback))) {}

    std::unique_ptr<Callback> callback_;
    Owned<sd_event_source, disable_and_unref> source_;
};

}  // namespace rdmactl::daemon
